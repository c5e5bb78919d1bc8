"""Opens an Optuna storage by its URL."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy

from hpsearch.errors import InputError


@contextmanager
def connected(url: str, write: bool) -> Iterator[optuna.storages.RDBStorage]:
    """Optuna adds its tables to any database that it opens, so an SQLite file is first tried read-only."""
    shown, verbosity = "the storage", optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        address = sqlalchemy.make_url(url)
        shown = address.render_as_string(hide_password=True)
        options: dict[str, Any] = {}
        if address.get_backend_name() == "sqlite":
            file = Path(address.database or "").expanduser()
            if file.is_dir() or not (write or file.exists()):
                raise InputError(
                    f"{shown}: there is no such file; three slashes start a relative path, four a full one"
                )
            if write and file.exists() and file.stat().st_size:
                with connected(url, write=False):
                    pass
            elif write:
                file.parent.mkdir(parents=True, exist_ok=True)
            options["creator"] = lambda: _sqlite(file, write)
        storage = optuna.storages.RDBStorage(url, options, skip_table_creation=not write)
        try:
            yield storage
        finally:
            storage.remove_session()
            storage.engine.dispose()
    except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.OptunaError, RuntimeError, ImportError, OSError) as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(f"cannot use {shown} as an Optuna storage: {cause}") from None
    finally:
        optuna.logging.set_verbosity(verbosity)


def _sqlite(file: Path, write: bool) -> sqlite3.Connection:
    return sqlite3.connect(f"{file.absolute().as_uri()}?mode={'rwc' if write else 'ro'}", uri=True)
