"""Rungs, the epochs at which trials are compared, and the trials' losses there as arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hpsearch.history import History, State
from hpsearch.space.domains import Floats

Mask = NDArray[np.bool_]

_NEVER = np.iinfo(np.intp).max


def geometric_rungs(epochs: int, factor: int, first: int, margin: float) -> list[int]:
    """first × factorᵏ, and the last epoch. A rung within a factor `margin` of the end would save too little."""
    rungs = (first * factor**power for power in range(epochs.bit_length()))
    return [*(rung for rung in rungs if margin * rung <= epochs), epochs]


def doubling_rungs(epochs: int) -> list[int]:
    return geometric_rungs(epochs, factor=2, first=1, margin=1.4)


@dataclass(frozen=True, eq=False)
class RungTable:
    """A row for each trial. Only jobs that have ended count."""

    rungs: NDArray[np.intp]
    losses: Floats  # [trial, rung]: the trial's loss after that epoch; NaN if unknown, infinite once it broke down
    unfinished: Mask  # it has results and could be trained further
    epoch_seconds: Floats

    def at_rungs(self) -> Floats:
        """[trial, rung]. A trial that broke down counts at one rung only: the first that it missed."""
        losses = self.losses.copy()
        losses[:, 1:][self.losses[:, :-1] == math.inf] = math.nan
        return losses

    def latest(self) -> Floats:
        """[trial]: its loss at the highest rung that it has reached."""
        return self.losses[np.arange(len(self.losses)), (~np.isnan(self.losses)).sum(axis=1) - 1]

    def ranks(self) -> Floats:
        """[trial], from 0 for the best: the highest rung first, then by the loss there. NaN before the first rung.

        Losses after different numbers of epochs cannot be compared, but these can. Broken trials come last.
        """
        latest = self.latest()
        heights = np.where(latest < math.inf, (~np.isnan(self.losses)).sum(axis=1), 0)
        ranks = np.lexsort([latest, -heights]).argsort()
        return np.where(np.isnan(latest), math.nan, ranks)


class RungLog:
    """Follows a history at little cost, and gives its table as it stands now or stood at any earlier time."""

    def __init__(
        self, history: History, rungs: Sequence[int], screen: Callable[[RungTable], RungTable] | None = None
    ) -> None:
        """`screen` may write off trials, by giving them infinite losses."""
        self.rungs = np.array(rungs)
        self._history, self._screen = history, screen
        self._read = 0
        self._losses = np.empty((0, len(rungs)))
        # [trial, ...]: the index in `history.results` of what gave each rung, of its first result, and of its end.
        self._known = np.empty((0, len(rungs) + 2), np.intp)
        self._epoch_seconds = np.empty(0)
        self._current: tuple[tuple[int, int], RungTable] | None = None

    def table(self) -> RungTable:
        """As it stands. The scheduler and the sampler get the same one, and must not change it."""
        now = len(self._history.trials), len(self._history.results)
        if self._current is None or self._current[0] != now:
            self._current = now, self.table_after(len(self._history.results))
        return self._current[1]

    def table_after(self, results: int, screened: bool = True) -> RungTable:
        self._update()
        count = len(self._history.trials)
        known = self._known[:count] < results
        losses = np.where(known[:, :-2], self._losses[:count], math.nan)
        table = RungTable(self.rungs, losses, known[:, -2] & ~known[:, -1], self._epoch_seconds[:count])
        return self._screen(table) if self._screen and screened else table

    def _update(self) -> None:
        history = self._history
        if (missing := len(history.trials) - len(self._losses)) > 0:
            more = missing + len(self._losses)  # doubling keeps the copying linear
            self._losses = np.vstack([self._losses, np.zeros((more, len(self.rungs)))])
            self._known = np.vstack([self._known, np.full((more, len(self.rungs) + 2), _NEVER)])
            self._epoch_seconds = np.concatenate([self._epoch_seconds, np.full(more, math.nan)])
        unread = list(enumerate(history.results[self._read :], self._read))
        latest = {number: index for index, (number, _) in unread}
        for index, (number, reached) in unread:
            trial, known, losses = history.trials[number], self._known[number], self._losses[number]
            ended = latest[number] == index and not trial.pending and trial.state is not State.PAUSED
            curve = trial.losses()[:reached]
            curve = curve[curve < math.inf]
            passed = int(self.rungs.searchsorted(len(curve), side="right"))
            if len(curve):
                losses[:passed] = curve[self.rungs[:passed] - 1]
                self._epoch_seconds[number] = sum(trial.seconds[:reached]) / reached
            if ended:
                losses[passed:] = trial.loss
                passed, known[-1] = len(losses), index
            known[:passed] = np.minimum(known[:passed], index)
            known[-2] = min(known[-2], index)
        self._read = len(history.results)
