"""`compare`."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hpsearch.cli import options as o
from hpsearch.cli.status import say
from hpsearch.errors import InputError
from hpsearch.study.opening import new_folder
from hpsearch.study.options import flag_of
from hpsearch.study.store import FILE

if TYPE_CHECKING:
    from hpsearch.comparison.verdict import Comparison
    from hpsearch.report.comparison_files import Results

_FOR_REPLAY = ("budget", "seed", "workers")


@o.with_settings_flags
def compare(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[SOURCE]", help="A study file to train; with --replay, a study's folder or a table."),
    ] = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Search recorded curves instead; by default, a built-in grid's.")
    ] = False,
    strategies: Annotated[
        str | None, typer.Option(metavar="a,b,c", help="By default grid, random, bayes, asha, auto and any manual.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Searches of each; 5, or 50 in replay.")] = None,
    baseline: Annotated[str | None, typer.Option(help="What speed-ups are over; by default random.")] = None,
    target: Annotated[float | None, typer.Option(help="A score to reach; by default the baseline's median.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default a new folder. Give it again to resume.")
    ] = None,
    harmless_edit: o.HarmlessEdit = False,
    force: o.Force = False,
    *,
    overrides: dict[str, Any],
) -> None:
    """Find out which strategy pays, at equal cost over several seeds."""
    from hpsearch.comparison.contest import compare_by_replay
    from hpsearch.report.comparison_files import Results

    if out and ((out / FILE).exists() or out.is_file()):
        raise InputError(
            f"--out: {out} is {'a file' if out.is_file() else 'a study'}; name a folder for the comparison"
        )
    names = None if strategies is None else _listed(strategies)
    results = Results(out, force)
    arguments: dict[str, Any] = {"strategies": names, "baseline": baseline, "target": target}
    arguments |= {"approve": results.approve} | ({} if seeds is None else {"seeds": seeds})
    if not replay:
        comparison, out = _train(file, overrides, arguments, out, harmless_edit, force)
    else:
        given = {key: value for key, value in overrides.items() if value is not None}
        for key in given:
            if key not in _FOR_REPLAY:
                raise InputError(f"--replay trains nothing, so it takes no {flag_of(key)}")
        comparison = compare_by_replay(file, **given, **arguments)
    _show_and_write(comparison, results, out or new_folder())


def _listed(strategies: str) -> list[Any]:
    """A strategy with arguments has commas of its own, inside its braces."""
    if "{" in strategies:
        return o.inline_yaml(f"[{strategies}]", "strategies")
    return [name.strip() for name in strategies.split(",") if name.strip()]


def _train(
    file: Path | None,
    overrides: dict[str, Any],
    arguments: dict[str, Any],
    out: Path | None,
    harmless_edit: bool,
    force: bool,
) -> tuple["Comparison", Path]:
    from hpsearch.api.compare import compare_by_training
    from hpsearch.api.plan import read_plan
    from hpsearch.report.progress import progress_display

    # Each search replaces this strategy. The file's own, if `manual` or `grid`, would change the space or the budget.
    plan = read_plan(file, overrides | {"strategy": "random"})
    plan = replace(plan, harmless_edit=harmless_edit)
    folder = out or new_folder()
    say(*plan.notes)
    try:
        with progress_display(plan.options, sys.stdout.isatty()) as watch:
            return compare_by_training(plan, folder, watch=watch, tell=say, force=force, **arguments), folder
    except KeyboardInterrupt:
        command = shlex.join(["hpsearch", *sys.argv[1:], *([] if out else ["--out", str(folder)])])
        say(f"Interrupted. Every finished epoch is kept. Go on with: {command}", error=True)
        raise
    finally:
        if not out and not any(folder.iterdir()):
            folder.rmdir()


def _show_and_write(comparison: "Comparison", results: "Results", folder: Path) -> None:
    from hpsearch.report.comparison import table_caption, verdict_table

    table = verdict_table(comparison).to_string(index=False)
    say("", comparison.about, "", table, "", table_caption(comparison), "", *comparison.findings.values())
    say(f"Files: {', '.join(map(str, results.write(comparison, folder)))}")
