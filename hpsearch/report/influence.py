"""Figures of how the parameters affect the score."""

import math

import numpy as np
import pandas as pd

from hpsearch.analysis.analysis import Analysis
from hpsearch.analysis.wording import number, setting
from hpsearch.report.scatter import drawn, marks, sampling_note, score_axis
from hpsearch.report.style import (
    AMBER,
    GREY,
    INK,
    MUTED,
    SHADES,
    TEAL,
    Chart,
    Spec,
    axis,
    faint,
    line,
    log_ticks,
    named_axis,
    numbers,
    text,
)
from hpsearch.space.domains import Domain, Range
from hpsearch.util.text import counted

MOST_PARAMETERS = 24
_MOST_LINES, _MOST_AXES, _MOST_TICKS = 200, 10, 10
_INACTIVE = -0.12  # in parallel coordinates, the height at which an inactive parameter is drawn


def importance(study: Analysis) -> Chart | None:
    table = study.importance.head(MOST_PARAMETERS)
    if table.empty or study.fit is None:
        return None
    errors = {"array": numbers(table.high - table.share), "arrayminus": numbers(table.share - table.low)}
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": numbers(table.share),
        "marker": {"color": TEAL},
        "error_x": errors | {"color": INK, "thickness": 1, "width": 3},
        "hovertemplate": "%{x:.1%}<extra></extra>",
    }
    caption = (
        "Share of the variation in standing, with 90% intervals. "
        f"Together they predict {study.fit.explained:.0%} of it for trials left out of the fit."
    )
    x, y = axis("", tickformat=".0%", rangemode="tozero"), named_axis(table.parameter, autorange="reversed")
    return Chart("Importance", [bars], x, y | {"ticklabelstandoff": 6}, caption, max(300, 70 + 24 * len(table)))


def pair(study: Analysis) -> Chart | None:
    if study.pair.empty:
        return None
    first, second = study.pair_names
    columns, rows = study.groups(first, 4).labels, study.groups(second, 4).labels
    shares, notes = np.full((len(rows), len(columns)), math.nan), [[""] * len(columns) for _ in rows]
    for cell in study.pair.itertuples():
        row, column = rows.index(cell.second), columns.index(cell.first)
        shares[row, column] = cell.standing
        notes[row][column] = f"{counted(cell.trials, 'trial')}; best finished: {number(cell.best)}"
    cells = heatmap(shares, notes) | {"texttemplate": "%{z:.0%}"}
    why = (
        "The pair that interacts most"
        if len(study.interactions)
        else "No pair clearly interacts; these two mattered most"
    )
    x, y = named_axis(columns, first, tickangle=0), named_axis(rows, second)
    x["ticktext"] = [label.replace(" to ", " to<br>") for label in x["ticktext"]]
    longest = max(len(part) for label in x["ticktext"] for part in label.split("<br>"))
    caption, width = f"{why}. Mean standing of the trials in each cell.", 190 + len(columns) * (7 * longest + 8)
    return Chart("Strongest pair", [cells], x, y, caption, max(300, 90 + 26 * len(rows)), width)


def heatmap(shares: np.ndarray, notes: list[list[str]]) -> Spec:
    look = {"colorscale": SHADES, "zmin": 0, "zmax": 1, "showscale": False, "xgap": 2, "ygap": 2}
    hover = {"hovertext": notes, "hoverinfo": "text", "hoverongaps": False, "textfont": {"color": INK}}
    return {"type": "heatmap", "z": [numbers(row) for row in shares]} | look | hover


