"""What all successive halving shares: trials pause at rungs, the best of each go on, and no worker waits for a rung."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpsearch.history import History
from hpsearch.space.domains import Floats
from hpsearch.strategies.base import Continue, New, Scheduler
from hpsearch.strategies.halving.finishing import best_to_finish, is_time_to_finish, must_wait
from hpsearch.strategies.rungs import Mask, RungTable


class Promotion(NamedTuple):
    relative_rank: float  # the trial's rank at its rung ÷ the number that the rung may promote
    trial: int
    until: int

    @property
    def earned(self) -> bool:
        return self.relative_rank <= 1


class Halving(Scheduler):
    """Makes the first promotion that is earned, or else starts a trial. The end of the budget goes to finishing."""

    @abstractmethod
    def promotions(self, history: History, table: RungTable, paused: Mask) -> list[Promotion]:
        """The paused trials that are next in line, earned or not, by priority."""

    def schedule(self, history: History, can_start: bool, rng: np.random.Generator) -> New | Continue | None:
        if history.epochs == 1:
            return New()
        table = self.log.table()
        paused, first_rung = _paused(history, table), int(table.rungs[0])
        promotions = self.promotions(history, table, paused)
        if not history.pausable:  # the trial that has just paused goes on for free now, or never
            promotions.sort(key=lambda promotion: not history.trials[promotion.trial].saved)
        if not can_start and not promotions:
            if not paused.any():  # with nothing else to try, those that were written off get their turn
                table = self.log.table_after(len(history.results), screened=False)
            return best_to_finish(history, table, _paused(history, table)) or New()

        chosen = next((each for each in promotions if each.earned), None if can_start else min(promotions))
        cost = chosen.until - history.trials[chosen.trial].saved if chosen else first_rung
        if finishing := is_time_to_finish(history, table, paused, cost):
            if must_wait(history):
                return None
            if best := best_to_finish(history, table, paused):
                return best
            if not paused.any() and any(trial.target < history.epochs for trial in history.pending.values()):
                return None  # a trial that is about to pause is a better one to finish than a new one
        if chosen:
            return Continue(chosen.trial, chosen.until)
        return New(history.epochs if finishing else first_rung)


def rung_sizes(losses: Floats) -> NDArray[np.intp]:
    """The number of trials that have reached each rung."""
    return (~np.isnan(losses)).sum(axis=0)


def best_waiting(losses: Floats, paused: Mask, rungs: list[int], quotas: Floats) -> list[Promotion]:
    """The best paused trial of each rung, highest rung first. `quotas` is how many of a rung's best may go on."""
    passed = (~np.isnan(losses)).sum(axis=1) * paused
    promotions = []
    for rung in reversed(range(len(rungs) - 1)):
        waiting = np.flatnonzero(passed == rung + 1)
        if len(waiting):
            column = losses[:, rung]
            number = int(waiting[column[waiting].argmin()])
            rank = 1 + np.count_nonzero(column < column[number]) + np.count_nonzero(column[:number] == column[number])
            promotions.append(Promotion(rank / max(quotas[rung], 1e-9), number, rungs[rung + 1]))
    return promotions


def _paused(history: History, table: RungTable) -> Mask:
    paused = table.unfinished.copy()
    paused[list(history.pending)] = False
    return paused
