"""A study's trials, epochs and jobs, one row each."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.history import State
from hpsearch.space.values import is_number, label
from hpsearch.study.record import Record
from hpsearch.study.store import EpochRow, JobRow

TRIAL_COLUMNS = ("trial", "state", "value", "best_epoch", "epochs", "seconds", "winner")
EPOCH_COLUMNS = ("trial", "epoch", "value", "seconds", "elapsed")


def spell(value: Any) -> str:
    """A value as text that no other value shares: the text "1" keeps its quotes, and the number has none."""
    if not isinstance(value, str):
        return label(value)
    if value and value == value.strip():
        try:
            json.loads(value)
        except (ValueError, RecursionError):
            return value
    return json.dumps(value, ensure_ascii=False)


def parameter_names(record: Record) -> list[str]:
    """The space's parameters, then any that only hand-picked trials have."""
    return list(
        dict.fromkeys([*record.history.space.parameters, *(name for trial in record.trials for name in trial.config)])
    )


def column_names(names: Collection[str], fixed: Collection[str], prefix: str) -> dict[str, str]:
    """Each name's column: the name itself, or with a prefix where a fixed column has it."""
    columns = {}
    for name in names:
        column = name
        while column in fixed or (column != name and column in names):
            column = f"{prefix}.{column}"
        columns[name] = column
    return columns


def trials_frame(record: Record) -> pd.DataFrame:
    trials, winner = record.trials, record.winner
    columns = {
        "trial": pd.Series([trial.number for trial in trials], dtype=int),
        "state": pd.Series([trial.state.value for trial in trials], dtype="string"),
        "value": pd.Series([trial.value for trial in trials], dtype=float),
        "best_epoch": pd.Series([trial.best_epoch for trial in trials], dtype="Int64"),
        "epochs": pd.Series([trial.reached for trial in trials], dtype=int),
        "seconds": pd.Series([sum(trial.seconds) for trial in trials], dtype=float),
        "winner": pd.Series([trial is winner for trial in trials], dtype=bool),
    }
    for name, column in column_names(parameter_names(record), TRIAL_COLUMNS, "parameters").items():
        columns[column] = _parameter_column([trial.config.get(name, pd.NA) for trial in trials])
    return pd.DataFrame(columns)


def epochs_frame(rows: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    """The trials' curves, with a column for each metric. Repeated epochs are no part of a curve."""
    frame = pd.DataFrame(list(rows), columns=EpochRow._fields)
    frame = frame[frame.repeat == 0].sort_values(["trial", "epoch"], ignore_index=True)
    metrics = pd.DataFrame(json.loads(f"[{','.join(frame.metrics.tolist())}]"), dtype=float)
    if list(metrics) == ["value"]:  # the objective returned a bare number, which `value` already holds
        metrics = metrics[[]]
    frame = frame[list(EPOCH_COLUMNS)].astype({"trial": int, "epoch": int} | dict.fromkeys(EPOCH_COLUMNS[2:], float))
    return frame.join(metrics.rename(columns=column_names(list(metrics), EPOCH_COLUMNS, "metrics")))


def jobs_frame(record: Record) -> pd.DataFrame:
    """A job that is still running ends at the latest time on record."""
    frame = pd.DataFrame(record.job_rows(), columns=JobRow._fields)
    frame = frame.astype({"trial": int, "worker": int, "started": float, "ended": float, "redone": bool})
    return frame.fillna({"ended": record.history.elapsed})


def progress_frame(record: Record) -> pd.DataFrame:
    """A row for each new best score, and one for the end, with the epochs and seconds spent by then.

    Only `History.contenders` count, and no epoch counts as better than its trial's score. So the curve ends at the
    leader's score.
    """
    told, history = record.epoch_array(), record.history
    scores = np.full(len(history.trials), np.inf)
    for trial in history.contenders:
        scores[trial.number] = history.sign * (trial.value or 0)
    losses = np.where(told["repeat"] | np.isnan(told["value"]), np.inf, history.sign * told["value"])
    losses = np.maximum(losses, scores[told["trial"]])
    rows = np.flatnonzero(losses < np.minimum.accumulate(np.append(np.inf, losses))[:-1])
    spent = rows + 1 + np.searchsorted(_failure_times(record, told["trial"]), told["elapsed"][rows], side="left")
    best = history.sign * losses[rows]
    frame = pd.DataFrame(
        {"epochs": spent, "seconds": told["elapsed"][rows], "best": best, "trial": told["trial"][rows]}
    )
    if len(frame) and spent[-1] < history.spent:
        frame = pd.concat([frame, frame.tail(1).assign(epochs=history.spent, seconds=history.elapsed)])
    return frame.reset_index(drop=True)


def _failure_times(record: Record, told_trials: np.ndarray) -> list[float]:
    """The times of epochs that failed. They were charged to the budget, but have no row."""
    told = np.bincount(told_trials, minlength=len(record.trials))
    failed = {t.number for t in record.trials if t.state is State.FAILED and t.charged > told[t.number]}
    jobs = map(JobRow._make, record.job_rows() if failed else [])
    return sorted({job.trial: job.ended or job.started for job in jobs if job.trial in failed}.values())


def _parameter_column(values: Sequence[Any]) -> pd.Series:
    """A typed column if the values share a type. Otherwise numbers stay as they are, and the rest become text."""
    present = [value for value in values if value is not pd.NA]
    kinds = set(map(type, present))
    if kinds == {float}:
        return pd.Series([np.nan if value is pd.NA else value for value in values], dtype=float)
    if kinds == {bool} or (kinds == {int} and max(map(abs, present)) < 2**63):
        return pd.Series(values, dtype="boolean" if kinds == {bool} else "Int64")
    if kinds == {int, float} and len(set(present)) == len(set(map(repr, present))):
        return pd.Series([np.nan if value is pd.NA else value for value in values], dtype=float)
    cells = [value if value is pd.NA or is_number(value) else spell(value) for value in values]
    return pd.Series(cells, dtype=object if kinds & {int, float} else "string")
