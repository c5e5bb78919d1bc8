"""Chooses the figures for a study, for several side by side, or for a comparison."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from hpsearch.analysis import together
from hpsearch.analysis.analysis import Analysis, Source, analyse
from hpsearch.comparison.verdict import Comparison
from hpsearch.report import classes, influence, timeline
from hpsearch.report.comparison import comparison_charts
from hpsearch.report.style import SERIES, Chart, ScoreAxis, named_axis, text

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def figures(*studies: Source | Comparison, trial: int | None = None) -> dict[str, "Figure"]:
    """Every figure in the report on a study, on several, or on a comparison, by name."""
    match studies:
        case [Comparison() as comparison]:
            charts = comparison_charts(comparison)
        case _:
            analyses = analyse(cast(Sequence[Source], studies), trial)
            charts = study_charts(analyses[0]) if len(analyses) == 1 else shared_charts(analyses)
    return {name: chart.figure() for name, chart in charts.items()}


def study_charts(study: Analysis) -> dict[str, Chart]:
    charts: dict[str, Chart | None] = {}
    if study.winner:
        charts["progress"] = timeline.progress([study], "epochs")
        charts["progress_in_time"] = timeline.progress([study], "seconds") if study.history.elapsed else None
        charts["scores"] = timeline.scores(study)
        if study.history.epochs > 1:
            charts |= {"curves": timeline.learning_curves(study), **timeline.focus_curves(study)}
        charts |= {"importance": influence.importance(study), "pair": influence.pair(study)}
        for name in study.varied[: influence.MOST_PARAMETERS]:
            charts[f"effect_{name}"] = influence.effect(study, name)
        charts["parallel"] = influence.parallel(study)
        charts |= {"time": timeline.cost(study, "seconds"), "size": timeline.cost(study, "weights")}
    charts["timeline"] = timeline.timeline(study)
    charts["confusion"] = classes.confusion(study.predictions) if study.predictions else None
    return {name: chart for name, chart in charts.items() if chart}


def shared_charts(studies: Sequence[Analysis]) -> dict[str, Chart]:
    charts = {}
    for place, rivals in enumerate(together.comparable_groups(studies), 1):
        suffix = "" if place == 1 else f"_{place}"
        for name, against in (("progress", "epochs"), ("progress_in_time", "seconds")):
            charts[name + suffix] = replace(timeline.progress(rivals, against), layout={"showlegend": True})
        charts[f"scores{suffix}"] = _box_plot(rivals)
    return charts


def _box_plot(rivals: Sequence[Analysis]) -> Chart:
    finished = [study.trials.value[study.trials.state == "finished"] for study in rivals]
    scale = ScoreAxis([value for values in finished for value in values], rivals[0].history.sign, rivals[0].metric)
    boxes = [
        {
            "type": "box",
            "x": scale.clipped(values),
            "y0": place,
            "name": text(study.name),
            "boxpoints": "all" if len(values) <= 200 else False,
            "pointpos": 0,
            "marker": {"color": SERIES[place % len(SERIES)], "size": 5},
            "line": {"width": 1.2},
        }
        for place, (study, values) in enumerate(zip(rivals, finished, strict=True))
    ]
    y = named_axis([study.name for study in rivals], range=[len(rivals) - 0.5, -0.5])
    caption = "Trials that were stopped early are left out."
    height, layout = 110 + 50 * len(rivals), {"showlegend": False}
    return Chart("Scores of finished trials", boxes, scale.axis(), y, caption, height, layout=layout)
