"""The examples in experiments/own_code, run as their first lines say."""

import json
import runpy
from pathlib import Path

import pandas as pd
import pytest

from hpsearch import Study
from hpsearch.objectives.function import FunctionObjective
from hpsearch.objectives.protocol import Setup

EXAMPLES = Path(__file__).parents[2] / "experiments" / "own_code"


def test_the_program(cli, tmp_path):
    lines = cli("run", EXAMPLES / "program.yaml", "--out", "study").stdout.splitlines()
    assert "at most 200 epochs" in lines[1]
    assert [line.split()[0] for line in lines[-3:]] == ["Best", "Settings:", "Files:"]
    status = json.loads(cli("status", "study", "--json").stdout)
    assert (status["state"], status["states"]["failed"]) == ("finished", 0)
    assert status["best"]["value"] < 0.1
    assert (tmp_path / "study/logs/trial-0.log").read_text().startswith("epoch 1: loss=")
    cli("export", "study", "trials.csv")
    assert pd.read_csv(tmp_path / "trials.csv").value.min() == pytest.approx(status["best"]["value"])


@pytest.mark.usefixtures("ray_running")
def test_scikit_learn():
    study = runpy.run_path(str(EXAMPLES / "sklearn_forest.py"), run_name="__main__")["study"]
    assert study.outcome["value"] > 0.9
    assert len(study.outcome["finalists"]) == 2


def test_pytorch_pauses_without_changing_its_curve(cli, tmp_path):
    pytest.importorskip("torch")
    cli("run", EXAMPLES / "torch_mlp.yaml", "--budget", 5, "--out", "study")
    study = Study.open(tmp_path / "study")
    continued = study.trials[next(trial for trial, first, *_ in reversed(study.job_rows()) if first > 1)]
    objective = FunctionObjective(runpy.run_path(str(EXAMPLES / "torch_mlp.py"))["train"], epochs_stated=True)
    unbroken = objective.start(Setup(continued.config, continued.seed, 27))
    assert [unbroken.step()["val_accuracy"] for _ in continued.values] == continued.values
