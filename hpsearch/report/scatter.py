"""Trials as scatter markers, one style for each state."""

from typing import Any

import numpy as np

from hpsearch.analysis.analysis import Analysis
from hpsearch.report.style import AMBER, STATES, ScoreAxis, Spec, numbers

_MOST_MARKS = 900


def score_axis(study: Analysis) -> ScoreAxis:
    return ScoreAxis(study.trials.value, study.history.sign, study.metric)


def drawn(study: Analysis, most: int = _MOST_MARKS) -> np.ndarray:
    """The numbers of the trials to draw: all with a score or, if those are too many, the best and a random sample."""
    ranked = np.array([trial.number for trial in study.ranking], int)
    best, rest = ranked[: most // 10], np.random.default_rng(0).permutation(ranked[most // 10 :])
    return np.sort(np.concatenate([best, rest])[:most])


def sampling_note(study: Analysis, most: int = _MOST_MARKS) -> str:
    if len(study.ranking) <= most:
        return ""
    return f" Of {len(study.ranking):,} trials, the best {most // 10} and {most - most // 10} at random are drawn."


def marks(study: Analysis, x: Any, size: int = 7, by_standing: bool = False) -> list[Spec]:
    """Score, or standing, against `x`, which has an entry for every trial."""
    x, scale, traces = np.asarray(x, float), score_axis(study), []
    values, states, shown = study.trials.value.to_numpy(), study.trials.state.to_numpy(), drawn(study)
    opacity = 0.75 if len(shown) < 200 else 0.4
    groups = [(shown[states[shown] == state], *look, size) for state, look in STATES.items()]
    if study.winner:
        groups.append((np.array([study.winner.number]), "winner", AMBER, "star", size + 7))
    for rows, name, colour, symbol, width in groups:
        if not len(rows := rows[np.isfinite(x[rows])]):
            continue
        arrow = ("triangle-up" if scale.sign == 1 else "triangle-down") + ("-open" if "open" in symbol else "")
        beyond = scale.beyond(values[rows]) & (not by_standing)
        symbols = np.where(beyond, arrow, symbol).tolist() if beyond.any() else symbol
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": name,
                "x": numbers(x[rows]),
                "y": numbers(study.standing.standing[rows]) if by_standing else scale.clipped(values[rows]),
                "customdata": list(zip(rows.tolist(), numbers(values[rows]), strict=True)),
                "hovertemplate": "trial %{customdata[0]}: %{customdata[1]:.5~g}",
                "marker": {
                    "color": colour,
                    "symbol": symbols,
                    "size": width,
                    "opacity": 1 if width > size else opacity,
                },
            }
        )
    return traces