def effect(study: Analysis, name: str) -> Chart:
    domain, positions = study.parameters[name].domain, study.positions(name)
    by_standing = study.stops_early  # scores after unequal training do not belong on one scale
    table = study.effects[study.effects.parameter == name]
    table = table[table["trials" if by_standing else "finished"] >= 2]
    groups, scale = study.groups(name), score_axis(study)
    if isinstance(domain, Range) and not groups.exact:
        values = [trial.config.get(name) for trial in study.history.trials]
        x = np.where(np.isnan(positions), math.nan, pd.to_numeric(pd.Series(values, dtype=object), errors="coerce"))
        centres, x_axis = [domain.value(position) for position in table.position], axis("", x if domain.log else None)
    else:
        jitter = np.random.default_rng(0).uniform(-0.18, 0.18, len(positions))
        x = np.where(groups.codes < 0, math.nan, groups.codes + jitter)
        centres = [groups.labels.index(label) for label in table["values"]]
        x_axis = named_axis(groups.labels, length=14, range=[-0.5, len(groups.labels) - 0.5])
    typical = table.standing if by_standing else scale.clipped(table["median"])
    medians = line(centres, typical, "typical", INK, 1.5, hoverinfo="skip")
    if not domain.ordered or len(centres) == 1:
        medians |= {"mode": "markers", "marker": {"symbol": "line-ew", "size": 26, "line": {"color": INK, "width": 2}}}
    *others, winner = marks(study, x, 6, by_standing) or [medians]
    y_axis = axis("standing", tickformat=".0%", range=[-0.05, 1.08]) if by_standing else scale.axis()
    layout = {"showlegend": False, "margin": {"l": 10, "r": 10, "t": 6, "b": 10}}
    return Chart(name, [*others, medians, winner], x_axis, y_axis, height=210, layout=layout)


def parallel(study: Analysis) -> Chart | None:
    """Parallel coordinates, as plain lines: Plotly's `parcoords` needs WebGL, and cannot show an inactive parameter."""
    names, shown = study.varied[:_MOST_AXES], drawn(study, _MOST_LINES)
    if len(names) < 2 or study.winner is None:
        return None
    scale = score_axis(study)
    scores = (np.log if scale.log else np.asarray)(np.array(scale.clipped(study.trials.value), float))
    low, high = np.nanmin(scores), np.nanmax(scores)
    heights = np.column_stack([*(study.positions(name) for name in names), (scores - low) / (high - low or 1)])
    score_ticks = [(at, (math.exp if scale.log else float)(low + at * (high - low))) for at in (0, 0.5, 1)]
    ticks = [*(_ticks(study.parameters[name].domain) for name in names), [(at, number(v)) for at, v in score_ticks]]
    for column in np.flatnonzero(np.isnan(heights[shown]).any(axis=0)):
        ticks[column].append((_INACTIVE, "inactive"))
    heights = np.nan_to_num(heights, nan=_INACTIVE)

    finished = study.trials.state.to_numpy()[shown] == "finished"
    best = np.isin(shown, study.best_ten.trial) & finished
    layers = [
        (shown[~finished], "not finished", faint(GREY, 0.35), 1),
        (shown[finished & ~best], "finished", faint(TEAL, 0.18), 1),
        (shown[best], "best finished", faint(TEAL, 0.9), 1.6),
        (np.array([study.winner.number]), "winner", AMBER, 3),
    ]
    traces = [_polylines(heights, *layer) for layer in layers if len(layer[0])]
    tick_look = {"showarrow": False, "xanchor": "left", "xshift": 2, "bgcolor": "rgba(255,255,255,0.8)"}
    labels = [
        {"x": column, "y": at, "text": text(label, 12), "font": {"size": 11, "color": INK}} | tick_look
        for column, marked in enumerate(ticks)
        for at, label in marked
    ]
    x = named_axis([*names, study.metric], length=16, range=[-0.3, len(names) + 0.6], tickangle=0)
    x |= {"showgrid": True, "gridcolor": MUTED}
    caption = "Each line is a trial, from its settings to its score." + sampling_note(study, _MOST_LINES)
    width, layout = 110 * (len(names) + 1), {"annotations": labels}
    return Chart("Parallel coordinates", traces, x, {"visible": False}, caption, 380, width, layout)


def _polylines(heights: np.ndarray, rows: np.ndarray, name: str, colour: str, width: float) -> Spec:
    y = np.column_stack([heights[rows], np.full(len(rows), math.nan)])
    x, owners = np.tile(np.arange(y.shape[1]), len(rows)), np.repeat(rows, y.shape[1]).tolist()
    return line(x, y.ravel().round(4), name, colour, width, customdata=owners, hovertemplate="trial %{customdata}")


def _ticks(domain: Domain) -> list[tuple[float, str]]:
    if domain.size <= _MOST_TICKS or not isinstance(domain, Range):
        values = [domain.nth(index) for index in range(0, int(domain.size), math.ceil(domain.size / _MOST_TICKS))]
    else:
        values = log_ticks(domain.low, domain.high) if domain.log else [domain.value(at) for at in (0, 0.5, 1)]
    return [(domain.position(value), setting(value)) for value in values]
