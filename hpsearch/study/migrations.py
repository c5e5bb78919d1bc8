"""Brings a stored study up to the current format, a version at a time.

Each step writes plain SQL and JSON, not today's settings classes, so that it stays right as those change.
"""

import sqlite3
from typing import Any

from hpsearch.space.parameters import read_space
from hpsearch.space.values import dumps, loads
from hpsearch.study.next_job import origin_of

FORMAT_VERSION = 2


def migrate(db: sqlite3.Connection) -> None:
    """Call it inside a transaction."""
    [stored] = db.execute("PRAGMA user_version").fetchone()
    for version in range(stored, FORMAT_VERSION):
        _STEPS[version](db)
        db.execute(f"PRAGMA user_version = {version + 1}")


def _from_format_1(db: sqlite3.Connection) -> None:
    facts = {name: loads(value) for name, value in db.execute("SELECT * FROM facts")}
    settings, words, outcome = facts.pop("settings"), facts.pop("stop_reason", None), facts.get("outcome")
    source = settings.pop("source")
    objective = _format_1_objective(source, settings["strategy"], "outcome" in facts)
    settings |= source.get("options", {}) | {"objective": objective, "score": "best"}
    settings |= {"strategy": source.get("strategy", settings["strategy"]), "budget": settings["budget"] or None}

    has_scores = db.execute("SELECT 1 FROM epochs WHERE value IS NOT NULL").fetchone()
    owes_winner = "workdir" in source and has_scores and not outcome
    facts["phase"] = "searching" if not words else "finalists" if owes_winner else "finished"
    facts["ending"] = words and {"reason": _format_1_reason(words), "words": words}
    facts["test_scorings"] = 1 if outcome and outcome["test"] else 0
    if "earlier" in facts:
        facts["earlier"]["score"] = "best"
    db.execute("DELETE FROM facts")
    db.executemany("INSERT INTO facts VALUES (?, ?)", [(name, dumps(value)) for name, value in facts.items()])

    db.execute("CREATE TABLE settings (after_trials INTEGER NOT NULL, content TEXT NOT NULL)")
    db.execute("INSERT INTO settings VALUES (0, ?)", (dumps(settings),))
    db.execute("CREATE TABLE inbox (command TEXT NOT NULL, sent TEXT NOT NULL, answer TEXT)")
    db.execute("ALTER TABLE timings RENAME COLUMN phase TO activity")
    db.execute("ALTER TABLE trials ADD COLUMN origin TEXT NOT NULL DEFAULT 'sampled'")
    space, first = read_space(settings["parameters"]), settings["trials"]
    origins = [(origin_of(number, space, first).value, number) for number in range(len(first))]
    db.executemany("UPDATE trials SET origin = ? WHERE number = ?", origins)
    if objective["kind"] == "imported":
        db.execute("UPDATE trials SET origin = 'imported'")


def _format_1_objective(source: dict[str, Any], strategy: str, has_run: bool) -> dict[str, Any]:
    images = {key: source.get(key) for key in ("data", "image_size")}
    if "workdir" not in source:
        if "data" in source:
            return {"kind": "python_on_images", **images}
        return {"kind": "imported" if strategy == "optuna" else "python" if has_run else "ask_tell"}
    places = {key: source[key] for key in ("workdir", "epochs_stated")} | {"study_folder": source.get("folder")}
    if source.get("command"):
        return {"kind": "command", "command": source["command"], **places}
    if source.get("objective"):
        return {"kind": "function", "objective": source["objective"], **places}
    if source.get("model"):
        return {"kind": "model", "model": source["model"], **images, **places}
    return {"kind": "vgg", **images, **places}


def _format_1_reason(words: str) -> str:
    """That format kept only the sentence."""
    starts = {
        "the budget is spent": "budget",
        "the time is up": "time",
        "every ": "exhausted",
        "imported from the Optuna study": "imported",
    }
    return next((reason for start, reason in starts.items() if words.startswith(start)), "strategy")


_STEPS = {1: _from_format_1}  # by the version that each starts from
