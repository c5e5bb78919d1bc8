"""Searches from Python. Those that depend on workers share one Ray, and the others run in this process."""

import os
import shutil
import signal
import threading
import time
from functools import partial
from pathlib import Path

import optuna
import pytest
import yaml

import hpsearch
from hpsearch import InputError, SearchError, State
from hpsearch.analysis.status import result_lines, status_of
from hpsearch.execution.run import run_studies
from hpsearch.execution.workload import Workload
from hpsearch.objectives.function import FunctionObjective
from hpsearch.objectives.protocol import Objective, Training
from hpsearch.study.settings import RunOptions

SPACE = {"x": {"min": 0.0, "max": 1.0}}


def search(objective, parameters=SPACE, **options):
    return hpsearch.search(objective, parameters, **{"goal": "minimize", "progress": False, "workers": 0} | options)


@pytest.fixture
def search_on_ray(ray_running):
    return partial(search, workers=None)


def test_a_function_is_searched_on_reused_workers_in_the_callers_folder_and_home(search_on_ray, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("target.txt").write_text("0.3")
    home, seen = str(Path.home()), []

    def objective(config):
        print("tried", config["x"])
        assert str(Path.home()) == home
        return {"loss": abs(config["x"] - float(Path("target.txt").read_text())), "process": os.getpid()}

    study = search_on_ray(
        objective, metric="loss", budget=20, path="study", on_result=lambda *event: seen.append(event)
    )
    assert [trial.state for trial in study.trials] == [State.FINISHED] * 20
    assert study.best.value < 0.05
    assert len({metrics["process"] for _, _, metrics in seen}) <= os.cpu_count()
    assert sorted(trial.number for trial, _, _ in seen) == list(range(20))
    assert Path("study/logs/trial-7.log").read_text() == f"tried {study.trials[7].config['x']}\n"
    assert yaml.safe_load(Path("study/best.yaml").read_text()) == study.best.config
    assert Path("study/report.html").is_file()


@pytest.mark.parametrize("cap", ["1GB", 0])
def test_paused_trials_go_on_from_their_own_state_or_repeat_if_it_was_evicted(search_on_ray, cap):
    def objective(config, checkpoint):
        total = checkpoint.state or 0
        while True:
            total += config["x"]
            checkpoint.state = total
            yield -total

    study = search_on_ray(objective, strategy="asha", budget=8, epochs=9, checkpoint_cap=cap)
    for trial in study.trials:
        assert trial.values == pytest.approx([-trial.config["x"] * (epoch + 1) for epoch in range(trial.reached)])
    assert max(trial.reached for trial in study.trials) == 9
    assert (study.history.spent > sum(trial.reached for trial in study.trials)) == (cap == 0)
    assert study.history.spent <= 72


def test_the_driver_holds_on_to_no_old_reports(search_on_ray):
    import ray

    def count_references(trial, epoch, metrics):
        counts.append(len(ray._private.worker.global_worker.core_worker.get_all_reference_counts()))

    counts = []
    search_on_ray(lambda config: 0, strategy="random", budget=200, on_result=count_references)
    assert counts[-1] < counts[20] + 20


def test_an_objective_that_cannot_pause_is_charged_for_every_epoch_it_runs(search_on_ray, tmp_path):
    def objective(config):
        with (tmp_path / "ran").open("a") as file:  # written out only if the generator is closed
            for epoch in range(1, 10):
                file.write(".")
                yield config["x"] + 1 / epoch

    study = search_on_ray(objective, strategy="auto", budget=10, epochs=9)
    assert len((tmp_path / "ran").read_text()) == study.history.spent <= 90
    assert len(study.trials) > 10
    for trial in study.trials:
        assert trial.values == [trial.config["x"] + 1 / (epoch + 1) for epoch in range(trial.reached)]


def test_each_way_of_going_wrong_ends_only_its_own_trial(search_on_ray, tmp_path):
    def objective(config):
        yield 1.0
        match config["way"]:
            case "raises":
                raise ZeroDivisionError("no luck")
            case "exits":
                raise SystemExit(3)
            case "kills its worker":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hangs":
                time.sleep(1000)
            case "diverges":
                yield float("nan")
            case "stops early":
                return
        yield 0.5
        yield 0.25

    ways = ["raises", "exits", "kills its worker", "hangs", "diverges", "stops early", "works"]
    study = search_on_ray(objective, {"way": ways}, strategy="grid", epochs=3, epoch_timeout="5s")
    ends = {trial.config["way"]: (trial.state, (trial.cause or "").partition("\n")[0]) for trial in study.trials}
    assert ends == {
        "raises": ("failed", "ZeroDivisionError: no luck"),
        "exits": ("failed", "SystemExit: 3"),
        "kills its worker": ("failed", "its worker died 3 times"),
        "hangs": ("failed", "TimeoutError: an epoch took more than 5 s"),
        "diverges": ("diverged", "the value at epoch 2 was not finite"),
        "stops early": ("finished", ""),
        "works": ("finished", ""),
    }
    assert study.history.spent == 5 * 2 + 1 + 3
    assert any("in objective" in (trial.cause or "") for trial in study.trials)


def test_a_long_job_whose_worker_dies_goes_on_from_its_last_checkpoint(search_on_ray, tmp_path, monkeypatch):
    monkeypatch.setattr("hpsearch.execution.stages.CHECKPOINT_SECONDS", 0)

    def objective(config, checkpoint):
        for epoch in range(checkpoint.epoch + 1, 6):
            if epoch == 4 and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            checkpoint.state = epoch
            yield epoch

    study = search_on_ray(objective, strategy="random", budget=1, epochs=5)
    assert [row[1:3] for row in study.job_rows()] == [(1, 5), (4, 5)]
    assert (study.trials[0].values, study.history.spent) == ([1, 2, 3, 4, 5], 5)


def test_a_wrong_metric_stops_the_search_at_the_first_result(search_on_ray, tmp_path):
    with pytest.raises(InputError, match="reported val_loss, accuracy"):
        search_on_ray(lambda config: {"val_loss": 1, "accuracy": 2}, metric="score", path=tmp_path)
    assert hpsearch.Study.open(tmp_path).history.spent == 0


def test_the_search_stops_if_its_first_trials_all_fail(search_on_ray, tmp_path):
    with pytest.raises(SearchError, match=r"first trials all failed.*KeyError: 'y'"):
        search_on_ray(lambda config: config["y"], budget=100, path=tmp_path)
    failed = hpsearch.Study.open(tmp_path).trials
    assert len(failed) < 10
    mended = search_on_ray(lambda config: config["x"], budget=10, path=tmp_path)
    assert [trial.state for trial in mended.trials] == [State.FINISHED] * 10
    assert mended.trials[0].config == failed[0].config


def test_a_worker_that_has_gone_bad_is_replaced(search_on_ray):
    def objective(config):
        os.trials_here = getattr(os, "trials_here", 0) + 1
        assert os.trials_here <= 5
        return 0

    study = search_on_ray(objective, strategy="random", budget=12, workers=1)
    assert "".join(trial.state[:3] for trial in study.trials) == "fin" * 5 + "fai" * 3 + "fin" * 4


@pytest.mark.parametrize("name", ["checkpoints", "predictions.npz", "seen.npy", "best.yaml"])
def test_a_folder_with_the_users_own_files_is_refused(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="would overwrite"):
        search(lambda config: 0, path=tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_an_edited_winners_file_is_not_written_again_unless_forced(tmp_path):
    def objective(config):
        return 0

    search(objective, budget=1, path=tmp_path)
    (tmp_path / "best.yaml").write_text("mine")
    search(objective, budget=1, path=tmp_path)
    with pytest.raises(InputError, match=r"best\.yaml has changed"):
        search(objective, budget=2, path=tmp_path)
    assert ((tmp_path / "best.yaml").read_text(), len(hpsearch.Study.open(tmp_path).trials)) == ("mine", 1)
    study = search(objective, budget=2, path=tmp_path, force=True)
    assert yaml.safe_load((tmp_path / "best.yaml").read_text()) == study.best.config


def test_force_gives_up_the_users_files_but_no_folder(tmp_path):
    for name in ("best.yaml", "report.html"):
        (tmp_path / name).write_text("mine")
    (tmp_path / "finalists").mkdir()
    with pytest.raises(InputError, match="would overwrite"):
        search(lambda config: 0, path=tmp_path, force=True)
    (tmp_path / "finalists").rmdir()
    study = search(lambda config: 0, budget=1, path=tmp_path, force=True)
    assert yaml.safe_load((tmp_path / "best.yaml").read_text()) == study.best.config


def test_a_configuration_that_is_refused_fails_only_its_trial_unless_all_are():
    def objective(config):
        if config["x"] == 0:
            return "no number"
        if config["x"] < 0.5:
            raise InputError("too small")
        return config["x"]

    study = search(objective, None, strategy="manual", trials=[{"x": 0}, {"x": 0.1}, {"x": 0.7}])
    assert [(trial.state, trial.cause) for trial in study.trials][1:] == [("failed", "too small"), ("finished", None)]
    with pytest.raises(InputError, match="too small"):
        search(objective, {"x": [0.1, 0.2]})


def test_the_time_limit_cuts_jobs_at_an_epochs_end(tmp_path):
    def objective(config):
        while True:
            time.sleep(0.05)
            yield config["x"]

    def skip_ahead(trial, epoch, metrics):
        study.history.time_limit = 0.1 if epoch == 3 else 1000

    study = hpsearch.Study(SPACE, "random", epochs=1000, goal="minimize", time="1h", pausable=False)
    run_studies([study], Workload(FunctionObjective(objective, True)), RunOptions(workers=0), on_result=skip_ahead)
    assert (study.stop_reason, study.history.spent, study.outcome["trial"]) == ("the time is up", 3, 0)


def model_objective(scores, breaks=lambda x, epoch: False):
    """Its "model" names the training and epoch that it came from."""

    class Run(Training):
        def __init__(self, setup):
            self.setup, self.epoch = setup, 0

        def step(self):
            self.epoch += 1
            assert not breaks(self.setup.config["x"], self.epoch)
            return scores(self.setup.config["x"], self.setup.seed) + abs(self.epoch - 2)

        def snapshot(self):
            return f"{self.setup.config['x']} {self.setup.seed} {self.epoch}".encode()

    class Models(Objective):
        makes_models, pausable = True, False

        def start(self, setup):
            return Run(setup)

        def deliver(self, config, snapshot, folder):
            (folder / "model.txt").write_bytes(snapshot)
            return {"test_score": time.time()}

    return Models()


def test_the_winner_is_chosen_on_fresh_seeds_and_only_it_is_tested_once(search_on_ray, tmp_path):
    options = {"strategy": "manual", "trials": [{"x": x} for x in range(20)], "epochs": 3, "path": tmp_path}
    lucky_seed = hpsearch.Study(None, "manual", goal="minimize", trials=[{"x": 0}]).ask().seed
    objective = model_objective(lambda x, seed: 0 if seed == lucky_seed else abs(x - 5) + 1 + seed % 97 / 1000)
    study = search_on_ray(objective, None, **options)
    outcome = study.outcome
    assert (study.history.leader.number, study.best.trial, outcome["trial"], len(study.trials)) == (0, 5, 5, 20)
    assert [(row["trial"], len(row["values"])) for row in outcome["finalists"]] == [(5, 2), (0, 2)]
    assert outcome["finalist_epochs"] == study.history.spent / 5
    x, seed, epoch = map(int, (tmp_path / "model.txt").read_text().split())
    assert (x, epoch, 1 + seed % 97 / 1000) == (5, 2, min(outcome["finalists"][0]["values"]))
    assert search_on_ray(objective, None, **options).outcome == outcome


def test_without_finalists_the_model_is_the_best_trials_best_epoch(tmp_path):
    study = search(
        model_objective(lambda x, seed: x), strategy="random", budget=10, epochs=3, finalists=0, path=tmp_path
    )
    best = study.trials[study.best.trial]
    assert (tmp_path / "model.txt").read_text() == f"{best.config['x']} {best.seed} 2"
    assert [file.name for file in (tmp_path / "checkpoints").iterdir()] == [f"{best.number}-2.model"]


def test_the_model_of_a_finished_trial_is_kept_while_a_better_one_may_still_break_down(search_on_ray, tmp_path):
    objective = model_objective(lambda x, seed: x, breaks=lambda x, epoch: x == 0 and epoch == 3)
    trials = [{"x": 0}, {"x": 2}, {"x": 1}]
    study = search_on_ray(objective, None, strategy="manual", trials=trials, epochs=3, path=tmp_path)
    assert (tmp_path / "model.txt").read_text() == f"1 {study.trials[2].seed} 2"


def test_a_winner_whose_weights_are_gone_is_trained_again(tmp_path):
    options = {"strategy": "manual", "trials": [{"x": 1}, {"x": 2}], "epochs": 3, "path": tmp_path}
    objective = model_objective(lambda x, seed: x)
    search(objective, None, budget=1, **options)
    shutil.rmtree(tmp_path / "checkpoints")
    assert search(objective, None, budget=2, **options).outcome["finalist_epochs"] == 3
    assert (tmp_path / "model.txt").read_text().split()[::2] == ["1", "2"]


def test_with_the_last_score_the_model_is_the_last_epochs(tmp_path):
    study = search(model_objective(lambda x, seed: x), budget=3, epochs=3, score="last", path=tmp_path)
    assert (tmp_path / "model.txt").read_text().split()[::2] == [str(study.best.config["x"]), "3"]


def test_each_use_of_the_test_split_is_counted_and_told(tmp_path):
    objective = model_objective(lambda x, seed: x)
    for budget in (2, 3, 3, 4):
        study = search(objective, strategy="random", budget=budget, epochs=3, path=tmp_path)
    assert status_of(hpsearch.Study.open(tmp_path))["test_scorings"] == 3
    assert "scored 3 times" in " ".join(result_lines(study))
    assert "scored 3 times" in hpsearch.findings(hpsearch.Analysis(study))["Honest score"]


def test_a_winner_on_fresh_seeds_is_the_winner_everywhere(tmp_path):
    lucky_seed = hpsearch.Study(None, "manual", goal="minimize", trials=[{"x": 0}]).ask().seed
    trials = [{"x": 5}, {"x": 1}, {"x": 2}]

    def objective(config, seed):
        return 0 if seed == lucky_seed else config["x"]

    study = search(objective, None, strategy="manual", trials=trials, finalists=2, path=tmp_path / "s")
    storage = f"sqlite:///{tmp_path}/optuna.db"
    exported = optuna.load_study(study_name=hpsearch.export_optuna(study, storage), storage=storage)
    analysis = hpsearch.Analysis(tmp_path / "s")
    assert (study.best.trial, exported.best_trial.number, analysis.best_ten.trial[0]) == (1, 1, 1)
    assert (study.best.value, exported.best_value, analysis.summary.best[0]) == (1, 1, 1)
    assert [trial.value for trial in exported.trials] == [0, 1, 2]
    assert yaml.safe_load((tmp_path / "s" / "best.yaml").read_text()) == {"x": 1}
    assert list(analysis.trials.winner) == [False, True, False]
    assert "trial 0" not in " ".join(result_lines(study))
    assert hpsearch.import_optuna(storage, tmp_path / "back").best.trial == 1


@pytest.mark.parametrize("ending", ["diverges", "raises"])
def test_finalists_that_break_down_on_fresh_seeds_give_way_to_the_next(tmp_path, ending):
    trials = [{"x": x} for x in range(12)]
    asked = hpsearch.Study(None, "manual", goal="minimize", trials=trials)
    searched = [asked.ask().seed for _ in trials]

    def objective(config, seed):
        yield config["x"]
        stable = config["x"] > 2 or seed in searched
        yield config["x"] if stable else float("nan") if ending == "diverges" else 1 / 0

    study = search(objective, None, strategy="manual", trials=trials, epochs=2, finalists=2, path=tmp_path)
    assert [(row["trial"], row["mean"]) for row in study.outcome["finalists"]][:2] == [(3, 3), (0, None)]
    assert study.best.config == yaml.safe_load((tmp_path / "best.yaml").read_text()) == {"x": 3}
    again = search(objective, None, strategy="manual", trials=trials, epochs=2, finalists=2, path=tmp_path)
    assert again.outcome == study.outcome


def test_a_search_that_is_cut_off_while_its_finalists_train_is_interrupted(tmp_path):
    def watch(stage, workers):
        if stage.study is not study:
            raise KeyboardInterrupt

    with hpsearch.Study(SPACE, "random", 2, goal="minimize", path=tmp_path) as study, pytest.raises(KeyboardInterrupt):
        run_studies(
            [study], Workload(FunctionObjective(lambda config: 0, True)), RunOptions(finalists=2, workers=0), watch
        )
    assert (study.stop_reason, status_of(hpsearch.Study.open(tmp_path))["state"]) == (
        "the budget is spent",
        "interrupted",
    )


def test_what_cannot_work_is_refused_at_once(search_on_ray):
    lock = threading.Lock()
    with pytest.raises(InputError, match="does not fit any node"):
        search_on_ray(lambda config: 0, cpus_per_trial=10_000)
    with pytest.raises(InputError, match="cannot be sent to workers"):
        search_on_ray(lambda config: lock.locked())
    with pytest.raises(InputError, match="did you mean 'workers'"):
        search_on_ray(lambda config: 0, wrokers=1)
    with pytest.raises(InputError, match="it must yield them"):
        search_on_ray(lambda config: 0, epochs=3)
