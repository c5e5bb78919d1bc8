"""Going on with a study after its code or its study file has changed."""

import json

import pytest

import hpsearch
from hpsearch import InputError, State, Study
from hpsearch.api.plan import read_plan
from hpsearch.api.resume import plan_to_resume

SPACE = {"x": {"min": 0.0, "max": 1.0}}
STUDY = "goal: minimize\nstrategy: random\nbudget: 2\nworkers: 0\nparameters:\n  x: {min: 0.0, max: 1.0}\n"
NETS = """
import keras

def build(config):
    layers = [keras.layers.Flatten(), keras.layers.Dropout(0.1), keras.layers.Dense(10)]
    model = keras.Sequential(layers)
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model
"""


def test_an_edit_is_refused_by_name_unless_it_is_called_harmless(cli, tmp_path):
    (tmp_path / "train.py").write_text("def run(config):\n    return config['x']\n")
    (tmp_path / "study.yaml").write_text("objective: train.py:run\n" + STUDY)
    cli("run", "study.yaml", "--out", "s")
    (tmp_path / "train.py").write_text("def run(config):\n    return config['x'] * 1\n")
    before = (tmp_path / "s" / "study.db").read_bytes()
    assert "its code changed: run in train.py" in cli("resume", "s", "--budget", 3, status=2).stderr
    assert (tmp_path / "s" / "study.db").read_bytes() == before
    assert "called harmless: run in train.py" in cli("resume", "s", "--budget", 3, "--harmless-edit").stdout
    cli("resume", "s")
    status = json.loads(cli("status", "s", "--json").stdout)
    assert [(edit["changed"], edit["after_trials"]) for edit in status["edits"]] == [(["run in train.py"], 2)]
    assert status["trials"] == 3


def test_a_search_whose_trials_all_failed_resumes_with_the_mended_study_file(cli, tmp_path):
    (tmp_path / "train.py").write_text("print(0.5)\n")
    (tmp_path / "study.yaml").write_text("command: [python, trian.py]\n" + STUDY)
    assert "Once mended: hpsearch resume s" in cli("run", "study.yaml", "--budget", 3, "--out", "s", status=1).stderr
    (tmp_path / "study.yaml").write_text("command: [python, train.py]\n" + STUDY.replace(" x:", " y:"))
    cli("resume", "s")
    assert [(list(trial.config), trial.value) for trial in Study.open(tmp_path / "s").trials] == [(["y"], 0.5)] * 3


def begun(tmp_path, files, fails=False):
    """A study of the command line's, with one result."""
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with read_plan(tmp_path / "study.yaml", {}).open(tmp_path / "s") as study:
        study.tell(study.ask().trial, 1, 0.5)
        if fails:
            study.fail(study.ask().trial, "no")
    return tmp_path / "s"


def test_old_weights_do_not_go_into_an_edited_network(tmp_path):
    folder = begun(tmp_path, {"nets.py": NETS, "study.yaml": "model: nets.py:build\nepochs: 1\n" + STUDY})
    (tmp_path / "nets.py").write_text(NETS.replace("keras.layers.Dropout(0.1), ", ""))
    with pytest.raises(InputError, match=r"its code changed: build in nets\.py"):
        plan_to_resume(folder, {"budget": 5}).open(folder)


@pytest.mark.parametrize("stopped_by_failure", [False, True])
def test_once_there_are_results_a_changed_command_counts_only_as_a_mend(tmp_path, stopped_by_failure):
    folder = begun(tmp_path, {"study.yaml": "command: [echo, old]\n" + STUDY}, stopped_by_failure)
    (tmp_path / "study.yaml").write_text("command: [echo, new]\n" + STUDY)
    plan = plan_to_resume(folder, {})
    if stopped_by_failure:
        with pytest.raises(InputError, match="its code changed: the command"):
            plan.open(folder)
    else:
        assert plan.settings.objective.command == ["echo", "old"]
        assert "study.yaml has changed" in plan.notes[0]
    with plan_to_resume(folder, {}, harmless_edit=True).open(folder) as study:
        assert (study.settings.objective.command, study.best.value) == (["echo", "new"], 0.5)


def test_ask_and_tell_does_not_make_a_study_forget_its_objective(tmp_path):
    folder = begun(tmp_path, {"job.sh": "echo 1", "study.yaml": "command: [sh, job.sh]\n" + STUDY})
    Study(SPACE, "random", 5, goal="minimize", path=folder).close()
    plan = plan_to_resume(folder, {})
    assert (plan.settings.objective.command, plan.settings.budget) == (["sh", "job.sh"], 5)
    (tmp_path / "job.sh").write_text("echo 2")
    with pytest.raises(InputError, match=r"its code changed: job\.sh"):
        plan_to_resume(folder, {}).open(folder)


class TestFromPython:
    def search(self, objective, path, **options):
        options = {"budget": 2, "workers": 0, "progress": False} | options
        return hpsearch.search(objective, SPACE, goal="minimize", path=path, **options)

    def test_another_function_is_refused_and_the_same_one_extends(self, tmp_path):
        self.search(lambda config: config["x"], tmp_path)
        with pytest.raises(InputError, match=r"its code changed: <lambda> in test_edits\.py"):
            self.search(lambda config: -config["x"], tmp_path)
        assert len(self.search(lambda config: config["x"], tmp_path, budget=3).trials) == 3
        assert len(self.search(lambda config: +config["x"], tmp_path, budget=4, harmless_edit=True).trials) == 4

    def test_trials_that_all_failed_late_run_again_with_the_mended_code(self, tmp_path):
        def broken(config):
            yield 1
            raise OSError("no such folder")

        def mended(config):
            yield from (3, 2)

        options = {"epochs": 2, "strategy": "random"}
        assert not self.search(broken, tmp_path, **options).best.finished
        assert (tmp_path / "best.yaml").read_text().startswith("# No trial ran to its end: trial 0 failed after 1 of 2")
        study = self.search(mended, tmp_path, **options)
        assert [(trial.state, trial.values) for trial in study.trials] == [(State.FINISHED, [3, 2])] * 2
        assert len(Study.open(tmp_path).epoch_rows()) == 4
        [earlier] = (tmp_path / "earlier").iterdir()
        assert [trial.values for trial in Study.open(earlier).trials] == [[1], [1]]
