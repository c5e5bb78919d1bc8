"""Turns a strategy's proposal into work that the budget allows. Reads the history, and changes nothing."""

import math
from typing import NamedTuple

import numpy as np

from hpsearch.errors import SearchError
from hpsearch.history import History, Origin, State, Trial
from hpsearch.space.space import Space
from hpsearch.space.values import Config, plain
from hpsearch.strategies import Continue, Start, Stop, Strategy
from hpsearch.study.lifecycle import Ending, StopReason

_BUDGET_SPENT = Ending(StopReason.BUDGET, "the budget is spent")
_TIME_UP = Ending(StopReason.TIME, "the time is up")


class Work(NamedTuple):
    trial: Trial  # a new one is not in the history yet
    until: int  # its last epoch in this job


def limit_reached(history: History, strategy: Strategy) -> Ending | None:
    """The time or the budget, if one is used up. An interrupted job is already budgeted for, so it is still redone."""
    if history.seconds_left <= 0:
        return _TIME_UP
    left = history.epochs_left if strategy.stops_early else (history.budget or math.inf) - len(history.trials)
    return _BUDGET_SPENT if left <= 0 and not _interrupted(history) else None


def next_work(history: History, strategy: Strategy, first: list[Config]) -> Work | Ending:
    """`first` run before the strategy is asked. An ending is final only if no job is out."""
    if ending := limit_reached(history, strategy):
        return ending
    if trial := _interrupted(history):
        return Work(trial, trial.target)

    started, rng = len(history.trials), np.random.default_rng([history.seed, history.jobs])
    proposal = Start(first[started]) if started < len(first) else strategy.propose(history, rng)
    if proposal is None:
        return Ending(StopReason.STRATEGY, "the strategy has nothing more to propose")
    if isinstance(proposal, Stop):
        return Ending(StopReason.EXHAUSTED if proposal.exhausted else StopReason.STRATEGY, proposal.reason)
    trial = _new_trial(history, proposal, first) if isinstance(proposal, Start) else _paused_trial(history, proposal)
    until = min(int(proposal.until or history.epochs), history.epochs)
    if until <= trial.reached or (until < history.epochs and not strategy.stops_early):
        raise SearchError(f"the strategy proposed {proposal}: it must go further, or set `stops_early` to pause")
    if strategy.stops_early:
        until = int(min(until, trial.saved + history.epochs_left))
    return Work(trial, until) if until > trial.reached else _BUDGET_SPENT


def with_work_left_undone(ending: Ending, history: History, strategy: Strategy, first: list[Config]) -> Ending:
    """Adds to its words what the budget or the time cut off, such as the rest of a grid."""
    if ending.reason not in (StopReason.BUDGET, StopReason.TIME):
        return ending
    waiting = len(first) - len(history.trials)
    remark = f"{waiting} of the listed trials did not run" if waiting > 0 else strategy.remark(history)
    return ending._replace(words=f"{ending.words}; {remark}") if remark else ending


def origin_of(number: int, space: Space, first: list[Config]) -> Origin:
    if number >= len(first):
        return Origin.SAMPLED
    are_defaults = space.has_defaults and space.key(first[number]) == space.key(space.complete({}))
    return Origin.DEFAULTS if are_defaults else Origin.PICKED


def _interrupted(history: History) -> Trial | None:
    return next((trial for trial in history.pending.values() if trial.state is State.INTERRUPTED), None)


def _new_trial(history: History, proposal: Start, first: list[Config]) -> Trial:
    number = len(history.trials)
    seed = int(np.random.SeedSequence(history.seed, spawn_key=[number]).generate_state(1)[0] >> 1)
    config = plain(proposal.config, "the strategy's configuration")
    return Trial(number, config, seed, history.sign, history.score, origin=origin_of(number, history.space, first))


def _paused_trial(history: History, proposal: object) -> Trial:
    if isinstance(proposal, Continue) and proposal.trial in range(len(history.trials)):
        trial = history.trials[int(proposal.trial)]
        if trial.state is State.PAUSED:
            return trial
    raise SearchError(f"the strategy proposed {proposal!r}, which neither starts nor continues a paused trial")
