"""Studies stored in each format that was ever released. They must open whole, and are never made again."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from hpsearch import Study
from hpsearch.study.store import FORMAT_VERSION

FORMATS = Path(__file__).with_name("formats")


def test_the_current_format_has_a_sample():
    assert (FORMATS / str(FORMAT_VERSION) / "study.db").is_file()


def test_format_1_opens_whole_and_goes_on(tmp_path):
    folder = shutil.copytree(FORMATS / "1", tmp_path / "study")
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


def test_reading_an_earlier_format_leaves_its_file_as_it_is(tmp_path):
    folder = shutil.copytree(FORMATS / "1", tmp_path / "study")
    assert Study.open(folder).settings.score == "best"
    assert (folder / "study.db").read_bytes() == (FORMATS / "1" / "study.db").read_bytes()


def test_format_2_opens_whole(tmp_path):
    record = Study.open(shutil.copytree(FORMATS / "2", tmp_path / "study"))
    ends = [("finished", 0.8), ("finished", 0.5), ("diverged", 0.2)]
    assert [(trial.state, trial.value) for trial in record.trials] == ends
    assert (record.best.trial, record.outcome["test"], record.test_scorings) == (1, {"test_loss": 0.55}, 2)
    assert (record.settings.score, record.settings.code) == ("last", {"run in train.py": "b"})
    assert [(edit["changed"], edit["after_trials"]) for edit in record.edits] == [(["run in train.py"], 2)]
