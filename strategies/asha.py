"""Asynchronous successive halving."""

import numpy as np

from hpsearch.history import History, State
from hpsearch.strategies.base import Continue, Proposal, Start, Strategy
from hpsearch.strategies.sampling import USED_UP, Untried, covering, sobol
from hpsearch.values import Config


class Asha(Strategy):
    stops_early = True
    _spread: Untried | None = None

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        rungs = [3**k for k in range(20) if 3**k * 1.5 <= history.epochs] + [history.epochs]
        leader = history.leader
        if leader and leader.state is State.PAUSED and history.epochs_left <= 1.5 * history.epochs:
            return Continue(leader.number)
        for rung, above in reversed(list(zip(rungs, rungs[1:], strict=False))):
            there = [trial for trial in history.trials if trial.reached >= rung]
            there.sort(key=lambda trial: np.nanmin(history.sign * np.array(trial.values[:rung]), initial=np.inf))
            for trial in there[: len(there) // 3]:
                if trial.state is State.PAUSED and trial.reached < above:
                    return Continue(trial.number, above)
        if (config := self._new(history, rng)) is not None:
            return Start(config, rungs[0])
        paused = [trial for trial in history.trials if trial.state is State.PAUSED]
        return Continue(min(paused, key=lambda trial: trial.loss).number) if paused else USED_UP

    def _new(self, history: History, rng: np.random.Generator) -> Config | None:
        self._spread = self._spread or covering(history, sobol(history))
        return self._spread.first(history)
