"""Each way to write a strategy, through each way in: a study file, Python, the flags, `resume` and `compare`."""

import json
import logging
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import optuna
import pandas as pd
import pytest

from hpsearch import InputError, New, Scheduler, SearchError, Study, compare_by_replay
from hpsearch.api.plan import read_plan
from hpsearch.api.resume import plan_to_resume
from hpsearch.comparison.recorded import load_recorded
from hpsearch.strategies.halving.asha import Asha
from hpsearch.strategies.samplers.random import Random
from hpsearch.study.schema import json_schema

EXAMPLE = Path(__file__).parents[2] / "experiments" / "own_strategy.py"
SPACE = {"x": {"min": 0.0, "max": 1.0}}
STUDY = {"objective": "train.py:run", "goal": "minimize", "parameters": SPACE, "epochs": 9, "budget": 8}
TRAIN = "def run(config):\n    for epoch in range(1, 10):\n        yield config['x'] + 1 / epoch\n"

# Each with its label, and the epochs at which its jobs end.
FORMS = [
    ("tpe+asha", "tpe+asha", {1, 3, 9}),
    ({"name": "asha", "factor": 2}, "asha(factor=2)", {1, 2, 4, 9}),
    ({"scheduler": {"name": "asha", "first_rung": 3}}, "asha(first_rung=3)", {3, 9}),
    ({"sampler": {"name": "grid", "levels": 9}}, "grid(levels=9)", {9}),
    ("own.py:Climb+own.py:Median", "own.py:Climb+own.py:Median", {2, 9}),
    (
        {"sampler": "random", "scheduler": {"name": "own.py:Median", "after": 3}},
        "random+own.py:Median(after=3)",
        {3, 9},
    ),
]

# As the docs of release 0.3.0 give it.
RELEASED = '''
from hpsearch import Start, Stop, Strategy


class Climb(Strategy):
    """Five random trials, then steps away from the best so far."""

    def propose(self, history, rng):
        space = history.space
        for attempt in range(1000):
            point = rng.random(len(space.free))  # each free parameter, from 0 to 1
            if history.leader and len(history.trials) >= 5 and attempt < 100:
                point = space.encode(history.leader.config) + rng.normal(0, 0.15, len(point))
            config = space.decode(point)
            if not history.tried(config):
                return Start(config)
        return Stop("everything within reach has been tried")
'''


def curve(config):
    return config["x"] + 1 / np.arange(1, 10)


def train(study):
    """The epochs at which its jobs ended, unless the end of the budget cut one short."""
    ends = set()
    while job := study.ask():
        for epoch in job.epochs:
            study.tell(job.trial, epoch, curve(job.config)[epoch - 1])
        ends |= {job.epochs[-1]} if study.history.epochs_left else set()
    return ends


@pytest.fixture
def write_study(tmp_path):
    def write(folder=tmp_path, **keys):
        folder.mkdir(exist_ok=True)
        shutil.copy(EXAMPLE, folder / "own.py")
        (folder / "train.py").write_text(TRAIN)
        (folder / "study.yaml").write_text(json.dumps(STUDY | keys))
        return folder / "study.yaml"

    return write


@pytest.mark.parametrize(("strategy", "label", "rungs"), FORMS, ids=[label for _, label, _ in FORMS])
def test_a_study_file_and_python_give_one_search_which_resumes_after_a_move(
    strategy, label, rungs, write_study, tmp_path, monkeypatch
):
    jsonschema.validate(STUDY | {"strategy": strategy}, json_schema())
    with read_plan(write_study(tmp_path / "old", strategy=strategy), {}).open(tmp_path / "old" / "out") as study:
        assert train(study) == rungs
    (tmp_path / "old").rename(tmp_path / "new")
    with plan_to_resume(tmp_path / "new" / "out", {"budget": 9}).open(tmp_path / "new" / "out") as resumed:
        assert train(resumed) <= rungs
    assert (str(resumed.settings.strategy), resumed.history.spent) == (label, 81)

    monkeypatch.chdir(tmp_path / "new")
    from_python = Study(SPACE, strategy, 8, 9, "minimize", pausable=study.settings.pausable)
    assert train(from_python) == rungs
    assert [trial.config for trial in from_python.trials] == [trial.config for trial in study.trials]


def test_classes_and_instances_stand_where_names_do(play):
    by_name = {"sampler": "random", "scheduler": {"name": "asha", "factor": 2}}
    forms = [
        by_name,
        {"sampler": Random(), "scheduler": {"name": Asha, "factor": 2}},
        {"sampler": Random, "scheduler": Asha(factor=2)},
    ]
    first, *others = (play(SPACE, curve, form, budget=4, epochs=9).history.results for form in forms)
    assert others == [first, first]


def test_a_study_does_not_go_on_with_other_arguments(tmp_path):
    Study(SPACE, {"name": "asha", "factor": 2}, 2, 9, "minimize", path=tmp_path).close()
    with pytest.raises(InputError, match=r"strategy changed \(from 'asha\(factor=2\)' to 'asha'\)"):
        Study(SPACE, "asha", 2, 9, "minimize", path=tmp_path)


def test_optuna_logs_nothing_under_halving(play, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("optuna"), "propagate", True)
    study = play(SPACE, curve, {"sampler": optuna.samplers.RandomSampler(0), "scheduler": "asha"}, budget=4, epochs=9)
    assert len(study.history.results) > len(study.trials)
    assert not caplog.records


