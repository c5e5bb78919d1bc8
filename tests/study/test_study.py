import math
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from hpsearch import Continue, InputError, Start, State, Strategy, Study
from hpsearch.study.lifecycle import Phase, StopReason

SPACE = {"x": {"min": 0.0, "max": 1.0}, "kind": [1, "1", [2, 3]]}


class Script(Strategy):
    stops_early = True

    def __init__(self, *proposals):
        self.proposals = proposals

    def propose(self, history, rng):
        return self.proposals[history.jobs] if history.jobs < len(self.proposals) else None


def new(strategy="random", **options):
    return Study(SPACE, strategy, **{"budget": 3, "epochs": 4, "goal": "minimize"} | options)


def play(study, jobs=math.inf):
    while jobs and (job := study.ask()):
        jobs -= 1
        for epoch in job.epochs:
            study.tell(job.trial, epoch, job.config["x"] + 1 / epoch, seconds=1)
    return study


def start(until):
    return Start({"x": until / 10, "kind": 1}, until)


def test_a_trials_score_can_be_its_best_epoch():
    study = new(goal="maximize", metric="score", score="best")
    job = study.ask()
    for epoch, score in zip(job.epochs, [0.1, np.float32(0.75), 0.75, 0.2], strict=True):
        study.tell(job.trial, epoch, {"score": score, "other": 9, "text": "ignored"})
    assert (study.best.value, study.best.epoch, study.best.trial, study.best.config) == (0.75, 2, 0, job.config)
    assert study.trials[0].state is State.FINISHED
    assert study.epoch_rows()[1][3] == '{"score": 0.75, "other": 9.0}'


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_value_that_is_not_finite_ends_the_trial(bad):
    study = new()
    job = study.ask()
    going_on = [study.tell(0, epoch, value) for epoch, value in zip(job.epochs, [0.5, bad, 0.1, 0.1], strict=True)]
    assert going_on == [True, False, False, False]
    assert (study.trials[0].state, study.best.value, study.history.spent) == (State.DIVERGED, 0.5, 4)


def test_the_budget_counts_trials_however_they_end():
    study = new()
    jobs = [study.ask() for _ in range(4)]
    assert jobs[3] is None
    assert not study.done
    study.fail(0, ValueError("no"))
    study.tell(1, 1, 0.5)
    study.finish(1)
    study.finish(2)
    assert study.done
    assert [(trial.state, trial.charged) for trial in study.trials] == [("failed", 1), ("finished", 1), ("failed", 1)]
    assert (study.stop_reason, study.trials[0].cause) == ("the budget is spent", "no")


def test_reading_done_neither_asks_the_strategy_nor_writes():
    strategy, statements = Script(start(1)), []
    study = play(new(strategy), jobs=1)
    strategy.proposals = None  # asking it now would raise
    study._store._db.set_trace_callback(statements.append)
    assert (study.done, statements) == (False, [])
    strategy.proposals = ()
    assert (study.ask(), study.done, study.ending.reason) == (None, True, StopReason.STRATEGY)


def test_a_study_is_finished_as_its_last_result_is_told(tmp_path):
    play(new(path=tmp_path), jobs=3).close()
    record = Study.open(tmp_path)
    assert (record.done, record.ending.reason, record.phase) == (True, StopReason.BUDGET, Phase.FINISHED)
    with new(path=tmp_path, budget=4) as study:
        assert (study.done, study.phase) == (False, Phase.SEARCHING)


def test_each_change_of_the_settings_is_kept(tmp_path):
    for budget in 3, 3, 5:
        play(new(path=tmp_path, budget=budget)).close()
    with closing(sqlite3.connect(tmp_path / "study.db")) as database:
        rows = database.execute("SELECT after_trials, json_extract(content, '$.budget') FROM settings").fetchall()
    assert rows == [(0, 3), (3, 5)]


def test_jobs_that_are_out_hold_their_share_of_an_epoch_budget():
    study = new(Script(start(3), start(4), start(4), start(4)), budget=2)
    assert [job and job.epochs for job in (study.ask() for _ in range(4))] == [
        range(1, 4),
        range(1, 5),
        range(1, 2),
        None,
    ]


