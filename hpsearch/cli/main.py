"""The `hpsearch` command. Exit status: 0 done, 1 failed, 2 bad input, 130 interrupted."""

import atexit
import os
import signal
import sys
from typing import Any

import typer

from hpsearch.cli import compare, exchange, models, reports, searching, status
from hpsearch.errors import InputError, SearchError
from hpsearch.util.gpus import grow_gpu_memory

INTERRUPTED = 130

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
    searching.schema,
):
    app.command(command.__name__.rstrip("_"))(command)


def main() -> None:
    grow_gpu_memory()  # the user's file is imported here too, and must not take the workers' GPU memory
    # While it shuts down, Python restores the default handlers, so a late Ctrl-C would change the exit status.
    atexit.register(_on_signals, signal.SIG_IGN)
    code = INTERRUPTED
    try:
        _on_signals(_interrupt)
        code = _run_command()
        _exit_on_signals(code)
    except KeyboardInterrupt:
        _exit_on_signals(code)
    sys.exit(code)


def _interrupt(*_: object) -> None:
    if not isinstance(sys.exception(), KeyboardInterrupt):  # a second Ctrl-C must not cut the clean-up short
        raise KeyboardInterrupt


def _exit_on_signals(code: int) -> None:
    """The command is over and its results are stored, so a signal now only skips the wait for threads to end."""
    _on_signals(lambda *_: os._exit(code))


def _on_signals(handler: Any) -> None:
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, handler)


def _run_command() -> int:
    try:
        return app(sys.argv[1:] or ["--help"], "hpsearch", standalone_mode=False) or 0
    except (InputError, SearchError) as error:
        status.say(f"error: {error}", error=True)
        return 2 if isinstance(error, InputError) else 1
    except typer.TyperException as error:
        status.say(f"error: {error.format_message()}", error=True)
        return 2
