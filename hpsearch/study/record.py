"""A study as it stands, for reading. Opening one runs no code from it."""

import copy
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpsearch.history import History, State, Trial
from hpsearch.space.parameters import read_space
from hpsearch.space.values import Config
from hpsearch.study.lifecycle import Ending, Phase, StopReason
from hpsearch.study.lock import is_claimed
from hpsearch.study.outcome import winner_of
from hpsearch.study.settings import Settings
from hpsearch.study.store import ALL_ROWS, Store


@dataclass(frozen=True)
class Best:
    config: Config
    value: float
    epoch: int
    trial: int
    finished: bool  # false only if no trial ran to its end


class Record:
    """What `Study.open` returns: the study as it stood then, which later writes do not change."""

    _frozen = True  # false for a `Study`, which is itself the writer

    def __init__(self, store: Store, path: Path | None) -> None:
        self.path = path
        self._store = store
        self.live = path is not None and is_claimed(path)  # whether a search is writing to it
        with store.read_transaction():
            self.facts = store.facts()  # docs/storage.md lists them
            self.settings = Settings.read(store.settings())
            self.history = history = new_history(self.settings, self.facts.get("earlier"))
            trials = [Trial(**row, sign=history.sign, score=history.score) for row in store.trials()]
            for number, value, seconds in store.curves():
                trials[number].add_epoch(math.nan if value is None else value, seconds)
            for trial in trials:
                if trial.state is State.RUNNING and not self.live:
                    trial.state = State.INTERRUPTED
                history.add(trial)
            history.results = store.results()
            self.timings = store.timings()  # workers' seconds by activity
            totals = store.totals()
        history.jobs, history.elapsed = totals.proposals, totals.elapsed
        # Rows are read on demand, so these limits leave out any that a running search adds in the meantime.
        self._epoch_limit = totals.epoch_rows if self._frozen else ALL_ROWS
        self._job_limit = totals.job_rows if self._frozen else ALL_ROWS

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.trials):,} trials by {self.settings.strategy}: {self.best}>"

    @property
    def trials(self) -> list[Trial]:
        return self.history.trials

    @property
    def winner(self) -> Trial | None:
        return winner_of(self.history, self.outcome)

    @property
    def best(self) -> Best | None:
        """The winner, with its score in the search."""
        winner = self.winner
        if winner is None or winner.value is None or winner.scored_epoch is None:
            return None
        finished = winner.state is State.FINISHED
        return Best(copy.deepcopy(winner.config), winner.value, winner.scored_epoch, winner.number, finished)

    @property
    def phase(self) -> Phase:
        return Phase(self.facts["phase"])

    @property
    def ending(self) -> Ending | None:
        """Why the search ended, once it has."""
        stored = self.facts.get("ending")
        return stored and Ending(StopReason(stored["reason"]), stored["words"])

    @property
    def stop_reason(self) -> str | None:
        """The ending, in words."""
        return self.ending.words if self.ending else None

    @property
    def done(self) -> bool:
        """Whether the search has ended: no job is out, and none will come."""
        return self.ending is not None

    @property
    def outcome(self) -> dict[str, Any] | None:
        """The winner of a search that ran to its end: see `outcome.Outcome`."""
        return self.facts.get("outcome")

    @property
    def test_scorings(self) -> int:
        """How many winners have been scored on the test split: an extended study chooses one anew."""
        return self.facts.get("test_scorings", 0)

    @property
    def edits(self) -> list[dict[str, Any]]:
        """The edits to its code that were called harmless: what `changed`, `after_trials` and `when`."""
        return self.facts.get("edits", [])

    def epoch_rows(self) -> list[tuple[Any, ...]]:
        """Every charged epoch in the order told, with the fields of `store.EpochRow`."""
        with self._store.read_transaction():
            return self._store.epochs(self._epoch_limit)

    def focused_epoch_rows(self, trials: list[int]) -> list[tuple[Any, ...]]:
        """Like `epoch_rows`, but only every epoch of these trials and the first epoch of the others."""
        with self._store.read_transaction():
            return self._store.focused_epochs(self._epoch_limit, trials)

    def epoch_array(self) -> np.ndarray:
        """Every charged epoch's trial, value, elapsed and repeat. It takes far less memory than `epoch_rows`."""
        fields = [("trial", int), ("value", float), ("elapsed", float), ("repeat", bool)]
        with self._store.read_transaction():
            return np.fromiter(self._store.numeric_epochs(self._epoch_limit), fields)

    def job_rows(self) -> list[tuple[Any, ...]]:
        """Every job in the order started, with the fields of `store.JobRow`."""
        with self._store.read_transaction():
            return self._store.jobs(self._job_limit)


def new_history(settings: Settings, earlier: dict[str, Any] | None = None) -> History:
    history = History(read_space(settings.parameters), settings.epochs, settings.goal, settings.score, settings.seed)
    history.budget, history.time_limit, history.pausable = settings.budget, settings.time, settings.pausable
    if earlier:
        past = History(read_space(earlier["parameters"]), earlier["epochs"], settings.goal, earlier["score"])
        history.earlier = past
        for number, (config, state, values, seconds) in enumerate(earlier["trials"]):
            trial = Trial(number, config, 0, past.sign, past.score, State(state))
            for value, spent in zip(values, seconds, strict=True):
                trial.add_epoch(value, spent)
            past.add(trial)
            past.results.append((number, trial.reached))
    return history


def for_transfer(record: Record) -> dict[str, Any]:
    """What a later study keeps of this one for a warm start, so that it needs no other folder."""
    trials = [
        [trial.config, State.PAUSED if trial.pending else trial.state, trial.values, trial.seconds]
        for trial in record.trials
        if trial.values or not trial.pending
    ]
    settings = record.settings
    return {"parameters": settings.parameters, "epochs": settings.epochs, "score": settings.score, "trials": trials}