def test_a_forgotten_trial_repeats_its_epochs_at_a_charge_and_keeps_its_curve():
    study = play(new(Script(start(2), Continue(0, 3), Continue(0))), jobs=2)
    study.forget(0)
    job = study.ask()
    for epoch in job.epochs:
        study.tell(0, epoch, 0.0 if epoch < 4 else 0.45)
    assert (job.epochs, study.history.spent) == (range(1, 5), 7)
    assert study.trials[0].values == pytest.approx([1.2, 0.7, 0.2 + 1 / 3, 0.45])


def test_without_pausing_only_the_trial_that_just_paused_goes_on_for_free():
    study = new(Script(start(1), Continue(0, 2), start(1), Continue(0, 3)), pausable=False)
    play(study)
    assert [row[:3] for row in study.job_rows()] == [(0, 1, 1), (0, 2, 2), (1, 1, 1), (0, 1, 3)]


def test_work_lost_to_a_crash_is_redone_without_charge(tmp_path):
    study = new(path=tmp_path)
    first = study.ask()
    study.tell(0, 1, 0.9, saved=True)
    study.tell(0, 2, 0.8)
    study.close()
    assert Study.open(tmp_path).trials[0].state is State.INTERRUPTED

    study = new(path=tmp_path)
    again = study.ask()
    assert (again.trial, again.config, again.seed, again.epochs) == (0, first.config, first.seed, range(2, 5))
    for epoch in again.epochs:
        study.tell(0, epoch, 0.1)
    assert (study.trials[0].values, study.history.spent, len(study.epoch_rows())) == ([0.9, 0.8, 0.1, 0.1], 4, 4)


def test_an_extended_study_equals_one_made_at_once(tmp_path):
    play(new(path=tmp_path, budget=5)).close()
    extended, at_once = play(new(path=tmp_path, budget=10)), play(new(budget=10))
    assert extended.trials == at_once.trials == Study.open(tmp_path).trials
    assert len({trial.seed for trial in extended.trials}) == 10


def test_defaults_and_hand_picked_trials_run_first():
    space = {"x": {"min": 0.0, "max": 1.0, "default": 0.25}}
    study = play(Study(space, "random", 3, goal="minimize", trials=[{"x": 1}]))
    assert [trial.config for trial in study.trials[:2]] == [{"x": 0.25}, {"x": 1.0}]
    assert [trial.origin for trial in study.trials] == ["defaults", "picked", "sampled"]


def test_manual_needs_no_space_or_budget():
    trials = [{"x": 1, "extra": "a"}, {"x": 2}, {"x": 2}]
    assert [trial.config for trial in play(Study(strategy="manual", trials=trials, goal="minimize")).trials] == trials


def test_a_time_limit_ends_the_search():
    now = [0.0]
    study = new(budget=None, time="1m30s", clock=lambda: now[0])
    for now[0] in (0, 89, 90):
        play(study, jobs=1)
    assert (len(study.trials), study.stop_reason) == (2, "the time is up")


def test_changing_a_jobs_config_does_not_change_the_record():
    study = Study({"x": [[1], [2]]}, "random", goal="minimize")
    study.ask().config["x"].append(0)
    assert study.trials[0].config in ({"x": [1]}, {"x": [2]})


def test_threads_may_share_a_study(tmp_path):
    study = new(budget=40, path=tmp_path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(play, [study] * 4))
    assert [trial.reached for trial in Study.open(tmp_path).trials] == [4] * 40


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda study: study.tell(0, 2, 0.1), "must be told epoch 1"),
        (lambda study: study.tell(7, 1, 0.1), "no trial 7"),
        (lambda study: study.tell(0, 1, None), "must be a number"),
        (lambda study: study.tell(0, 1, {"los": 1, "acc": 2}), "did you mean 'los'.*reported los, acc"),
        (lambda study: new(goal=None), "goal"),
        (lambda study: new(goal="maximise"), "did you mean 'maximize'"),
        (lambda study: new(budget=0), "budget"),
        (lambda study: new(epochs=2.5), "epochs"),
        (lambda study: new(metrik="loss"), "unknown argument 'metrik'; did you mean 'metric'"),
        (lambda study: new(workers=2), "unknown argument 'workers'"),
        (lambda study: new(time="soon"), "such as 90s"),
        (lambda study: new("baeys"), "did you mean 'bayes'"),
    ],
)
def test_misuse_is_refused_and_changes_nothing(misuse, message):
    study = new(metric="loss")
    study.ask()
    with pytest.raises(InputError, match=message):
        misuse(study)
    assert study.tell(0, 1, 0.5)


