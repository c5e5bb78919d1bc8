"""Puts findings, figures and tables together as one HTML page."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from hpsearch.analysis import frames, together, wording
from hpsearch.analysis.analysis import Analysis, Source, analyse
from hpsearch.analysis.findings import findings
from hpsearch.analysis.score_wording import headline_score
from hpsearch.comparison.verdict import Comparison
from hpsearch.errors import InputError
from hpsearch.report.charts import shared_charts, study_charts
from hpsearch.report.classes import gallery
from hpsearch.report.comparison import comparison_charts, table_caption, verdict_table
from hpsearch.report.scatter import sampling_note
from hpsearch.report.style import STATES, Chart, numbers
from hpsearch.space.values import is_number
from hpsearch.study.outputs import PAGE_SUFFIXES, Provenance, check_output, write_output
from hpsearch.util.text import counted, span

_MOST_CELLS = 400_000  # of the table of trials; this keeps a page under 15 MB


def write_report(
    studies: Source | Sequence[Source] | Comparison, path: str | Path, trial: int | None = None, *, force: bool = False
) -> None:
    """One study's report, several studies side by side, or a comparison. The file needs nothing else to open.

    Unless `force`, it replaces only an earlier report that has not been edited.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in PAGE_SUFFIXES:
        raise InputError(f"cannot write a report to {path}: its name must end in .html")
    check_output(path, force)
    if isinstance(studies, Comparison):
        page = comparison_page(studies)
    else:
        page = report_page(analyse([studies] if isinstance(studies, Source) else studies, trial))
    write_page(page, path, force)


def write_page(page: str, path: Path, force: bool, provenance: Provenance | None = None) -> None:
    write_output(path, page.encode(errors="replace"), force, provenance)


def comparison_page(comparison: Comparison) -> str:
    table, caption = verdict_table(comparison), table_caption(comparison)
    return render("comparison.html", comparison_charts(comparison), comparison=comparison, table=table, caption=caption)


def report_page(studies: Sequence[Analysis], served: str | None = None) -> str:
    """`served` is the studies' ETag, for a served page that reloads when it changes; None for a file."""
    if len(studies) > 1:
        return render(
            "together.html",
            shared_charts(studies),
            served,
            studies=studies,
            findings=together.findings(studies),
            each_findings=[findings(study) for study in studies],
            summaries=together.summaries(studies),
            winners=together.winners(studies),
        )
    [study] = studies
    return render(
        "study.html",
        study_charts(study),
        served,
        study=study,
        findings=findings(study),
        table=_trials_table(study),
        gallery=gallery(study.predictions) if study.predictions else [],
        sampling_note=sampling_note(study),
    )


def render(template: str, charts: dict[str, Chart], served: str | None = None, **context: Any) -> str:
    specs = {name: chart.spec for name, chart in charts.items()}
    script = plotly_script() if charts and served is None else ""
    return (
        _environment().get_template(template).render(context, charts=charts, specs=specs, served=served, plotly=script)
    )


def plotly_script() -> str:
    return (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def _trials_table(study: Analysis) -> dict[str, Any]:
    """Data for the page's script, best first. Fixed parameters are left out, since the winner's settings show them."""
    fixed = set(study.history.space.parameters) - set(study.parameters)
    names = [name for name in frames.parameter_names(study.record) if name not in fixed]
    trials = [*study.ranking, *(trial for trial in study.history.trials if not trial.best_epoch)]
    rows = [
        [
            trial.number,
            STATES[trial.state][0],
            _cell(trial.value) if trial.best_epoch else None,
            trial.best_epoch,
            trial.reached,
            float(f"{sum(trial.seconds):.3g}"),
            *(_cell(trial.config[name]) if name in trial.config else None for name in names),
        ]
        for trial in trials[: _MOST_CELLS // (len(names) + 6)]
    ]
    return {"columns": ["trial", "state", study.metric, "best epoch", "epochs", "seconds", *names], "rows": rows}


def _cell(value: Any) -> Any:
    if is_number(value) and abs(value) < 2**53:
        return value if isinstance(value, int) else numbers([value])[0]
    return wording.shortened(frames.spell(value), 60)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hpsearch.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    words = (wording.number, wording.setting, wording.shortened, counted, span, headline_score)
    environment.filters |= {word.__name__: word for word in words}
    environment.filters |= {"percent": "{:.0%}".format, "thousands": "{:,}".format, "state": lambda s: STATES[s][0]}
    return environment
