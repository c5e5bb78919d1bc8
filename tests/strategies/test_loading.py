import subprocess
import sys

import optuna
import pytest

from hpsearch import InputError
from hpsearch.execution.replay import replay
from hpsearch.strategies import make_strategy

PLUGIN = """
from hpsearch import Start
from hpsearch import Strategy

class Count(Strategy):
    def propose(self, history, rng):
        return Start({"x": len(history.trials)})

class Unfinished(Strategy):
    pass

class Other:
    pass
"""


def values_tried(strategy, budget=3):
    parameters = {"x": {"min": 0, "max": 9}}
    arguments = {"parameters": parameters, "strategy": strategy, "budget": budget, "goal": "minimize"}
    return [trial.config["x"] for trial in replay(lambda config: ([config["x"]], [1]), **arguments).trials]


def test_a_file_is_stored_by_its_absolute_path(tmp_path, monkeypatch):
    (tmp_path / "counting.py").write_text(PLUGIN)
    monkeypatch.chdir(tmp_path)
    assert make_strategy("counting.py:Count")[0].model_dump() == f"{tmp_path}/counting.py:Count"
    assert values_tried("counting.py:Count") == [0, 1, 2]


def test_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "installed_counting.py").write_text(PLUGIN)
    (info := tmp_path / "counting-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: counting\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[hpsearch.strategies]\ncount = installed_counting:Count\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert values_tried("count") == [0, 1, 2]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("bayse", "did you mean 'bayes'"),
        ("mine.py:Other", "not a subclass"),
        ("mine.py:Unfinished", "propose"),
        ("mine.py", "a file and a name"),
        (3, "expected a name"),
    ],
)
def test_a_wrong_strategy_is_named(given, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(PLUGIN)
    with pytest.raises(InputError, match=words):
        make_strategy(given)


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("name", ["RandomSampler", "QMCSampler", "NSGAIISampler", "BruteForceSampler"])
def test_any_optuna_sampler(name):
    assert sorted(values_tried(getattr(optuna.samplers, name)(seed=0), budget=20)) == list(range(10))


def test_an_optuna_sampler_decides_the_values():
    assert sorted(values_tried(optuna.samplers.GridSampler({"x": [2, 5, 7]}))) == [2, 5, 7]


def test_importing_the_strategies_loads_no_heavy_library():
    code = "import sys, hpsearch.strategies; sys.exit(bool({'scipy', 'optuna', 'skopt'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
