"""`run`, `resume` and `schema`."""

import json
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hpsearch.analysis.status import result_lines, status_of
from hpsearch.api.folder import REPORT, check_folder, write_own_report
from hpsearch.cli import options as o
from hpsearch.cli.status import ending_line, failure_lines, say
from hpsearch.errors import InputError, SearchError
from hpsearch.study.objective_specs import OnImages
from hpsearch.study.opening import new_folder
from hpsearch.study.schema import json_schema
from hpsearch.study.store import FILE
from hpsearch.util.text import counted, span

if TYPE_CHECKING:
    from hpsearch.api.plan import Plan


@o.with_settings_flags
def run(
    file: Annotated[Path | None, typer.Argument(metavar="[STUDY.yaml]", help="What to search.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default a new folder under studies/.")] = None,
    force: o.Force = False,
    *,
    overrides: dict[str, Any],
) -> None:
    """Start a search. With no arguments, it tunes a VGG on a sample of Fashion-MNIST."""
    began = time.monotonic()
    from hpsearch.api.plan import read_plan

    if out and (out / FILE).exists():
        raise InputError(f"--out: {out} already holds a study; go on with `{_resume_command(out)}`, or name another")
    if out:
        check_folder(out, force)
    _run_plan(read_plan(file, overrides), out or new_folder(), began, force)


@o.with_settings_flags
def resume(
    folder: o.Folder, harmless_edit: o.HarmlessEdit = False, force: o.Force = False, *, overrides: dict[str, Any]
) -> None:
    """Go on with an interrupted search, or extend a finished one.

    --budget and --time give a new total, and --data says where the same images are now.
    """
    began = time.monotonic()
    from hpsearch.api.resume import plan_to_resume

    plan = plan_to_resume(folder, overrides, harmless_edit)
    check_folder(folder, force)
    _run_plan(plan, folder, began, force)


def schema() -> None:
    """Print the JSON Schema of a study file, for editors."""
    typer.echo(json.dumps(json_schema(), indent=2))


def _run_plan(plan: "Plan", folder: Path, began: float, force: bool) -> None:
    from hpsearch.execution.run import run_studies
    from hpsearch.report.progress import progress_display

    again = _resume_command(folder, plan.options.address)
    with plan.open(folder) as study:
        say(*_opening_lines(plan, folder, len(study.trials)))
        try:
            with progress_display(plan.options) as watch:
                run_studies([study], plan.workload, plan.options, watch, began=began, force=force)
        except KeyboardInterrupt:
            say(f"Interrupted. Every finished epoch is kept. Go on with: {again}", error=True)
            raise
        except SearchError as error:
            raise SearchError(f"{error}\nOnce mended: {again}") from None

    write_own_report(study, folder, force)
    files = [name for name in (REPORT, "best.keras", "best.yaml") if (folder / name).exists()]
    facts = status_of(study)
    say("", ending_line(facts), *failure_lines(facts, tracebacks=False), *result_lines(study))
    say(f"Files: {', '.join(str(folder / name) for name in files)}")


def _opening_lines(plan: "Plan", folder: Path, trials: int) -> list[str]:
    settings, lines = plan.settings, list(plan.notes)
    if (images := plan.images) and isinstance(settings.objective, OnImages):
        counts = ", ".join(f"{images.counts[name]:,} {name}" for name in ("train", "val", "test"))
        where = settings.objective.data or "Fashion-MNIST sample"
        lines.append(f"Images: {where}; {len(images.classes)} classes at {images.size} px; {counts}")
    limits = []
    if settings.budget and settings.epochs > 1 and plan.strategy.stops_early:
        total = settings.budget * settings.epochs
        full = f"{counted(settings.budget, 'full training')} of {settings.epochs}"
        limits.append(f"at most {total:,} epochs, the cost of {full}; weak trials stop early")
    elif settings.budget:
        each = f", each of {settings.epochs} epochs" if settings.epochs > 1 else ""
        limits.append(counted(settings.budget, "trial") + each)
    if settings.time:
        limits.append(f"{span(settings.time)} of searching")
    going_on = f", going on after {counted(trials, 'trial')}" if trials else ""
    aim = f"{settings.goal} {settings.metric or 'the result'}"
    return [
        *lines,
        f"Study: {folder}; strategy {settings.strategy}, to {aim}{going_on}",
        f"Budget: {', or '.join(limits)}",
    ]


def _resume_command(folder: Path, address: str | None = None) -> str:
    return shlex.join(["hpsearch", "resume", str(folder), *(["--address", address] if address else [])])
