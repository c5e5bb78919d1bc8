"""The page and figures of a comparison of strategies."""

import math

import numpy as np
import pandas as pd

from hpsearch.analysis.wording import number
from hpsearch.comparison.speedup import LEVEL
from hpsearch.comparison.verdict import Comparison, times
from hpsearch.report import style
from hpsearch.report.style import Chart, ScoreAxis, Spec, axis, faint, line, named_axis, numbers, time_unit

_VERDICT_COLOURS = {"faster": style.TEAL, "slower": style.RED, "cannot tell": style.GREY, "baseline": style.INK}


def comparison_charts(comparison: Comparison) -> dict[str, Chart]:
    charts = {"progress": _bands(comparison, "epochs"), "speedup": _speedups(comparison, "")}
    if comparison.clock:
        charts |= {"progress_in_time": _bands(comparison, "seconds"), "speedup_in_time": _speedups(comparison, "time_")}
    return charts


def verdict_table(comparison: Comparison) -> pd.DataFrame:
    """The verdict in words, for the page and the terminal alike."""
    table, unit = comparison.verdict, "epochs" if comparison.settings.epochs > 1 else "trials"
    columns = {
        "strategy": table.strategy,
        "best": table.best.map(number),
        "hit target": table.reached.map("{:.0%}".format),
        f"{unit} to it": table.epochs_to_target.map(number),
    }
    if comparison.clock:
        columns["seconds to it" if comparison.clock == "seconds" else "time to it"] = table.seconds_to_target.map(
            lambda seconds: number(seconds, 3)
        )
    for prefix, title in [("", "speed-up"), ("time_", "in time")][: len(comparison.costs)]:
        rows = table[[prefix + name for name in ("speedup", "low", "high", "verdict")]].itertuples(index=False)
        columns[title] = [_speedup_cell(*row) for row in rows]
    return pd.DataFrame(columns)


def table_caption(comparison: Comparison) -> str:
    target = f"{comparison.settings.metric or 'value'} {number(comparison.target)}"
    return (
        f"Scores and costs are medians over the seeds, and the target is {target}. "
        f"Speed-ups are over {comparison.baseline}, each with its own {LEVEL:.0%} interval."
    )


def _speedup_cell(ratio: float, low: float, high: float, verdict: str) -> str:
    interval = f" ({times(low)[:-1]}–{times(high)[:-1]})" if math.isfinite(low) else ""
    return verdict if verdict == "baseline" else f"{times(ratio)}{interval} {verdict}"


def _bands(comparison: Comparison, cost: str) -> Chart:
    table = comparison.bands(cost)
    unit, size = "epochs trained" if comparison.settings.epochs > 1 else "trials", 1
    if cost == "seconds":
        unit, size = time_unit(table.seconds.max()) if comparison.clock == "seconds" else (comparison.clock or "", 1)
    scale = ScoreAxis(table.better, comparison.sign, comparison.settings.metric or "value")
    settled = table["median"][table[cost] >= table.groupby("strategy")[cost].transform("max") / 8]
    scale.cut_at(comparison.sign * (comparison.sign * settled).max())

    bands, medians, colours = [], [], iter(style.SERIES * len(table))
    for strategy, rows in table.groupby("strategy", sort=False):
        colour, full = style.INK if strategy == comparison.baseline else next(colours), rows.dropna()
        x, y = np.append(full[cost], full[cost][::-1]) / size, np.append(full.better, full.worse[::-1])
        fill: Spec = {"fill": "toself", "fillcolor": faint(colour, 0.1), "showlegend": False, "hoverinfo": "skip"}
        bands.append(line(x, y, strategy, colour, 0, legendgroup=strategy, **fill))
        medians.append(line(rows[cost] / size, rows["median"], strategy, colour, 2.2, legendgroup=strategy))
    target = line([0, table[cost].max() / size], [comparison.target] * 2, "target", style.MUTED, 1, dash="dot")
    title = f"Best so far, against {'time' if cost == 'seconds' else 'training'}"
    caption = "Each line is the median search, and its band holds the middle half of them."
    legend: Spec = {"legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"}}
    return Chart(title, [*bands, target, *medians], axis(unit), scale.axis(fixed=True), caption, 400, layout=legend)


def _speedups(comparison: Comparison, prefix: str) -> Chart:
    table = comparison.verdict
    ratio, low, high, verdict = (table[prefix + name] for name in ("speedup", "low", "high", "verdict"))
    dots = {
        "type": "scatter",
        "mode": "markers",
        "x": numbers(ratio),
        "y": list(range(len(table))),
        "marker": {"size": 11, "color": [_VERDICT_COLOURS[each] for each in verdict]},
        "error_x": {
            "array": numbers(high - ratio),
            "arrayminus": numbers(ratio - low),
            "color": style.MUTED,
            "thickness": 1,
        },
        "hovertemplate": "%{x:.2f}×<extra></extra>",
    }
    equal = line([1, 1], [-0.5, len(table) - 0.5], "equal", style.MUTED, 1, dash="dot", hoverinfo="skip")
    ends = np.array([np.nanmin([*low, *ratio, 0.5]), np.nanmax([*high, *ratio, 2])])
    x = axis(
        f"times faster than {comparison.baseline}", ends, range=(np.log10(ends) + np.array([-0.05, 0.05])).tolist()
    )
    y = named_axis(table.strategy, range=[len(table) - 0.5, -0.5])
    title, caption = f"Speed-up in {'time' if prefix else 'training'}", "Grey: cannot tell, as the interval includes 1."
    return Chart(title, [equal, dots], x, y, caption, 400, layout={"showlegend": False})
