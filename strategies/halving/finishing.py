"""The end of a search, which trains the best paused trials to their last epoch so that the winner is fully trained."""

import math

import numpy as np

from hpsearch.history import History, Trial
from hpsearch.strategies.base import Continue
from hpsearch.strategies.rungs import Mask, RungTable


def is_time_to_finish(history: History, table: RungTable, paused: Mask, cost: int) -> bool:
    """Whether a job of `cost` epochs would take from the reserve: a training for each worker, up to budget ÷ 4."""
    finishers = min(len(history.pending) + 1, max((history.budget or 0) // 4, 1))
    if history.epochs_left - cost < finishers * (history.epochs - 1):
        return True
    if history.time_limit is None or not paused.any():
        return False
    seconds = table.epoch_seconds[_by_loss(table, paused)[0]]
    return history.seconds_left < min(1.25 * seconds * (history.epochs + cost), history.time_limit / 2)


def must_wait(history: History) -> bool:
    """Whether the last of the budget may be needed by the best trial, which is still on its way to a rung."""
    best = min(history.trials, key=lambda trial: trial.loss, default=None)  # finished or not
    if best is None or best.loss == math.inf or not best.pending or best.target == history.epochs:
        return False
    return history.epochs_left < 2 * history.epochs - best.target


def best_to_finish(history: History, table: RungTable, paused: Mask) -> Continue | None:
    """The best paused trial that can reach its last epoch, or else the best that can get any further."""

    def can_reach(trial: Trial, epoch: int) -> bool:
        epochs = epoch - trial.saved
        return epochs <= history.epochs_left and epochs * table.epoch_seconds[trial.number] <= history.seconds_left

    trials = [history.trials[number] for number in _by_loss(table, paused)]
    best = next((trial for trial in trials if can_reach(trial, history.epochs)), None)
    best = best or next((trial for trial in trials if can_reach(trial, trial.reached + 1)), None)
    return Continue(best.number) if best else None


def _by_loss(table: RungTable, paused: Mask) -> list[int]:
    numbers = np.flatnonzero(paused)
    return numbers[np.argsort(table.latest()[numbers], kind="stable")].tolist()
