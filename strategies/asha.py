"""Asynchronous successive halving: trials pause at rungs, and the best of each rung go on."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpsearch.history import History, Trial
from hpsearch.space.domains import Floats
from hpsearch.space.values import Config
from hpsearch.strategies.base import Continue, Proposal, Start, Strategy
from hpsearch.strategies.breakdowns import WaryLedger
from hpsearch.strategies.ledger import Ledger, Mask, Standings
from hpsearch.strategies.sampling import USED_UP, covering, sobol


class Claim(NamedTuple):
    crowding: float  # the trial's rank over its rung's places: up to 1, it has earned its promotion
    trial: int
    until: int


class Asha(Strategy):
    """Rungs at epochs 1, 3, 9 and so on, each of which promotes a third."""

    stops_early = True
    _ledger: Ledger | None = None

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        if self._ledger is None:
            self._ledger = self._prepare(history)
        standings = self._ledger.standings()
        paused = _paused(history, standings)
        claims = self._claims(history, standings, paused)
        if not history.pausable:  # the trial that has just paused goes on for free now, or never
            claims.sort(key=lambda claim: not history.trials[claim.trial].saved)
        used_up = self._spread.first(history) is None
        if used_up and not claims:
            if not paused.any():  # with nothing else to try, those that were written off get their turn
                standings = Ledger.standings(self._ledger)
            return _best_to_finish(history, standings, _paused(history, standings)) or USED_UP

        chosen = next((claim for claim in claims if claim.crowding <= 1), min(claims) if used_up else None)
        cost = chosen.until - history.trials[chosen.trial].saved if chosen else 1
        ending = _is_ending(history, standings, paused, cost)
        if ending and _must_wait(history):
            return None
        if ending and (last := _best_to_finish(history, standings, paused)):
            return last
        if ending and any(trial.target < history.epochs for trial in history.pending.values()) and not paused.any():
            return None  # a trial that is about to pause is a better one to finish than a new one
        if chosen:
            return Continue(chosen.trial, chosen.until)
        config = self._new(history, standings, rng)
        return USED_UP if config is None else Start(config, history.epochs if ending else 1)

    def _prepare(self, history: History) -> Ledger:
        self._spread = covering(history, sobol(history))
        return WaryLedger(history, self._rungs(history.epochs))

    def _rungs(self, epochs: int) -> list[int]:
        return [*(3**power for power in range(epochs.bit_length()) if 1.5 * 3**power <= epochs), epochs]

    def _claims(self, history: History, standings: Standings, paused: Mask) -> list[Claim]:
        """The paused trials that are next in line, by priority."""
        losses = standings.at_rungs()
        return best_waiting(losses, paused, standings.rungs.tolist(), reached(losses) / 3)

    def _new(self, history: History, standings: Standings, rng: np.random.Generator) -> Config | None:
        return self._spread.first(history)


def reached(losses: Floats) -> NDArray[np.intp]:
    """The number of trials at each rung."""
    return (~np.isnan(losses)).sum(axis=0)


def best_waiting(losses: Floats, paused: Mask, rungs: list[int], places: Floats) -> list[Claim]:
    """One trial for each rung, highest rung first. `places` is how many of a rung's best may go on."""
    passed = (~np.isnan(losses)).sum(axis=1) * paused
    claims = []
    for rung in reversed(range(len(rungs) - 1)):
        waiting = np.flatnonzero(passed == rung + 1)
        if len(waiting):
            column = losses[:, rung]
            number = int(waiting[column[waiting].argmin()])
            rank = 1 + np.count_nonzero(column < column[number]) + np.count_nonzero(column[:number] == column[number])
            claims.append(Claim(rank / max(places[rung], 1e-9), number, rungs[rung + 1]))
    return claims


def _paused(history: History, standings: Standings) -> Mask:
    paused = standings.going.copy()
    paused[list(history.pending)] = False
    return paused


def _is_ending(history: History, standings: Standings, paused: Mask, cost: int) -> bool:
    """Whether a job of `cost` epochs would take from what is kept for finishing the best trials."""
    finishers = min(len(history.pending) + 1, max((history.budget or 0) // 4, 1))
    if history.epochs_left - cost < finishers * (history.epochs - 1):
        return True
    if history.time_limit is None or not paused.any():
        return False
    pace = standings.pace[_by_loss(standings, paused)[0]]
    return history.seconds_left < min(1.25 * pace * (history.epochs + cost), history.time_limit / 2)


def _must_wait(history: History) -> bool:
    """Whether the last of the budget may be needed by a leader that is still on its way to a rung."""
    leader = min(history.trials, key=lambda trial: trial.loss, default=None)  # finished or not
    if leader is None or leader.loss == math.inf or not leader.pending or leader.target == history.epochs:
        return False
    return history.epochs_left < 2 * history.epochs - leader.target


def _best_to_finish(history: History, standings: Standings, paused: Mask) -> Continue | None:
    """The best paused trial that can reach its last epoch, or else the best that can get any further."""

    def can_reach(trial: Trial, epoch: int) -> bool:
        epochs = epoch - trial.saved
        return epochs <= history.epochs_left and epochs * standings.pace[trial.number] <= history.seconds_left

    trials = [history.trials[number] for number in _by_loss(standings, paused)]
    best = next((trial for trial in trials if can_reach(trial, history.epochs)), None)
    best = best or next((trial for trial in trials if can_reach(trial, trial.reached + 1)), None)
    return Continue(best.number) if best else None


def _by_loss(standings: Standings, paused: Mask) -> list[int]:
    numbers = np.flatnonzero(paused)
    losses = standings.losses[numbers]
    latest = losses[np.arange(len(numbers)), reached(losses.T) - 1]
    return numbers[np.argsort(latest, kind="stable")].tolist()
