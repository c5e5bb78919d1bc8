"""A comparison's files, which only a repeat or an extension of that comparison replaces."""

from dataclasses import asdict
from pathlib import Path

from hpsearch.analysis.spreadsheet import csv_bytes
from hpsearch.comparison.contest import Design
from hpsearch.comparison.verdict import Comparison
from hpsearch.report.page import comparison_page, write_page
from hpsearch.study.outputs import check_output, checksum, provenance_of, refusal, write_output

PAGE, VERDICT, RUNS = FILES = ("report.html", "verdict.csv", "runs.csv")


class Results:
    def __init__(self, out: Path | None, force: bool) -> None:
        """`out` is the folder that the user named, if any."""
        self._out, self._force = out, force

    def approve(self, design: Design) -> None:
        """Call before the searches start. Refuses a design whose results would replace those of another comparison."""
        self._design = design
        if self._out:
            self._check(self._out)

    def write(self, comparison: Comparison, folder: Path) -> list[Path]:
        self._check(folder)  # again, since the searches may have taken hours
        page, provenance = comparison_page(comparison), {"design": asdict(self._design)}
        for name, table in (VERDICT, comparison.verdict), (RUNS, comparison.runs):
            write_output(folder / name, csv_bytes(table), force=True, provenance=provenance)
        tables = [checksum(folder / name) for name in (VERDICT, RUNS)]
        write_page(page, folder / PAGE, force=True, provenance=provenance | {"tables": tables})
        return [folder / name for name in FILES]

    def _check(self, folder: Path) -> None:
        """The page's provenance lists the tables' checksums, so that they are recognised without a cached receipt."""
        page = provenance_of(folder / PAGE)
        for path in (folder / name for name in FILES):
            provenance = page if page and checksum(path) in page["tables"] else provenance_of(path)
            if self._force or provenance is None:
                check_output(path, self._force)
            elif not provenance:
                raise refusal(path, "is not a result of this comparison")
            elif departure := self._design.departure_from(Design(**provenance["design"])):
                raise refusal(path, f"holds the results of another comparison, {departure}")
