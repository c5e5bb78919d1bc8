"""A study's record in SQLite. docs/storage.md describes the format."""

import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from hpsearch.errors import InputError, SearchError
from hpsearch.history import Origin, State, Trial
from hpsearch.space.values import dumps, loads
from hpsearch.study.migrations import FORMAT_VERSION, migrate

FILE = "study.db"
ALL_ROWS = -1  # as a limit: SQLite takes a negative one for none
_APPLICATION_ID = int.from_bytes(b"hpsr")

_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE settings (after_trials INTEGER NOT NULL, content TEXT NOT NULL);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE trials (
    number INTEGER PRIMARY KEY, config TEXT NOT NULL, seed INTEGER NOT NULL, state TEXT NOT NULL,
    saved INTEGER NOT NULL, target INTEGER NOT NULL, paid INTEGER NOT NULL, charged INTEGER NOT NULL,
    host TEXT, cause TEXT, origin TEXT NOT NULL
);
CREATE TABLE jobs (
    trial INTEGER NOT NULL, first_epoch INTEGER NOT NULL, last_epoch INTEGER NOT NULL,
    worker INTEGER NOT NULL, host TEXT, started REAL NOT NULL, ended REAL, redone INTEGER NOT NULL
);
CREATE TABLE epochs (
    trial INTEGER NOT NULL, epoch INTEGER NOT NULL, value REAL, metrics TEXT NOT NULL,
    seconds REAL NOT NULL, elapsed REAL NOT NULL, repeat INTEGER NOT NULL
);
CREATE TABLE results (trial INTEGER NOT NULL, reached INTEGER NOT NULL);
CREATE TABLE timings (activity TEXT PRIMARY KEY, seconds REAL NOT NULL);
CREATE TABLE inbox (command TEXT NOT NULL, sent TEXT NOT NULL, answer TEXT);
"""


class EpochRow(NamedTuple):
    """One epoch that was charged to the budget."""

    trial: int
    epoch: int
    value: float | None  # None: not finite
    metrics: str  # a JSON object of numbers, which may be NaN or Infinity
    seconds: float
    elapsed: float  # on the study's clock, when it was told
    repeat: bool  # trained again for lack of a checkpoint, or told after a NaN; no part of the trial's curve


class JobRow(NamedTuple):
    """Some epochs of one trial on one worker."""

    trial: int
    first_epoch: int
    last_epoch: int
    worker: int
    host: str | None
    started: float
    ended: float | None
    redone: bool  # it takes the place of a job that was cut off


class Totals(NamedTuple):
    epoch_rows: int
    job_rows: int
    proposals: int  # the jobs, not counting those that redo one
    elapsed: float  # the latest time on record


class Store:
    """All SQL. Writes belong inside `transaction`, and reads that must agree inside `read_transaction`."""

    def __init__(self, connection: sqlite3.Connection, file: Path | None, lock: BinaryIO | None = None) -> None:
        self._db = connection
        self._file = file
        self.close = weakref.finalize(self, _close, connection, lock)

    @classmethod
    def create(
        cls, folder: Path | None, settings: dict[str, Any], facts: dict[str, Any], lock: BinaryIO | None
    ) -> "Store":
        draft = _connect(":memory:")
        draft.executescript(_SCHEMA)
        draft.execute("INSERT INTO settings VALUES (0, ?)", (dumps(settings),))
        draft.executemany("INSERT INTO facts VALUES (?, ?)", [(name, dumps(value)) for name, value in facts.items()])
        if folder is None:
            return cls(draft, None)
        # Renamed into place, so that a study.db is never half made.
        unfinished = folder / f"{FILE}.new"
        unfinished.unlink(missing_ok=True)
        with closing(draft), _writing(unfinished), closing(_connect(str(unfinished))) as target:
            draft.backup(target)
        unfinished.rename(folder / FILE)
        return cls.write(folder, lock)

    @classmethod
    def read(cls, folder: Path) -> "Store":
        """An older format is migrated in a copy in memory, so that reading never changes the file."""
        file = folder / FILE
        if not file.is_file():
            raise InputError(
                f"{folder} is not a study: " + (f"it has no {FILE}" if folder.is_dir() else "no such folder")
            )
        with _reading(file):
            store = cls(_connect(f"{file.absolute().as_uri()}?mode=ro", uri=True), file)
            application, version = store._db.execute(
                "SELECT * FROM pragma_application_id, pragma_user_version"
            ).fetchone()
        if application != _APPLICATION_ID:
            raise InputError(f"{file} is damaged, or is not an hpsearch study")
        if version > FORMAT_VERSION:
            raise InputError(f"{file} has format {version}, from a newer hpsearch; this one reads {FORMAT_VERSION}")
        if version == FORMAT_VERSION:
            return store
        copy = cls(_connect(":memory:"), file)
        with closing(store), _reading(file):
            store._db.backup(copy._db)
        with copy.read_transaction():
            migrate(copy._db)
        return copy

    @classmethod
    def write(cls, folder: Path, lock: BinaryIO | None) -> "Store":
        with _writing(folder / FILE):
            connection = _connect(str(folder / FILE))
            connection.execute("PRAGMA journal_mode = WAL")  # readers never block the search
            connection.execute("PRAGMA synchronous = FULL")
        store = cls(connection, folder / FILE, lock)
        with store.transaction():
            migrate(connection)
        return store

    def copy_to(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        with _writing(folder / FILE):
            self._db.execute("VACUUM INTO ?", (str(folder / FILE),))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with _writing(self._file), self._db:
            self._db.execute("BEGIN")
            yield

    @contextmanager
    def read_transaction(self) -> Iterator[None]:
        with _reading(self._file), self._db:
            self._db.execute("BEGIN")
            yield

    def add_settings(self, settings: dict[str, Any]) -> None:
        self._db.execute("INSERT INTO settings SELECT count(*), ? FROM trials", (dumps(settings),))

    def set_fact(self, name: str, value: Any) -> None:
        self._db.execute("REPLACE INTO facts VALUES (?, ?)", (name, dumps(value)))

    def add_trial(self, trial: Trial) -> None:
        row = (trial.number, dumps(trial.config), trial.seed, *_progress(trial), trial.origin.value)
        self._db.execute("INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def update_trial(self, trial: Trial) -> None:
        self._db.execute(
            "UPDATE trials SET (state, saved, target, paid, charged, host, cause) = (?, ?, ?, ?, ?, ?, ?)"
            " WHERE number = ?",
            (*_progress(trial), trial.number),
        )

    def add_job(self, row: JobRow) -> int:
        return self._db.execute("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0

    def end_job(self, job: int, ended: float) -> None:
        self._db.execute("UPDATE jobs SET ended = ? WHERE rowid = ?", (ended, job))

    def end_open_jobs(self, ended: float) -> None:
        self._db.execute("UPDATE jobs SET ended = ? WHERE ended IS NULL", (ended,))

    def add_epoch(self, row: EpochRow) -> None:
        self._db.execute("INSERT INTO epochs VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def add_result(self, trial: int, reached: int) -> None:
        self._db.execute("INSERT INTO results VALUES (?, ?)", (trial, reached))

    def add_timings(self, seconds: dict[str, float]) -> None:
        self._db.executemany(
            # Before 3.35, SQLite wants the conflict's column named.
            "INSERT INTO timings VALUES (?, ?)"
            " ON CONFLICT (activity) DO UPDATE SET seconds = seconds + excluded.seconds",
            seconds.items(),
        )

    def remove_trials(self) -> None:
        for table in ("trials", "jobs", "epochs", "results"):
            self._db.execute(f"DELETE FROM {table}")
        self._db.execute("UPDATE settings SET after_trials = 0")

    def settings(self) -> dict[str, Any]:
        """The latest version: one is added whenever a study goes on with other settings."""
        return loads(self._db.execute("SELECT content FROM settings ORDER BY rowid DESC LIMIT 1").fetchone()[0])

    def facts(self) -> dict[str, Any]:
        return {name: loads(value) for name, value in self._db.execute("SELECT * FROM facts")}

    def trials(self) -> Iterator[dict[str, Any]]:
        cursor = self._db.execute("SELECT * FROM trials ORDER BY number")
        names = [column[0] for column in cursor.description]
        for row in cursor:
            fields = dict(zip(names, row, strict=True))
            typed = {"state": State(fields["state"]), "origin": Origin(fields["origin"])}
            yield fields | typed | {"config": loads(fields["config"])}

    def curves(self) -> Iterator[tuple[int, float | None, float]]:
        return self._db.execute("SELECT trial, value, seconds FROM epochs WHERE NOT repeat ORDER BY rowid")

    def results(self) -> list[tuple[int, int]]:
        return self._db.execute("SELECT * FROM results ORDER BY rowid").fetchall()

    def timings(self) -> dict[str, float]:
        return dict(self._db.execute("SELECT * FROM timings"))

    def totals(self) -> Totals:
        row = self._db.execute(
            "SELECT (SELECT ifnull(max(rowid), 0) FROM epochs), count(*), count(*) FILTER (WHERE NOT redone),"
            " max(ifnull(max(ifnull(ended, started)), 0.0),"
            "     ifnull((SELECT elapsed FROM epochs ORDER BY rowid DESC LIMIT 1), 0.0)) FROM jobs"
        ).fetchone()
        return Totals(*row)

    def epochs(self, limit: int) -> list[tuple[Any, ...]]:
        return self._db.execute("SELECT * FROM epochs ORDER BY rowid LIMIT ?", (limit,)).fetchall()

    def focused_epochs(self, limit: int, trials: list[int]) -> list[tuple[Any, ...]]:
        return self._db.execute(
            "SELECT * FROM epochs WHERE (:limit < 0 OR rowid <= :limit)"
            " AND (epoch = 1 OR trial IN (SELECT value FROM json_each(:trials))) ORDER BY rowid",
            {"limit": limit, "trials": dumps(trials)},
        ).fetchall()

    def numeric_epochs(self, limit: int) -> Iterator[tuple[int, float | None, float, bool]]:
        return self._db.execute("SELECT trial, value, elapsed, repeat FROM epochs ORDER BY rowid LIMIT ?", (limit,))

    def jobs(self, limit: int) -> list[tuple[Any, ...]]:
        return self._db.execute("SELECT * FROM jobs ORDER BY rowid LIMIT ?", (limit,)).fetchall()


def _connect(database: str, uri: bool = False) -> sqlite3.Connection:
    return sqlite3.connect(database, timeout=30, isolation_level=None, check_same_thread=False, uri=uri)


def _progress(trial: Trial) -> tuple[Any, ...]:
    return trial.state.value, trial.saved, trial.target, trial.paid, trial.charged, trial.host, trial.cause


def _close(connection: sqlite3.Connection, lock: BinaryIO | None) -> None:
    if lock:  # only a writer has one
        # Leaving WAL mode makes the study one file, which opens on read-only media too. It fails while a reader has
        # the file open, and the study then stays valid in WAL mode.
        with suppress(sqlite3.Error):
            connection.execute("PRAGMA busy_timeout = 0")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            connection.execute("PRAGMA journal_mode = DELETE")
    connection.close()
    if lock:
        lock.close()


@contextmanager
def _reading(file: Path | None) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{file} is damaged or cannot be read: {error}") from error


@contextmanager
def _writing(file: Path | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise SearchError(f"cannot write to {file or 'the study'}: {error}") from error
