"""A tabular benchmark: recorded learning curves, which replay looks up in place of training."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from hpsearch.analysis.analysis import Source, record_of
from hpsearch.analysis.effects import covers_space
from hpsearch.errors import InputError, unknown
from hpsearch.history import State
from hpsearch.space.domains import Floats
from hpsearch.space.parameters import read_space
from hpsearch.space.values import Config
from hpsearch.strategies.builtin import NON_ADAPTIVE_SAMPLERS
from hpsearch.study.defaults import make_settings
from hpsearch.study.record import Record
from hpsearch.study.settings import DEFAULT_BUDGET, Settings
from hpsearch.study.studyfile import read_yaml
from hpsearch.util.text import counted

SAMPLE = Path(__file__).parent / "sample" / "vgg-grid.yaml"
FEWEST_CURVES = 20
_MOST_CUT_SHORT = 0.1  # the share of curves that may have been stopped early


class Recorded:
    """Gives a configuration its own curve if it has one, and otherwise its nearest neighbour's."""

    def __init__(
        self, name: str, settings: Settings, points: Floats, values: Floats, lengths: np.ndarray, seconds: Floats | None
    ) -> None:
        """`values` and `seconds` are [trial, epoch], and each curve ends at its length."""
        self.name, self.settings, self.space = name, settings, read_space(settings.parameters)
        self.values, self.lengths, self.seconds = values, lengths, seconds
        self.notes: list[str] = []
        if not self.space.free:
            raise InputError(f"{name}: no parameter varies, so there is nothing to search")
        embedded = self._embedded(points)
        self.distinct = len(np.unique(embedded, axis=0))
        self.complete = covers_space(self.space, self.distinct)
        if self.distinct < FEWEST_CURVES and not self.complete:
            raise InputError(
                f"{name} has too few trials to replay: {self.distinct}, where it takes {FEWEST_CURVES} or a whole grid"
            )
        self._tree = KDTree(embedded)

    def budget(self, asked: int | None) -> int:
        """The budget to replay. It is at most half of a sample: beyond that, every strategy finds the sample's best."""
        most = self.distinct if self.complete else self.distinct // 2
        if asked is not None and asked > most:
            raise InputError(
                f"budget: {self.name} has too few trials to answer for {asked:,}; its {self.distinct:,} allow {most:,}"
            )
        return max(1, min(DEFAULT_BUDGET, self.distinct // 4)) if asked is None else asked

    def nearest(self, config: Config) -> tuple[int, bool]:
        """The nearest configuration's row, and whether it is an exact match."""
        distance, row = self._tree.query(self._embedded(self.space.encode(config)[None])[0])
        return int(row), bool(distance < 1e-9)

    def curve(self, row: int) -> tuple[list[float], list[float]]:
        """Without recorded times, an epoch takes one unit."""
        length = self.lengths[row]
        seconds = [1.0] * length if self.seconds is None else self.seconds[row, :length].tolist()
        return self.values[row, :length].tolist(), seconds

    def _embedded(self, points: Floats) -> Floats:
        """Coordinates for nearest neighbours: one-hot for unordered choices, else the position and an inactive flag."""
        columns = []
        for parameter, positions in zip(self.space.free, points.T, strict=True):
            if parameter.domain.ordered:
                columns += [np.where(np.isnan(positions), 0.5, positions), np.isnan(positions)]
            else:
                size = int(parameter.domain.size)
                columns += [np.floor(positions * size) == index for index in range(size)]
        return np.column_stack(columns).astype(float)


def load_recorded(source: Source) -> Recorded:
    """From a study, or from a table: NAME.yaml beside NAME.parquet."""
    if not isinstance(source, Record) and Path(source).suffix in (".yaml", ".yml", ".parquet"):
        file = Path(source).expanduser()
        return _from_table(file.with_suffix(".yaml") if file.suffix == ".parquet" else file)
    return _from_study(record_of(source))


def _from_study(record: Record) -> Recorded:
    name, epochs = str(record.path or "the study"), record.settings.epochs
    ended = [trial for trial in record.trials if not trial.pending and trial.state is not State.PAUSED]
    notes = _cut_short(name, sum(trial.state is State.PAUSED for trial in record.trials), len(record.trials))
    if record.history.pending:
        notes.append(f"Left out: {counted(len(record.history.pending), 'trial')} that had not ended.")
    if record.settings.strategy.sampler_name not in NON_ADAPTIVE_SAMPLERS:
        notes.append(f"The recorded trials gather where {record.settings.strategy} looked, and are sparse elsewhere.")
    if not any(trial.best_epoch for trial in ended):
        raise InputError(f"{name} has too few trials to replay: none has ended with a score")
    values, seconds = np.full((len(ended), epochs), math.nan), np.zeros((len(ended), epochs))
    for row, trial in enumerate(ended):
        values[row, : trial.reached], seconds[row, : trial.reached] = trial.values, trial.seconds
    # A failed trial is replayed as one that diverges: its curve gets a NaN for the epoch that it failed in.
    lengths = np.minimum([trial.reached + (trial.state is State.FAILED) for trial in ended], epochs)
    points = record.history.points[[trial.number for trial in ended]]
    recorded = Recorded(name, record.settings, points, values, lengths, seconds if seconds.any() else None)
    recorded.notes += notes
    return recorded


def _from_table(file: Path) -> Recorded:
    spec, rows_file = read_yaml(file), file.with_suffix(".parquet")
    metric = spec.get("metric")
    if not rows_file.is_file():
        raise InputError(f"{file}: a table needs its curves beside it, in {rows_file.name}; or replay a study's folder")
    if not isinstance(metric, dict) or not isinstance(metric.get("name"), str):
        raise InputError(f"{file}: metric: expected its name and goal, as in {{name: loss, goal: minimize}}")
    try:
        given = {key: spec[key] for key in ("parameters", "trials", "epochs", "score") if key in spec}
        aim = {"metric": metric["name"], "goal": metric.get("goal")}
        settings, _ = make_settings({"strategy": "random", "budget": 1, "score": "best"} | aim | given)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    space, epochs = read_space(settings.parameters), settings.epochs
    rows = _read_rows(rows_file, [metric["name"], *(parameter.name for parameter in space.free)], epochs)

    codes, trials = pd.factorize(rows.trial, sort=True)
    at, shape = (codes, rows.epoch.to_numpy(int) - 1), (len(trials), epochs)
    values, seconds, present = np.full(shape, math.nan), np.zeros(shape), np.zeros(shape, bool)
    values[at], seconds[at], present[at] = rows[metric["name"]], rows.get("seconds", 0), True
    values[~np.isfinite(values)] = math.nan
    ends = np.minimum(np.append(np.isnan(values), np.ones((len(trials), 1)), axis=1).argmax(axis=1), epochs - 1)
    ended = present[np.arange(len(trials)), ends]  # it has every epoch, or its first NaN is a recorded divergence
    lengths = ends + ended
    if "state" in rows:
        ended[codes[rows.state.eq(State.FINISHED.value).fillna(False).to_numpy(bool)]] = True
    notes = _cut_short(str(file), int((~ended).sum()), len(trials))
    if np.isnan(values[ended, 0]).all():
        raise InputError(f"{rows_file}: no trial has a finite {metric['name']}")

    firsts = rows.drop_duplicates("trial").sort_values("trial")
    points = np.array([_positions(firsts[p.name], p.domain, rows_file) for p in space.free]).reshape(-1, len(trials)).T
    timed = seconds[ended] if seconds.any() else None
    recorded = Recorded(str(file), settings, points[ended], values[ended], lengths[ended], timed)
    recorded.notes += notes
    return recorded


def _read_rows(file: Path, names: list[str], epochs: int) -> pd.DataFrame:
    try:
        rows = pd.read_parquet(file)
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read as Parquet: {error}".partition("\n")[0]) from None
    for name in ("trial", "epoch", *names):
        if name not in rows:
            raise InputError(f"{file}: {unknown('column', name, map(str, rows))}")
    for name in ("epoch", names[0], "seconds"):
        if name in rows and not pd.api.types.is_numeric_dtype(rows[name]):
            raise InputError(f"{file}: the column {name} must hold numbers")
    if rows.empty or rows.trial.isna().any() or rows.duplicated(["trial", "epoch"]).any():
        raise InputError(f"{file}: expected exactly one row for each trial and epoch")
    if not rows.epoch.isin(range(1, epochs + 1)).all():
        raise InputError(f"{file}: epochs must be whole numbers from 1 to {epochs}")
    if "seconds" in rows and not rows.seconds.fillna(0).between(0, math.inf, inclusive="left").all():
        raise InputError(f"{file}: seconds must be finite, and at least 0")
    return rows.fillna({"seconds": 0})


def _positions(column: pd.Series, domain: Any, file: Path) -> Floats:
    """An empty cell is an inactive parameter."""
    codes, distinct = pd.factorize(column)
    positions = [domain.position(value) for value in distinct.tolist()]
    for value, position in zip(distinct.tolist(), positions, strict=True):
        if math.isnan(position):
            raise InputError(f"{file}: {column.name} has the value {value!r}, which is not among {domain}")
    return np.append(positions, math.nan)[codes]


def _cut_short(name: str, short: int, total: int) -> list[str]:
    """A note on the curves that were stopped early. Raises if they are too many."""
    if short > _MOST_CUT_SHORT * total:
        raise InputError(
            f"{name} cannot be replayed: {short:,} of its {total:,} curves were cut short, and nothing says how they "
            "would have gone on; record a study with the strategy random or grid"
        )
    return [f"Left out: {counted(short, 'curve')} cut short."] if short else []