def test_a_plug_in_from_the_released_docs_searches_as_the_example_does(play, tmp_path):
    (tmp_path / "released.py").write_text(RELEASED)
    old, new = (play(SPACE, curve, f"{file}:Climb", budget=9) for file in (tmp_path / "released.py", EXAMPLE))
    assert [trial.config for trial in old.trials] == [trial.config for trial in new.trials]
    with pytest.raises(InputError, match="is a strategy, not a sampler; give it alone"):
        play(SPACE, curve, f"{tmp_path / 'released.py'}:Climb+asha")


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ("asha+tpe", "asha is a scheduler, not a sampler"),
        ("tpe+ahsa", "unknown scheduler 'ahsa'; did you mean 'asha'"),
        ("auto+asha", "auto is not a sampler but a pair"),
        ("tpe+", "expected a name for the scheduler"),
        ({"name": "asha", "factr": 2}, "asha: unknown argument 'factr'; did you mean 'factor'"),
        ({"name": "asha", "factor": 1}, "asha: factor should be greater than or equal to 2, not 1"),
        ({"name": "random", "factor": 2}, "random: unknown argument 'factor'; it takes none"),
        ({"name": "own.py:Climb", "stop": 2}, "own.py:Climb: unknown argument 'stop'; did you mean 'step'"),
        ({"name": "tpe+asha", "factor": 2}, "give each of tpe.asha its own arguments"),
        ({"samplr": "tpe"}, "unknown key 'samplr'; did you mean 'sampler'"),
        ({"asha": {"factor": 2}}, "unknown key 'asha'; write {name: asha, factor: 2}"),
        ({"scheduler": {"factor": 2}}, "the scheduler needs a `name`"),
    ],
)
def test_a_mistake_is_named_with_its_place(strategy, message, write_study):
    with pytest.raises(InputError, match=f"study.yaml: strategy: {message}"):
        read_plan(write_study(strategy=strategy), {})


@pytest.mark.parametrize("rungs", [[], [1, 3], [3, 1, 9], [0, 9], [9, 9]])
def test_a_schedulers_wrong_rungs_are_named(rungs, play):
    class Wrong(Scheduler):
        def rungs(self, epochs):
            return rungs

        def schedule(self, history, can_start, rng):
            return New()

    with pytest.raises(SearchError, match=r"Wrong\.rungs must return rising epochs, of which the last is 9"):
        play(SPACE, curve, Wrong, epochs=9)


def test_the_flag_takes_arguments_in_braces(cli, write_study):
    def error(strategy):
        return cli("run", write_study(), "--strategy", strategy, status=2).stderr

    strategy = "{sampler: own.py:Climb, scheduler: {name: asha, factor: 2}}"
    said = cli("run", write_study(workers=0, budget=2), "--strategy", strategy).stdout
    assert "strategy own.py:Climb+asha(factor=2)," in said
    assert error("{sampler: own.py:Climb, scheduler: {name: asha, factor: 1}}") == (
        "error: --strategy: asha: factor should be greater than or equal to 2, not 1\n"
    )
    assert error("{name: asha") == "error: --strategy, line 1: a comma or the closing '}' is missing\n"


def test_the_compare_command_takes_every_form(cli, write_study, tmp_path):
    write_study()
    strategies = "random+asha, {name: asha, factor: 2},{sampler: {name: own.py:Climb, step: 0.3}}"
    cli("compare", "--replay", "--strategies", strategies, "--seeds", 1, "--budget", 2, "--out", "out")
    labels = pd.read_csv(tmp_path / "out" / "runs.csv").strategy
    assert list(labels) == ["random+asha", "asha(factor=2)", "own.py:Climb(step=0.3)"]


def test_a_comparison_knows_manual_in_a_pair_and_refuses_instances(play):
    recorded = play(SPACE, curve, budget=20, epochs=9, trials=[{"x": 0.0}])
    runs = compare_by_replay(recorded, [{"sampler": "manual"}, {"name": Asha, "factor": 2}], 1, 2).runs
    assert list(runs.strategy) == ["manual", "Asha(factor=2)"]
    assert runs.best[0] == recorded.trials[0].value < runs.best[1]
    with pytest.raises(InputError, match="strategies: Asha is an instance, but each search needs a fresh one"):
        compare_by_replay(recorded, ["random", {"sampler": "random", "scheduler": Asha()}])


@pytest.mark.parametrize(
    ("strategy", "adaptive"),
    [("random+asha", False), ("asha", False), ({"name": "grid", "levels": 20}, False), ("tpe+full", True)],
)
def test_replay_warns_only_of_a_sampler_that_follows_results(strategy, adaptive, play):
    notes = load_recorded(play(SPACE, curve, strategy, budget=20)).notes
    assert any("gather where" in note for note in notes) == adaptive


@pytest.mark.parametrize("folder", ["c++", "./a+b"])
@pytest.mark.parametrize("scheduler", ["", "+asha"])
def test_a_plus_in_a_folders_name_does_not_make_a_pair(tmp_path, monkeypatch, folder, scheduler):
    monkeypatch.chdir(tmp_path)
    Path(folder).mkdir()
    shutil.copy(EXAMPLE, Path(folder, "own.py"))
    Study(SPACE, f"{folder}/own.py:Climb{scheduler}", goal="minimize", path="study").close()
    assert str(Study.open("study").settings.strategy) == f"own.py:Climb{scheduler}"
