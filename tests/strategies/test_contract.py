"""Every pair of a sampler and a scheduler passes the contract suite, and so do the example's."""

from pathlib import Path

import pytest

from hpsearch.strategies.builtin import SAMPLERS, SCHEDULERS
from hpsearch.testing import StrategyContract

EXAMPLE = Path(__file__).parents[2] / "experiments" / "own_strategy.py"

# Tested apart below: `manual`, which chooses nothing, and `skopt`, which is slow.
SEARCHES = [f"{one}+{other}" for one in SAMPLERS if one not in ("manual", "skopt") for other in SCHEDULERS]
SEARCHES += [
    "auto",
    pytest.param({"name": "asha", "factor": 2, "first_rung": 2}, id="asha-with-arguments"),
    pytest.param(f"{EXAMPLE}:Climb", id="Climb"),
    pytest.param(f"{EXAMPLE}:Climb+asha", id="Climb+asha"),
    pytest.param(f"bayes+{EXAMPLE}:Median", id="bayes+Median"),
]


class TestPairs(StrategyContract):
    @pytest.fixture(params=SEARCHES)
    def strategy(self, request):
        return request.param


class TestSkopt(StrategyContract):
    budget = 4

    @pytest.fixture(params=SCHEDULERS)
    def strategy(self, request):
        return {"sampler": {"name": "skopt", "n_startup_trials": 3}, "scheduler": request.param}


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_manual_runs_what_is_listed_and_stops(play, scheduler):
    listed = [{"x": 0.25}, {"x": 0.5}]
    study = play(None, lambda config: [3, 2, config["x"]], f"manual+{scheduler}", trials=listed, epochs=3, budget=5)
    assert [(trial.config, trial.reached) for trial in study.trials] == [(config, 3) for config in listed]
    assert study.stop_reason == "every hand-picked trial has run"
