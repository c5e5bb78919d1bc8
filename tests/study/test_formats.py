"""Studies stored in each format that was ever released. They must open whole, and are never made again."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from hpsearch import Study
from hpsearch.study.lifecycle import Phase, StopReason
from hpsearch.study.migrations import FORMAT_VERSION

FORMATS = Path(__file__).with_name("formats")


def test_the_current_format_has_a_sample():
    assert (FORMATS / str(FORMAT_VERSION) / "study.db").is_file()


def test_format_1_opens_whole_and_goes_on(tmp_path):
    folder = shutil.copytree(FORMATS / "1" / "ask-tell", tmp_path / "study")
    record = Study.open(folder)
    ends = [("finished", 9), ("failed", 0), ("diverged", 1), ("paused", 3), *[("paused", 1)] * 4, ("interrupted", 0)]
    assert [(trial.state, trial.reached) for trial in record.trials] == ends
    assert record.best.config == {"rate": 0.001, "layers": [64, 32], "optimizer": "sgd", "momentum": 0.9}
    assert (record.best.value, record.best.epoch, record.history.spent, len(record.job_rows())) == (1 / 9, 9, 18, 10)
    assert record.settings.parameters["layers"] == {"values": [[64, 32], (8,), None]}
    assert (record.trials[1].cause, record.trials[1].host) == ("ValueError: no\nTraceback", "laptop")
    assert record.epoch_rows()[1][:5] == (0, 2, 0.5, '{"loss": 0.5, "other": 2.0}', 2)
    assert (record.timings, record.facts["versions"]["ray"]) == ({"steps": 3.5}, "2.61.0")

    with Study(record.settings.parameters, "asha", 4, 9, "minimize", 7, folder, metric="loss") as study:
        while job := study.ask():
            for epoch in job.epochs:
                study.tell(job.trial, epoch, 1.0)
    assert (study.trials[8].config["optimizer"], study.history.spent) == ("çiçek", 36)
    assert study.epoch_rows()[:17] == record.epoch_rows()
    assert (record.settings.score, Study.open(folder).settings.score) == ("best", "best")
    with closing(sqlite3.connect(folder / "study.db")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)


@pytest.fixture
def old_run(tmp_path):
    """A project that `hpsearch run` searched in format 1, since moved here."""
    return shutil.copytree(FORMATS / "1" / "run", tmp_path / "project") / "study"


def test_a_run_of_format_1_resumes_from_its_checkpoints_with_its_options(cli, old_run):
    before = Study.open(old_run)
    assert (before.phase, before.ending.reason, before.outcome["trial"]) == (Phase.FINISHED, StopReason.BUDGET, 5)
    assert [trial.origin for trial in before.trials[:3]] == ["defaults", "picked", "sampled"]
    cli("resume", old_run, "--budget", 12)
    after = Study.open(old_run)
    assert (after.settings.workers, after.settings.finalists, after.settings.epoch_timeout) == (1, 2, 600)
    assert (after.phase, after.history.spent, after.epoch_rows()[:24]) == (Phase.FINISHED, 48, before.epoch_rows())
    continued = [after.trials[trial.number] for trial in before.trials if trial.saved]
    assert any(trial.reached == 4 for trial in continued)
    for trial in continued:
        assert trial.charged == trial.reached
        assert trial.value == pytest.approx((1 - trial.config["rate"]) ** trial.reached)


def test_reading_an_earlier_format_leaves_its_file_as_it_is(cli, old_run):
    content = (old_run / "study.db").read_bytes()
    assert json.loads(cli("status", old_run, "--json").stdout)["score"] == "best"
    cli("export", old_run, "epochs.csv", "--by", "epoch")
    cli("resume", old_run, "--budget", 0, status=2)
    assert (old_run / "study.db").read_bytes() == content


def rewrite_format_1(folder, change):
    with closing(sqlite3.connect(folder / "study.db")) as database, database:
        facts = {name: json.loads(value) for name, value in database.execute("SELECT * FROM facts")}
        change(facts)
        database.execute("DELETE FROM facts")
        database.executemany("INSERT INTO facts VALUES (?, ?)", [(name, json.dumps(it)) for name, it in facts.items()])


IMAGES = {"data": "/photos", "image_size": 32}
PLACES = {"workdir": "/project", "epochs_stated": False, "folder": "/project/study", "options": {}}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (PLACES | {"command": ["sh", "a.sh"]}, {"kind": "command", "command": ["sh", "a.sh"], "workdir": "/project"}),
        (PLACES | IMAGES | {"model": "nets.py:build"}, {"kind": "model", "model": "nets.py:build"} | IMAGES),
        (PLACES | {"data": None, "image_size": 28}, {"kind": "vgg", "data": None, "study_folder": "/project/study"}),
        (IMAGES, {"kind": "python_on_images"} | IMAGES),
        ({}, {"kind": "python"}),
    ],
)
def test_each_kind_of_objective_is_migrated(old_run, source, expected):
    rewrite_format_1(old_run, lambda facts: facts["settings"].update(source=source))
    objective = Study.open(old_run).settings.objective
    assert {name: getattr(objective, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("words", "reason", "phase"),
    [
        (None, None, Phase.SEARCHING),
        ("the time is up; 2 of the listed trials did not run", StopReason.TIME, Phase.FINALISTS),
        ("every point of the grid has been tried", StopReason.EXHAUSTED, Phase.FINALISTS),
        ("the plug-in gave up", StopReason.STRATEGY, Phase.FINALISTS),
    ],
)
def test_a_run_without_its_winner_is_migrated_to_where_it_stood(old_run, words, reason, phase):
    rewrite_format_1(old_run, lambda facts: facts.update(stop_reason=words, outcome=None))
    record = Study.open(old_run)
    assert (record.stop_reason, record.ending and record.ending.reason, record.phase) == (words, reason, phase)


def test_a_migrated_study_has_the_tables_of_a_new_one(tmp_path):
    def columns(folder):
        with closing(sqlite3.connect(folder / "study.db")) as database:
            query = "SELECT m.name, c.name, c.type, c.'notnull' FROM sqlite_master m, pragma_table_info(m.name) c"
            return database.execute(f"{query} ORDER BY m.name, c.cid").fetchall()

    old = shutil.copytree(FORMATS / "1" / "ask-tell", tmp_path / "old")
    for folder in old, tmp_path / "new":
        Study(Study.open(old).settings.parameters, "asha", 4, 9, "minimize", 7, folder, metric="loss").close()
    assert columns(old) == columns(tmp_path / "new") == columns(FORMATS / str(FORMAT_VERSION))


def test_format_2_opens_whole(tmp_path):
    record = Study.open(shutil.copytree(FORMATS / "2", tmp_path / "study"))
    ends = [("finished", 0.8), ("finished", 0.5), ("diverged", 0.2)]
    assert [(trial.state, trial.value) for trial in record.trials] == ends
    assert (record.best.trial, record.outcome["test"], record.test_scorings) == (1, {"test_loss": 0.55}, 2)
    assert (record.settings.score, record.settings.code) == ("last", {"run in train.py": "b"})
    assert (record.settings.objective.objective, str(record.settings.strategy)) == ("train.py:run", "random")
    assert (record.settings.budget, record.phase, record.ending.reason) == (3, Phase.FINISHED, StopReason.BUDGET)
    assert [trial.origin for trial in record.trials] == ["defaults", "sampled", "sampled"]
    assert [(edit["changed"], edit["after_trials"]) for edit in record.edits] == [(["run in train.py"], 2)]
