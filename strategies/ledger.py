"""The results of a search as arrays, kept up to date at little cost and readable as they stood at any earlier time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hpsearch.history import History, State
from hpsearch.space.domains import Floats

Mask = NDArray[np.bool_]

_NEVER = np.iinfo(np.intp).max


@dataclass(frozen=True)
class Standings:
    """A row for each trial. Only jobs that have ended count."""

    rungs: NDArray[np.intp]  # some epochs, the last among them
    losses: Floats  # [trial, rung]: the trial's loss after that epoch; NaN if unknown, infinite once it broke down
    going: Mask  # it has results and could be trained further
    pace: Floats  # seconds an epoch

    def at_rungs(self) -> Floats:
        """[trial, rung]. A trial that broke down counts at one rung only: the first that it missed."""
        losses = self.losses.copy()
        losses[:, 1:][self.losses[:, :-1] == math.inf] = math.nan
        return losses


class Ledger:
    def __init__(self, history: History, rungs: Sequence[int]) -> None:
        self._history = history
        self._rungs = np.array(rungs)
        self._read = 0
        self._losses = np.empty((0, len(rungs)))
        self._known = np.empty((0, len(rungs) + 2), np.intp)  # the result that gave each rung, its first and its last
        self._pace = np.empty(0)

    def standings(self, results: int | None = None) -> Standings:
        """After this many results; by default, now."""
        self._update()
        count = len(self._history.trials)
        known = self._known[:count] < (self._read if results is None else results)
        losses = np.where(known[:, :-2], self._losses[:count], math.nan)
        return Standings(self._rungs, losses, known[:, -2] & ~known[:, -1], self._pace[:count])

    def _update(self) -> None:
        history = self._history
        if (missing := len(history.trials) - len(self._pace)) > 0:
            more = missing + len(self._pace)
            self._losses = np.vstack([self._losses, np.zeros((more, len(self._rungs)))])
            self._known = np.vstack([self._known, np.full((more, len(self._rungs) + 2), _NEVER)])
            self._pace = np.concatenate([self._pace, np.full(more, math.nan)])
        news = list(enumerate(history.results[self._read :], self._read))
        latest = {number: index for index, (number, _) in news}
        for index, (number, reached) in news:
            trial, known, losses = history.trials[number], self._known[number], self._losses[number]
            over = latest[number] == index and not trial.pending and trial.state is not State.PAUSED
            curve = trial.losses()[:reached]
            curve = curve[curve < math.inf]
            passed = int(self._rungs.searchsorted(len(curve), side="right"))
            if len(curve):
                losses[:passed] = curve[self._rungs[:passed] - 1]
                self._pace[number] = sum(trial.seconds[:reached]) / reached
            if over:
                losses[passed:] = trial.loss
                passed, known[-1] = len(losses), index
            known[:passed] = np.minimum(known[:passed], index)
            known[-2] = min(known[-2], index)
        self._read = len(history.results)
