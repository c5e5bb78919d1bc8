"""The best score of many is partly luck, so the best few configurations are trained again on fresh seeds."""

import math
import statistics
from pathlib import Path

import numpy as np

from hpsearch.history import History, Trial
from hpsearch.strategies import make_strategy
from hpsearch.study.outcome import Finalist
from hpsearch.study.study import Study

_SHARE = 1 / 5  # of the search's cost
_MOST = 5  # finalists by default, and seeds for each


def candidates(history: History) -> list[Trial]:
    """The contenders, best first, each configuration once."""
    distinct: dict[str, Trial] = {}
    for trial in sorted(history.contenders, key=lambda trial: trial.precedence):
        distinct.setdefault(history.space.key(trial.config), trial)
    return list(distinct.values())


def choose_finalists(study: Study, count: int | None) -> tuple[list[Trial], int]:
    """The trials to retrain, and on how many seeds each."""
    history = study.history
    if count == 0 or not (best := candidates(history)[: count or _MOST]):
        return [], 0
    trainings = math.floor(_SHARE * history.spent / history.epochs + 1e-9)
    if history.time_limit:
        each = max(statistics.fmean(trial.seconds) for trial in best) * history.epochs
        searched = sum(sum(trial.seconds) for trial in study.trials)
        trainings = min(trainings, math.floor(_SHARE * searched / max(each, 1e-9)))
    if count is not None:
        return best, min(max(trainings // len(best), 2), _MOST)
    best = best[: max(trainings // 2, 2)]
    return (best, min(trainings // len(best), _MOST)) if trainings >= 2 and len(best) > 1 else ([], 0)


def final_round(study: Study, finalists: list[Trial], seeds: int, folder: Path | None) -> Study:
    """A study of its own, so that it is resumed and counted apart like any other."""
    trials = [trial.config for trial in finalists] * seeds
    seed = int(np.random.SeedSequence([study.settings.seed, study.history.spent]).generate_state(1)[0])
    settings = study.settings.updated(strategy="manual", trials=trials, budget=len(trials), time=None, seed=seed)
    # The search itself has checked the code already.
    return Study.from_settings(settings, make_strategy(settings.strategy)[1], folder, harmless_edit=True)


def finalist_rows(finalists: list[Trial], final: Study) -> list[Finalist]:
    """A training that did not run to its end gives no score."""
    rows = []
    for index, trial in enumerate(finalists):
        values = [None if run.broken else run.value for run in final.trials[index :: len(finalists)]]
        scored = [value for value in values if value is not None]
        rows.append(Finalist(trial=trial.number, values=values, mean=statistics.fmean(scored) if scored else None))
    return rows


def ranked(rows: list[Finalist], sign: int) -> list[Finalist]:
    """Best mean first. One that gave no score on some seed ranks below all that did."""
    return sorted(rows, key=lambda row: (row["values"].count(None), sign * (row["mean"] or 0)))
