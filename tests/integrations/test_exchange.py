import csv
import math
import sqlite3
from contextlib import closing

import optuna
import pandas as pd
import pytest

from hpsearch import Analysis, InputError, Study, export_optuna, import_optuna, write_report
from hpsearch.analysis.spreadsheet import write_csv
from hpsearch.cli.exchange import Rows, export


def test_csv_keeps_types_apart_and_text_inert(cli, awkward, tmp_path):
    cli("export", awkward, "trials.csv")
    with (tmp_path / "trials.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    fixed = ["trial", "state", "value", "best_epoch", "epochs", "seconds"]
    assert list(rows[0]) == [*fixed, "winner", "<img src=x>", "'=1+1", "parameters.epochs", "momentum", "kernel"]
    assert {row["parameters.epochs"] for row in rows} == {"1", '"1"', "true", "null", "[64, 32]", "-2"}
    assert {row["<img src=x>"] for row in rows} == {"</script>", "<b>bold</b>", "'=1+1", "çiçek"}
    assert (tmp_path / "trials.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert list(pd.read_csv(tmp_path / "trials.csv"))[:6] == fixed
    for row, trial in zip(rows, Study.open(awkward).trials, strict=True):
        assert row["momentum"] == str(trial.config.get("momentum", ""))
        assert (row["value"], row["best_epoch"]) == (str(trial.value or ""), str(trial.best_epoch or ""))
        assert (row["state"], row["epochs"]) == (trial.state, str(trial.reached))


def test_only_text_that_would_run_is_marked(tmp_path):
    frame = pd.DataFrame({"text": ["-x", " =1", "@a", "+1", "'b", "a=b"], "number": [-1.5, 2, 3, 4, 5, 6]})
    write_csv(frame, tmp_path / "a.csv")
    lines = ["text,number", "'-x,-1.5", "' =1,2.0", "'@a,3.0", "'+1,4.0", "''b,5.0", "a=b,6.0"]
    assert (tmp_path / "a.csv").read_text().splitlines() == lines


def test_parquet_by_trial_and_by_epoch(awkward, tmp_path):
    trials = Study.open(awkward).trials
    for by in Rows:
        export(awkward, str(tmp_path / f"{by}.parquet"), by)
    table, epochs = (pd.read_parquet(tmp_path / f"{by}.parquet") for by in Rows)
    assert list(table["=1+1"]) == [trial.config["=1+1"] for trial in trials]
    assert set(table["parameters.epochs"]) == {"1", '"1"', "true", "null", "[64, 32]", "-2"}
    assert list(epochs.value) == pytest.approx([value for trial in trials for value in trial.values], nan_ok=True)
    assert list(epochs.epoch[epochs.trial == 0]) == list(range(1, trials[0].reached + 1))
    assert set(epochs["metrics.epoch"]) == {7}


def test_a_study_without_trials_exports_its_columns(tmp_path):
    Study({"x": [1, 2]}, goal="minimize", path=tmp_path / "empty").close()
    for by, columns in zip(Rows, (8, 5), strict=True):
        export(tmp_path / "empty", str(tmp_path / "rows.csv"), by)
        assert pd.read_csv(tmp_path / "rows.csv").shape == (0, columns)


def test_optuna_reads_an_export_and_it_comes_back(awkward, tmp_path):
    record, url = Study.open(awkward), f"sqlite:///{tmp_path}/new/optuna.db"
    exported = optuna.load_study(study_name=export_optuna(awkward, url), storage=url)
    states = {"finished": "COMPLETE", "paused": "PRUNED", "failed": "FAIL", "diverged": "FAIL", "interrupted": "FAIL"}
    assert {trial.state for trial in record.trials} == set(states)
    for theirs, ours in zip(exported.trials, record.trials, strict=True):
        assert theirs.state.name == states[ours.state]
        assert theirs.intermediate_values == pytest.approx(dict(enumerate(ours.values, 1)), nan_ok=True)
        assert set(theirs.params) == set(ours.config)
    assert (exported.best_trial.number, exported.best_value) == (record.best.trial, record.best.value)
    assert len({trial.params["epochs"] for trial in exported.trials}) == 6
    with pytest.raises(InputError, match="already holds a study"):
        export_optuna(awkward, url)

    back = import_optuna(url, tmp_path / "back")
    assert [trial.value for trial in back.trials] == [trial.value for trial in record.trials]
    assert back.settings.metric == record.settings.metric


def test_hand_picked_values_and_running_trials_export(tmp_path):
    study = Study(None, "manual", goal="maximize", trials=[{"a": 1}, {"a": True, "b": (1, 2)}])
    study.tell(study.ask().trial, 1, 0.5)
    study.ask()
    url = f"sqlite:///{tmp_path}/optuna.db"
    trials = optuna.load_study(study_name=export_optuna(study, url), storage=url).trials
    assert [(t.state.name, t.params) for t in trials] == [
        ("COMPLETE", {"a": "1"}),
        ("RUNNING", {"a": "true", "b": "[1, 2]"}),
    ]


def objective(trial):
    rate, kind = trial.suggest_float("rate", 1e-3, 1, log=True), trial.suggest_categorical("kind", ["a", None])
    width = trial.suggest_int("width", 1, 4 + trial.number) if kind == "a" else 0
    if trial.number == 4:
        return math.nan
    for step in range(0, 40, 10):
        trial.report(step - math.log(rate) ** 2 + width, step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return 31 - math.log(rate) ** 2 + width


def test_an_optuna_study_imports_for_a_report_and_a_warm_start(cli, tmp_path):
    url, sampler = f"sqlite:///{tmp_path}/optuna.db", optuna.samplers.RandomSampler(0)
    source = optuna.create_study(storage=url, sampler=sampler, direction="maximize")
    source.optimize(objective, n_trials=25)
    source.enqueue_trial({"rate": 0.5})
    before = (tmp_path / "optuna.db").read_bytes()
    assert "Imported 25 trials" in cli("import", "sqlite:///optuna.db", "copy").stdout
    assert (tmp_path / "optuna.db").read_bytes() == before

    record = Study.open(tmp_path / "copy")
    assert (record.best.value, record.best.config) == (source.best_value, source.best_params)
    assert {trial.state for trial in record.trials} == {"finished", "paused", "failed"}
    assert Analysis(record).progress.epochs.iloc[-1] == record.history.spent
    write_report(record, tmp_path / "report.html")
    assert "more epochs may help" not in (tmp_path / "report.html").read_text()
    later = Study({"rate": {"min": 1e-3, "max": 1.0, "log": True}}, goal="maximize", warm_start=tmp_path / "copy")
    assert later.history.earlier.leader.config == source.best_params
    assert later.ask()


def test_reports_of_another_measure_do_not_become_scores(tmp_path):
    def mean_of_folds(trial):
        folds = [trial.suggest_float("x", 0, 1) + offset for offset in (-trial.number - 1, trial.number + 1)]
        for step, fold in enumerate(folds):
            trial.report(fold, step)
        return sum(folds) / 2

    source = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    source.optimize(mean_of_folds, n_trials=5)
    record = import_optuna(source, tmp_path / "copy")
    assert [trial.value for trial in record.trials] == [trial.value for trial in source.trials]


def test_a_wrong_storage_is_refused_and_left_as_it_was(awkward, tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE notes (text)")
    (tmp_path / "text.db").write_text("not a database" * 20)
    two = f"sqlite:///{tmp_path}/two.db"
    optuna.create_study(storage=two, study_name="first")
    optuna.create_study(storage=two, study_name="pareto", directions=["minimize", "maximize"])
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for name, cause in (("other.db", "as an Optuna storage"), ("text.db", "not a database")):
        with pytest.raises(InputError, match=cause):
            export_optuna(awkward, f"sqlite:///{tmp_path}/{name}")
    for url, name, cause in (
        (f"sqlite:///{tmp_path}/other.db", None, "as an Optuna storage"),
        (f"sqlite:///{tmp_path}/absent.db", None, "no such file"),
        (two, None, "first, pareto"),
        (two, "frist", "did you mean 'first'"),
        (two, "pareto", "2 objectives"),
    ):
        with pytest.raises(InputError, match=cause):
            import_optuna(url, tmp_path / "copy", name)
    with pytest.raises(InputError, match="already holds a study"):
        import_optuna(two, awkward, "first")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
