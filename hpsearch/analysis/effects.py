"""How the score varies with each parameter, the trials nearest to a given one, and wider ranges to suggest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.analysis.frames import spell
from hpsearch.analysis.ranking import known_until, score_after
from hpsearch.analysis.wording import number, setting
from hpsearch.history import Trial
from hpsearch.space.domains import Choice, Domain, Floats
from hpsearch.space.space import Space
from hpsearch.space.values import Config, dumps
from hpsearch.strategies.samplers import grid

_MOST_VALUES = 8
_NEIGHBOURS, _NEAREST = 24, 6


@dataclass(frozen=True)
class Groups:
    """Trials grouped by one parameter: by value, or in bins of its range if it took many values."""

    codes: np.ndarray  # [trial]: its group, or -1 where the parameter is inactive
    labels: list[str]
    centres: list[float]  # positions in the domain
    exact: bool  # whether the groups are single values, and not bins


def group(domain: Domain, positions: Floats, values: Sequence[Any], bins: int) -> Groups:
    """Labels come from the trials' `values`, since a hand-picked one may lie outside the domain."""
    value_at = dict(zip(positions.tolist(), values, strict=True))
    active, codes = ~np.isnan(positions), np.full(len(positions), -1)
    taken, index, counts = np.unique(positions[active], return_inverse=True, return_counts=True)
    if len(taken) <= (_MOST_VALUES if domain.size < np.inf or counts.sum() > len(taken) * 1.5 else 1):
        codes[active] = index
        return Groups(codes, [setting(value_at[position]) for position in taken], taken.tolist(), True)
    if not domain.ordered:
        common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_VALUES])
        codes[active] = np.where(np.isin(index, common), np.searchsorted(common, index), len(common))
        labels = [setting(value_at[position]) for position in taken[common]]
        return Groups(codes, [*labels, "(others)"], [*taken[common], np.nan], True)
    bounds = np.linspace(taken[0], taken[-1], bins + 1)
    _, codes[active] = np.unique(np.digitize(positions[active], bounds[1:-1]), return_inverse=True)
    members = [positions[codes == code] for code in range(codes.max() + 1)]
    labels = [_bin_label(value_at[inside.min()], value_at[inside.max()]) for inside in members]
    return Groups(codes, labels, [float(inside.mean()) for inside in members], False)


def _bin_label(low: float, high: float) -> str:
    if low == high:
        return setting(low)
    digits = 9 if isinstance(low, int) else next((n for n in (2, 3, 4) if number(low, n) != number(high, n)), 6)
    return f"{number(low, digits)} to {number(high, digits)}"


def summarise(trials: pd.DataFrame, by: list[np.ndarray], sign: int) -> pd.DataFrame:
    """A row for each group. Scores are of finished trials only; standing is of all that reported an epoch."""
    table = trials.assign(value=trials.value.where(trials.state == "finished"))
    summary = table.groupby(by).agg(
        trials=("standing", "count"),
        standing=("standing", "mean"),
        finished=("value", "count"),
        median=("value", "median"),
        best=("value", "min" if sign == 1 else "max"),
    )
    return summary[summary.index.to_frame().min(axis=1) >= 0]


def neighbours(trials: Sequence[Trial], centre: Trial, points: Floats, epochs: int) -> pd.DataFrame:
    """The trials that differ from `centre` in one parameter or, if none does, the nearest ones.

    `reference` is the centre's score, and `value` the neighbour's, at the last epoch known for both.
    """
    others = [trial for trial in trials if trial is not centre and not (trial.pending and not trial.values)]
    numbers = [trial.number for trial in others]
    gaps = np.nan_to_num(np.abs(points[numbers] - points[centre.number]))
    single = [trial for trial, changed in zip(others, (gaps > 0).sum(axis=1), strict=True) if changed == 1]
    single.sort(key=lambda trial: int(np.nanargmax(np.abs(points[trial.number] - points[centre.number]))))
    chosen = single[:_NEIGHBOURS] or [others[row] for row in np.argsort(gaps.sum(axis=1), kind="stable")[:_NEAREST]]
    rows = []
    for trial in chosen:
        changes = _changes(centre.config, trial.config)
        epoch = min(known_until(trial, epochs), known_until(centre, epochs))
        scores = score_after(trial, epoch), score_after(centre, epoch)
        rows.append((trial.number, trial.state.value, bool(single), changes, epoch, *scores))
    columns = ["trial", "state", "one_change", "change", "epoch", "value", "reference"]
    frame = pd.DataFrame(rows, columns=columns).astype({"value": float, "reference": float})
    return frame.assign(difference=frame.value - frame.reference)


def _changes(old: Config, new: Config) -> str:
    changed = [name for name in new if name not in old or dumps(old[name]) != dumps(new[name])]
    return ", ".join(f"{name} = {setting(new[name])}" for name in changed) or "the same settings"


def covers_space(space: Space, distinct: int) -> bool:
    """Whether so many different configurations are all that the space has."""
    is_grid = all(grid.axis(parameter.domain).size == parameter.domain.size for parameter in space.free)
    return is_grid and distinct >= grid.size(space)


def wider(domain: Domain, upward: bool) -> dict[str, Any] | None:
    """A spec that extends the domain upward or downward.

    None at a bound that looks natural: 0, an upper bound of 1 for reals, or a lower bound of 1 for integers.
    """
    low, high = domain.value(0), domain.value(1)
    end, way = (high, 1) if upward else (low, -1)
    integer = isinstance(low, int) and isinstance(high, int)
    if end == 0 or (end == 1 and upward != integer):
        return None
    if isinstance(domain, Choice):
        inner = domain.values[-2 if upward else 1]
        doubling = low > 0 and (max(end, inner) / min(end, inner) > 1.9 or (not upward and 2 * end <= inner))
        beyond = end * end / inner if doubling else 2 * end - inner
    elif domain.log:
        beyond = end * min(10, max(2, (high / low) ** 0.5)) ** way
    else:
        beyond = end + way * (high - low) / 2
    if beyond * end <= 0:
        beyond = end / 2
    elif not integer and upward and 0.1 < end < 1 <= beyond:  # probably must stay below 1, as dropout and momentum do
        beyond = (end + 1) / 2
    if isinstance(domain, Choice) or domain.step is None:
        beyond = round(beyond) if integer else _rounded(beyond, end)
    else:
        steps = int((beyond - end) / domain.step + way * 1e-9)
        beyond = round(end + steps * domain.step, 12)
    if beyond == end or beyond == 0:
        return None
    if isinstance(domain, Choice):
        return {"values": sorted([*domain.values, beyond])}
    spec = {"min": min(low, beyond), "max": max(high, beyond)} | ({"log": True} if domain.log else {})
    return spec | ({"step": domain.step} if domain.step and not (integer and domain.step == 1) else {})


def _rounded(value: float, end: float) -> float:
    """To the fewest significant digits, at least two, that change its distance from `end` by a tenth at most."""
    candidates = (float(f"{value:.{digits}g}") for digits in range(2, 18))
    return next(short for short in candidates if abs(short - value) <= abs(value - end) / 10)


def as_yaml(spec: dict[str, Any]) -> str:
    if "values" in spec:
        return spell(spec["values"])
    return "{" + ", ".join(f"{key}: {spell(value)}" for key, value in spec.items()) + "}"
