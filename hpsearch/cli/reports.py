"""`report` and `serve`."""

from pathlib import Path
from typing import Annotated

import typer

from hpsearch.api.folder import REPORT
from hpsearch.cli.options import Force


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="A study, or several to set side by side.")],
    out: Annotated[
        Path | None, typer.Option(help="By default DIR/report.html, or side-by-side.html for several.")
    ] = None,
    trial: Annotated[int | None, typer.Option(help="The trial to look at closely; by default the winner.")] = None,
    force: Force = False,
) -> None:
    """Explain a study in one HTML file that works offline."""
    from hpsearch.report.page import write_report

    out = out or (folders[0] / REPORT if len(folders) == 1 else Path("side-by-side.html"))
    write_report(folders, out, trial, force=force)
    typer.echo(f"Wrote {out}")


def serve(
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="DIR...", help="Studies, or folders of them; by default studies/.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on. The server asks for no password.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8321,
) -> None:
    """Show studies live in a browser, read-only."""
    from hpsearch.service.server import listen

    server = listen(folders or [Path("studies")], host, port)
    typer.echo(f"Serving at http://{f'[{host}]' if ':' in host else host}:{server.port}/ until Ctrl-C")
    server.serve_forever()
