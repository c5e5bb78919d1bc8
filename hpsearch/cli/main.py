"""The `hpsearch` command. Exit status: 0 done, 1 failed, 2 bad input, 130 interrupted."""

import sys

import typer

from hpsearch.cli import compare, exchange, models, reports, searching, status
from hpsearch.errors import InputError, SearchError

app = typer.Typer(
    help="Hyperparameter search that needs less training. Try `hpsearch run`.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    searching.run,
    searching.resume,
    status.status,
    reports.report,
    reports.serve,
    compare.compare,
    exchange.export,
    exchange.import_,
    models.predict,
    models.evaluate,
):
    app.command(command.__name__.rstrip("_"))(command)


def main() -> None:
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], "hpsearch", standalone_mode=False))
    except (InputError, SearchError) as error:
        status.say(f"error: {error}", error=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except typer.TyperException as error:
        status.say(f"error: {error.format_message()}", error=True)
        sys.exit(2)
