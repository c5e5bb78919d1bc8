"""Figures of how a search went: its progress, its curves and its cost."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hpsearch.analysis.analysis import Analysis
from hpsearch.history import Trial
from hpsearch.report.scatter import drawn, marks, sampling_note, score_axis
from hpsearch.report.style import (
    AMBER,
    SERIES,
    STATES,
    TEAL,
    VIOLET,
    Chart,
    ScoreAxis,
    Spec,
    axis,
    faint,
    line,
    log_if_wide,
    named_axis,
    numbers,
    time_unit,
)

_MOST_CURVES, _MOST_POINTS, _MOST_BARS = 150, 120, 1500


def progress(studies: Sequence[Analysis], against: str) -> Chart:
    """`against` is epochs or seconds. The studies share a metric."""
    first = studies[0]
    unit, size = "epochs trained" if any(study.history.epochs > 1 for study in studies) else "trials", 1
    if against == "seconds":
        unit, size = time_unit(max(study.history.elapsed for study in studies))
    scale = ScoreAxis(np.concatenate([study.progress.best for study in studies]), first.history.sign, first.metric)
    # The first steep climb would flatten all that follows.
    early = [study.progress.best[study.progress.epochs <= study.history.spent / 10].tail(1) for study in studies]
    scale.cut_at(scale.sign * (scale.sign * pd.concat(early)).max())
    traces = [
        line(study.progress[against] / size, study.progress.best, study.name, SERIES[place % len(SERIES)], 2.5, "hv")
        for place, study in enumerate(studies)
    ]
    title = f"Best so far, against {'time' if against == 'seconds' else 'training'}"
    ends = np.array([study.progress[against].iloc[-1] / size for study in studies])
    x = axis(unit, rangemode="tozero")
    if 0 < ends.min() < ends.max() / 10:  # a short search would shrink to a sliver
        x = axis(unit, span := [ends.min() / 20, ends.max()], range=numbers(np.log10(span)))
    return Chart(title, traces, x, scale.axis(fixed=True))


def scores(study: Analysis) -> Chart:
    caption = f"Each trial's {study.history.score} epoch. Hollow marks trained for less than the full length."
    if math.isfinite(score_axis(study).limit):
        caption += " Triangles lie off the scale."
    x = axis("trial", **_whole_ticks(len(study.trials)))
    data = marks(study, study.trials.trial)
    return Chart("Score by trial", data, x, score_axis(study).axis(), caption + sampling_note(study))


def learning_curves(study: Analysis) -> Chart:
    trials = [study.history.trials[number] for number in drawn(study, _MOST_CURVES)]
    traces = []
    for state, (name, colour, _) in STATES.items():
        if same := [trial for trial in trials if trial.state == state]:
            traces.append(_curves(same, name, faint(colour, 0.7 if len(same) < 20 else 0.4), 1.2))
    if study.winner:
        traces.append(_curves([study.winner], "winner", AMBER, 3))
    values = np.concatenate([trial.values for trial in trials])
    scale = ScoreAxis([*values, *(trial.value for trial in trials)], study.history.sign, study.metric)
    caption = "A line ends where its trial did." + sampling_note(study, _MOST_CURVES)
    x = axis("epoch", **_whole_ticks(study.history.epochs))
    return Chart("Learning curves", traces, x, scale.axis(fixed=True), caption, height=360)


def _curves(trials: list[Trial], name: str, colour: str, width: float) -> Spec:
    """All as one trace, with gaps between them. A curve of one epoch is a dot."""
    x, y, owners, sizes = [], [], [], []
    for trial in trials:
        epochs = np.unique(np.linspace(1, trial.reached, min(trial.reached, _MOST_POINTS)).round().astype(int))
        x += [*epochs, math.nan]
        y += [*np.take(trial.values, epochs - 1), math.nan]
        owners += [trial.number] * (len(epochs) + 1)
        sizes += [4 if len(epochs) == 1 else 0] * (len(epochs) + 1)
    trace = line(x, y, name, colour, width, customdata=owners, hovertemplate="trial %{customdata}: %{y:.5~g}")
    dots = {"mode": "lines+markers", "marker": {"size": sizes, "color": colour, "line": {"width": 0}}}
    return trace | dots if any(sizes) else trace


def focus_curves(study: Analysis) -> dict[str, Chart]:
    """Of the trial in focus, by default the winner: training against validation metrics, and the learning rate."""
    curve, charts = study.curve, {}
    x = axis("epoch", **_whole_ticks(len(curve)))
    names = {name: name.partition("_")[2] for name in curve if name.startswith(("val_", "valid_", "validation_"))}
    for validation, stem in list(names.items())[:4]:
        if training := next((name for name in (stem, f"train_{stem}", f"training_{stem}") if name in curve), None):
            traces = [
                line(curve.epoch, curve[training], "training", TEAL),
                line(curve.epoch, curve[validation], "validation", AMBER),
            ]
            y = axis(stem, log_if_wide(curve[[training, validation]]))
            charts[f"trial_{stem}"] = Chart(f"Trial {curve.trial[0]}: {stem}", traces, x, y, height=250)
    if rate := next((name for name in ("learning_rate", "lr") if name in curve), None):
        traces, y = [line(curve.epoch, curve[rate], rate, VIOLET)], axis("learning rate", log_if_wide(curve[rate]))
        charts["trial_learning_rate"] = Chart(f"Trial {curve.trial[0]}: learning rate", traces, x, y, height=250)
    return charts


def cost(study: Analysis, column: str) -> Chart | None:
    """Score against cost, with the Pareto front. `column` is seconds or weights."""
    costs = study.costs[study.costs.value.notna()]
    if costs[column].nunique() < 2:
        return None
    finished = costs[(costs.state == "finished") & costs[column].notna()].sort_values(column)
    losses = finished.value * study.history.sign
    front = finished[losses < losses.cummin().shift(fill_value=math.inf)]
    scale, traces = score_axis(study), marks(study, study.costs[column])
    if len(front) > 1:
        steps = line(front[column], scale.clipped(front.value), "best for its cost", faint(TEAL, 0.5), 1.5, "hv")
        traces.insert(0, steps | {"hoverinfo": "skip", "showlegend": False})
    what, title = ("training time", "seconds of training") if column == "seconds" else ("model size", "weights")
    caption = "The line joins the finished trials that no cheaper one beats." if len(front) > 1 else ""
    x = axis(title, log_if_wide(costs[column]), exponentformat="e" if column == "seconds" else "SI", minexponent=3)
    return Chart(f"Score against {what}", traces, x, scale.axis(), caption)


def timeline(study: Analysis) -> Chart | None:
    jobs, elapsed = study.jobs, study.history.elapsed
    if jobs.empty or elapsed <= 0:
        return None
    jobs = jobs.assign(lane=jobs.worker.rank(method="dense") - 1, state=jobs.trial.map(study.trials.state))
    hosts = jobs.groupby("worker").host.last()
    lanes = [f"{worker} on {host}" if hosts.nunique() > 1 else str(worker) for worker, host in hosts.items()]
    busy = (jobs.ended - jobs.started).sum() / (elapsed * len(lanes))
    caption = f"Workers had a job for {busy:.0%} of the time. Colour shows how the trial ended."
    unit, size = time_unit(elapsed)
    if len(jobs) > _MOST_BARS:
        caption = f"Workers had a job for {busy:.0%} of the time. The {len(jobs):,} jobs are merged into stretches."
        traces = [_bars(_busy_periods(jobs, elapsed / 300), size, "busy", TEAL)]
    else:
        by_state = ((jobs[jobs.state == state], name, colour) for state, (name, colour, _) in STATES.items())
        traces = [_bars(same, size, name, colour) for same, name, colour in by_state if len(same)]
    y = named_axis(lanes, "worker", autorange="reversed") if len(lanes) <= 24 else axis("worker", autorange="reversed")
    height = min(640, 130 + 26 * len(lanes))
    return Chart(
        "Workers", traces, axis(unit, range=[0, elapsed / size]), y, caption, height, layout={"barmode": "overlay"}
    )


def _busy_periods(jobs: pd.DataFrame, gap: float) -> pd.DataFrame:
    """Merge each worker's jobs that are at most `gap` seconds apart."""
    jobs = jobs.sort_values(["lane", "started"])
    begins = (jobs.lane != jobs.lane.shift()) | (jobs.started > jobs.ended.shift() + gap)
    return jobs.groupby(begins.cumsum()).agg({"lane": "first", "started": "min", "ended": "max"})


def _bars(jobs: pd.DataFrame, unit: int, name: str, colour: str) -> Spec:
    bars = {
        "type": "bar",
        "orientation": "h",
        "name": name,
        "y": numbers(jobs.lane),
        "base": numbers(jobs.started / unit),
        "x": numbers((jobs.ended - jobs.started) / unit),
        "width": 0.7,
        "marker": {"color": colour, "line": {"color": "white", "width": 0.5 if len(jobs) < 200 else 0}},
    }
    if "trial" not in jobs:
        return bars
    hover = "trial %{customdata[0]}, epochs %{customdata[1]} to %{customdata[2]}"
    return bars | {"customdata": jobs[["trial", "first_epoch", "last_epoch"]].values.tolist(), "hovertemplate": hover}


def _whole_ticks(count: int) -> Spec:
    return {"dtick": 1} if count <= 8 else {}
