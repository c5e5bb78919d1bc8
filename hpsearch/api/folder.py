"""What a search does with its folder before it starts and after it ends, from Python or the command line."""

from pathlib import Path

from hpsearch.execution.own_files import check_unused
from hpsearch.study.outputs import check_output
from hpsearch.study.record import Record

REPORT = "report.html"


def check_folder(folder: Path, force: bool) -> None:
    """Refuses a folder in which the search would overwrite the user's files, before any time is spent on training."""
    check_unused(folder, force)
    check_output(folder / REPORT, force)


def write_own_report(study: Record, folder: Path, force: bool) -> None:
    from hpsearch.report.page import write_report  # Plotly is slow to import

    write_report([study], folder / REPORT, force=force)