def test_each_epoch_is_on_disk_when_told_and_a_reader_never_blocks(tmp_path):
    study = new(path=tmp_path)
    study.ask()
    with closing(sqlite3.connect(tmp_path / "study.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM epochs").fetchall()
        study.tell(0, 1, 0.5)
        seen = Study.open(tmp_path)
        study.tell(0, 2, 0.4)
    assert (seen.live, seen.trials[0].state, seen.trials[0].values, len(seen.epoch_rows())) == (
        True,
        "running",
        [0.5],
        1,
    )
    assert seen.facts["versions"]["numpy"] == np.__version__


def test_a_second_process_cannot_write_to_a_live_study(tmp_path):
    script = f"import hpsearch; hpsearch.Study({SPACE}, 'random', 3, 4, 'minimize', path={str(tmp_path)!r})"
    with new(path=tmp_path):
        assert (
            "in use by a running search"
            in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr.decode()
        )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("change", [{"goal": "maximize"}, {"metric": "other"}, {"epochs": 5}, {"seed": 1}])
def test_a_changed_study_is_refused_by_naming_the_change(tmp_path, change):
    play(new(path=tmp_path)).close()
    with pytest.raises(InputError, match=f"its {next(iter(change))} changed"):
        new(path=tmp_path, **change)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[: len(content) // 2], "damaged"),
        (lambda content: b"", "damaged"),
        (lambda content: b"not a database" * 100, "damaged"),
        (lambda content: content[:4096] + bytes(len(content) - 4096), "damaged"),
        (lambda content: content[:60] + (99).to_bytes(4) + content[64:], "format 99, from a newer hpsearch"),
    ],
)
def test_a_damaged_or_newer_study_is_refused_and_left_untouched(tmp_path, damage, message):
    play(new(path=tmp_path)).close()
    file = tmp_path / "study.db"
    file.write_bytes(content := damage(file.read_bytes()))
    for opening in (Study.open, lambda path: new(path=path)):
        with pytest.raises(InputError, match=message):
            opening(tmp_path)
    assert file.read_bytes() == content


def test_importing_hpsearch_and_the_command_line_loads_no_heavy_library():
    script = "import sys, hpsearch.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "hpsearch.study.study" in loaded
    assert not {"ray", "keras", "tensorflow", "plotly", "optuna", "pandas", "scipy"} & set(loaded)


def test_a_study_whose_folder_was_taken_over_or_closed_says_so(tmp_path):
    first = new(path=tmp_path)
    job = first.ask()
    second = new(path=tmp_path / ".." / tmp_path.name)
    for write in (first.ask, lambda: first.tell(job.trial, 1, 0.5), lambda: first.fail(job.trial, "no")):
        with pytest.raises(InputError, match="a newer Study in this process has opened that folder"):
            write()
    assert len(play(second).trials) == 3
    second.close()
    with pytest.raises(InputError, match="it has been closed"):
        second.ask()


def test_every_upsert_names_its_column_as_sqlite_before_3_35_demands():
    study, statements = new(), []
    study._store._db.set_trace_callback(statements.append)
    study.add_timings({"steps": 1})
    play(study).add_timings({"steps": 2})
    assert study.timings == {"steps": 3}
    upserts = [statement for statement in statements if "ON CONFLICT" in statement]
    assert upserts
    assert all("ON CONFLICT (" in statement for statement in upserts)


def test_another_study_does_not_wipe_one_whose_trials_all_diverged(tmp_path):
    with new(path=tmp_path) as study:
        study.tell(study.ask().trial, 1, math.nan)
    with pytest.raises(InputError, match="its goal changed"):
        new(path=tmp_path, goal="maximize")
