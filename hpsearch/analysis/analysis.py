"""Every number in a study's report."""

import json
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.analysis import frames, images
from hpsearch.analysis.effects import Groups, as_yaml, group, neighbours, summarise, wider
from hpsearch.analysis.importance import Importance, importance
from hpsearch.analysis.ranking import known_until, win_rates
from hpsearch.analysis.status import by_cause, status_of
from hpsearch.errors import InputError
from hpsearch.history import State, Trial
from hpsearch.models.classifier import PREDICTIONS_FILE
from hpsearch.space.domains import Floats
from hpsearch.study.objective_specs import VggSpec
from hpsearch.study.record import Record
from hpsearch.study.store import EpochRow
from hpsearch.study.study import Study

Source = Record | str | Path

_EFFECT_COLUMNS = ["trials", "standing", "finished", "median", "best"]


class Analysis:
    """Frames about a study, each computed when first read. `trial` is the one in focus, by default the winner."""

    def __init__(self, study: Source, trial: int | None = None) -> None:
        self.record = record = record_of(study)
        self.history = history = record.history
        self.name = record.path.resolve().name if record.path else "study"
        self.metric = record.settings.metric or "value"
        self.parameters = {parameter.name: parameter for parameter in history.space.free}
        self.outcome = record.outcome
        self.status: str = status_of(record)["state"]
        self.winner = record.winner
        if trial is not None and not 0 <= trial < len(history.trials):
            raise InputError(f"trial: {self.name} has no trial {trial}")
        self.focus = self.winner if trial is None else history.trials[trial]

    @property
    def stops_early(self) -> bool:
        return bool((self.trials.state == State.PAUSED).any())

    @cached_property
    def summary(self) -> pd.DataFrame:
        history, states = self.history, self.trials.state.value_counts()
        row = {
            "study": self.name,
            "status": self.status,
            "strategy": str(self.record.settings.strategy),
            "metric": self.metric,
            "goal": self.record.settings.goal,
            "trials": len(history.trials),
            **{state.value: int(states.get(state.value, 0)) for state in State},
            "epochs": history.spent,
            "seconds": history.elapsed,
            "best": self.winner.value if self.winner else math.nan,
            "winner": self.winner.number if self.winner else None,
        }
        return pd.DataFrame([row | (self.outcome["test"] if self.outcome else {})])

    @cached_property
    def trials(self) -> pd.DataFrame:
        return frames.trials_frame(self.record)

    @cached_property
    def epochs(self) -> pd.DataFrame:
        return frames.epochs_frame(self.record.epoch_rows())

    @cached_property
    def jobs(self) -> pd.DataFrame:
        return frames.jobs_frame(self.record)

    @cached_property
    def progress(self) -> pd.DataFrame:
        return frames.progress_frame(self.record)

    @cached_property
    def standing(self) -> pd.DataFrame:
        """Each trial's win rate against the others, at equal epochs. NaN if it reported no epoch."""
        told = [trial for trial in self.history.trials if trial.values]
        shares = pd.Series(win_rates(told, self.history.epochs), [trial.number for trial in told], dtype=float)
        return self.trials[["trial", "state", "value"]].assign(standing=shares)

    @cached_property
    def curve(self) -> pd.DataFrame:
        """Every metric of the trial in focus."""
        number = self.focus.number if self.focus else None
        return frames.epochs_frame(row for row in self._some_epochs if row.trial == number)

    @cached_property
    def costs(self) -> pd.DataFrame:
        """Each trial's seconds and, where the objective reports the metric `weights`, its model's size."""
        sizes = {row.trial: json.loads(row.metrics).get("weights") for row in self._some_epochs if row.epoch == 1}
        return self.trials[["trial", "state", "value", "epochs", "seconds"]].assign(
            weights=pd.Series(sizes, dtype=float)
        )

    @cached_property
    def fit(self) -> Importance | None:
        scores = self.standing.standing.to_numpy()
        ordered = [parameter.domain.ordered for parameter in self.parameters.values()]
        return importance(self.history.points[~np.isnan(scores)], ordered, scores[~np.isnan(scores)])

    @cached_property
    def importance(self) -> pd.DataFrame:
        """Each parameter's share of the variation in standing, with a 90% interval. Empty if that cannot be told."""
        fit = self.fit
        rows = zip(self.parameters, fit.shares, fit.low, fit.high, strict=True) if fit and fit.clear else ()
        frame = pd.DataFrame(list(rows), columns=["parameter", "share", "low", "high"])
        return frame.sort_values("share", ascending=False, kind="stable", ignore_index=True)

    @cached_property
    def interactions(self) -> pd.DataFrame:
        """The share that a pair accounts for beyond what each of the two does alone."""
        names, pairs = list(self.parameters), self.fit.pairs if self.fit and self.fit.clear else {}
        rows = [(names[a], names[b], share) for (a, b), share in pairs.items() if share >= 0.01]
        frame = pd.DataFrame(rows, columns=["first", "second", "share"])
        return frame.sort_values("share", ascending=False, ignore_index=True)

    @cached_property
    def varied(self) -> list[str]:
        """The parameters that took more than one value, most important first."""
        names = list(self.importance.parameter) or list(self.parameters)
        return [name for name in names if pd.Series(self.positions(name)).nunique() > 1]

    @cached_property
    def effects(self) -> pd.DataFrame:
        """A row for each value, or bin of values, of each parameter."""
        rows = []
        for name in self.varied:
            groups = self.groups(name)
            for code, *numbers in summarise(self.standing, [groups.codes], self.history.sign).itertuples():
                rows.append((name, groups.labels[code], groups.centres[code], *numbers))
        return pd.DataFrame(rows, columns=["parameter", "values", "position", *_EFFECT_COLUMNS])

    @cached_property
    def pair_names(self) -> list[str]:
        """The pair that interacts most or, if none does, the two parameters that mattered most."""
        if len(self.interactions):
            return [self.interactions["first"][0], self.interactions["second"][0]]
        return self.varied[:2] if len(self.importance) and len(self.varied) > 1 else []

    @cached_property
    def pair(self) -> pd.DataFrame:
        """Like `effects`, for each combination of the values of `pair_names`."""
        rows = []
        if self.pair_names:
            first, second = (self.groups(name, 4) for name in self.pair_names)
            cells = summarise(self.standing, [first.codes, second.codes], self.history.sign)
            rows = [(first.labels[a], second.labels[b], *numbers) for (a, b), *numbers in cells.itertuples()]
        return pd.DataFrame(rows, columns=["first", "second", *_EFFECT_COLUMNS])

    @cached_property
    def ranking(self) -> list[Trial]:
        """Trials with a score: the winner, the other finished ones, the rest by how far they got, and broken ones."""

        def place(trial: Trial) -> tuple[Any, ...]:
            return trial is not self.winner, trial.broken, -known_until(trial, self.history.epochs), trial.precedence

        return sorted((trial for trial in self.history.trials if trial.best_epoch), key=place)

    @cached_property
    def best_ten(self) -> pd.DataFrame:
        return self.trials.iloc[[trial.number for trial in self.ranking[:10]]].reset_index(drop=True)

    @cached_property
    def shares(self) -> pd.DataFrame:
        """Each value's share among the best ten, beside its share among all trials."""
        best, rows = self.best_ten.trial.to_numpy(), []
        for name in self.varied if len(best) else []:
            groups = self.groups(name, 3)
            labels = [*enumerate(groups.labels), *([(-1, "(inactive)")] if (groups.codes < 0).any() else [])]
            rows += [
                (name, label, np.mean(groups.codes[best] == code), np.mean(groups.codes == code))
                for code, label in labels
            ]
        return pd.DataFrame(rows, columns=["parameter", "values", "best_ten", "all"])

    @cached_property
    def neighbours(self) -> pd.DataFrame:
        if self.focus is None:
            return pd.DataFrame()
        return neighbours(self.history.trials, self.focus, self.history.points, self.history.epochs)

    @cached_property
    def edges(self) -> pd.DataFrame:
        """Parameters whose range should be widened: the winner is at an end, and the other good trials lie near it."""
        rows = []
        for name in self.varied if self.winner and len(self.ranking) >= 3 else []:
            end = self.winning_end(name)
            spec = end and self._pulls_towards(name, end) and wider(self.parameters[name].domain, end == "top")
            if self.winner and spec and self._is_allowed(name, spec):
                rows.append((name, self.winner.config[name], end, as_yaml(spec)))
        return pd.DataFrame(rows, columns=["parameter", "value", "end", "wider"], dtype=object)

    @cached_property
    def finalists(self) -> pd.DataFrame:
        """Scores of the best trials when trained again on fresh seeds."""
        rows = []
        for finalist in self.outcome["finalists"] if self.outcome else []:
            values = pd.Series(finalist["values"], dtype=float)
            searched = self.history.trials[finalist["trial"]].value
            rows.append((finalist["trial"], searched, finalist["mean"], values.std(), values.count()))
        frame = pd.DataFrame(rows, columns=["trial", "in_search", "mean", "deviation", "seeds"])
        return frame.astype({"mean": float})

    @cached_property
    def failures(self) -> pd.DataFrame:
        """Failed and diverged trials, grouped by the first line of their cause with its numbers left out."""
        ended_badly = (trial for trial in self.history.trials if trial.state in (State.FAILED, State.DIVERGED))
        rows = [
            (_headline(same[0]), same[0].state.value, len(same), [trial.number for trial in same], same[0].cause)
            for same in by_cause(ended_badly)
        ]
        return pd.DataFrame(rows, columns=["cause", "state", "count", "trials", "example"])

    @cached_property
    def predictions(self) -> images.Predictions | None:
        file = self.record.path and self.record.path / PREDICTIONS_FILE
        return images.Predictions(file) if file and self.outcome and file.is_file() else None

    def positions(self, name: str) -> Floats:
        return self.history.points[:, list(self.parameters).index(name)]

    def groups(self, name: str, bins: int = 6) -> Groups:
        bins = min(bins, max(2, round(math.sqrt(len(self.history.trials) / 2))))
        values = [trial.config.get(name) for trial in self.history.trials]
        return group(self.parameters[name].domain, self.positions(name), values, bins)

    @cached_property
    def _some_epochs(self) -> list[EpochRow]:
        """All epochs of the trial in focus, and the first of every trial."""
        return list(map(EpochRow._make, self.record.focused_epoch_rows([self.focus.number] if self.focus else [])))

    def winning_end(self, name: str) -> str | None:
        """Which end of the parameter's range the winner is at, if either."""
        domain, positions = self.parameters[name].domain, self.positions(name)
        if self.winner is None or not domain.ordered or np.isnan(at := positions[self.winner.number]):
            return None
        end, outward, at = ("top", positions, at) if at > 0.5 else ("bottom", 1 - positions, 1 - at)
        if domain.size <= 10:
            is_at_end = at >= 1 - 1 / domain.size
        else:
            is_at_end = at >= 0.9 or (at >= 0.8 and at >= np.nanmax(outward))
        return end if is_at_end else None

    def _pulls_towards(self, name: str, end: str) -> bool:
        """Whether the best trials lie towards that end on average, and the parameter matters enough to trust that."""
        domain, positions = self.parameters[name].domain, self.positions(name)
        outward = positions if end == "top" else 1 - positions
        best = [trial.number for trial in self.ranking[: min(10, max(2, len(self.ranking) // 5))]]
        leaning = np.nanmean(outward[[*best, self.winner.number] if self.winner else best]) >= 0.65
        # With many parameters some lie at an end by chance, and one of two values always does.
        share = dict(zip(self.importance.parameter, self.importance.share, strict=True)).get(name)
        convincing = domain.size > 3 or (len(best) == 10 and (outward[best] > 0.5).all())
        mattered = domain.size > 2 if share is None else share >= (0.03 if convincing else 0.1)
        return bool(leaning and mattered)

    def _is_allowed(self, name: str, spec: dict[str, Any]) -> bool:
        """The built-in network refuses some values, such as a depth beyond 19."""
        if not isinstance(self.record.settings.objective, VggSpec):
            return True
        from hpsearch.models.builtin.parameters import DEFAULTS, check

        try:
            for value in (spec.get("values") or [spec["min"], spec["max"]]) if name in DEFAULTS else []:
                check(name, value)
        except InputError:
            return False
        return True


def record_of(study: Source) -> Record:
    return study if isinstance(study, Record) else Study.open(Path(study).expanduser())


def analyse(studies: Sequence[Source], trial: int | None = None) -> list[Analysis]:
    """An analysis of each study. Where names collide, they become paths or, failing that, get a number."""
    analyses = [Analysis(study, trial) for study in studies]
    for naming in (lambda each, _: str(each.record.path or each.name), lambda each, place: f"{each.name} ({place})"):
        names = [each.name for each in analyses]
        for place, each in enumerate(analyses, 1):
            each.name = naming(each, place) if names.count(each.name) > 1 else each.name
    return analyses


def _headline(trial: Trial) -> str:
    if trial.state is State.DIVERGED:
        return "The value was not finite"
    return (trial.cause or "").strip().partition("\n")[0][:300] or "No cause was recorded"
