"""`status`, and the lines that end a run."""

import json
import textwrap
from typing import Annotated, Any

import typer

from hpsearch.analysis.status import result_lines, searched_settings, status_of
from hpsearch.cli.options import Folder
from hpsearch.history import State
from hpsearch.study.lifecycle import Phase
from hpsearch.study.study import Study
from hpsearch.util.text import counted, printable, span

_SHOWN_CAUSES = 3


def status(folder: Folder, as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False) -> None:
    """Show where a study stands. It may be running."""
    record = Study.open(folder)
    facts = status_of(record)
    if as_json:
        typer.echo(json.dumps(facts, indent=2))
        return
    limits = [record.settings.budget, record.settings.time and span(record.settings.time)]
    budget = " or ".join(str(limit) for limit in limits if limit)
    phase = "" if record.phase is Phase.FINISHED else f" ({record.phase})"
    say(f"{folder}: {facts['state']}{phase}; strategy {facts['strategy']}, budget {budget}", ending_line(facts))
    for trial in record.history.pending.values():
        if trial.state is State.RUNNING:
            settings = searched_settings(record, trial.config)
            say(f"  trial {trial.number} on {trial.host}, epoch {trial.reached}/{trial.target}: {settings}")
    say(*result_lines(record))
    if total := sum(facts["worker_seconds"].values()):
        shares = (f"{activity} {seconds / total:.0%}" for activity, seconds in facts["worker_seconds"].items())
        say(f"Workers' time: {', '.join(shares)}")
    say(*failure_lines(facts, tracebacks=True))


def ending_line(facts: dict[str, Any]) -> str:
    states = ", ".join(f"{count:,} {state}" for state, count in facts["states"].items() if count)
    line = counted(facts["trials"], "trial") + (f" ({states})" if states else "")
    if facts["epochs"] > 1:
        line += f", {counted(facts['epochs_spent'], 'epoch')}"
    return f"{line} in {span(facts['seconds'])}" + (f": {facts['stop_reason']}" if facts["stop_reason"] else "")


def failure_lines(facts: dict[str, Any], tracebacks: bool) -> list[str]:
    failures, lines = facts["failures"], []
    for failure in failures[:_SHOWN_CAUSES]:
        first, *others = failure["trials"]
        lines.append(f"Trial {first}{f' and {len(others):,} more' if others else ''} failed: {failure['cause']}")
        if tracebacks and failure["traceback"]:
            lines.append(textwrap.indent(failure["traceback"], "    "))
    if len(failures) > _SHOWN_CAUSES:
        lines.append(f"Others failed with {counted(len(failures) - _SHOWN_CAUSES, 'more cause')}; see the report.")
    return lines


def say(*lines: str, error: bool = False) -> None:
    for line in lines:
        typer.echo(printable(line), err=error)
