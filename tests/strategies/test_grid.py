from collections import Counter

import pytest

from hpsearch import InputError, Study
from hpsearch.execution.replay import replay


def grid(parameters, **arguments):
    return replay(lambda config: ([0.0], [1.0]), parameters=parameters, strategy="grid", goal="minimize", **arguments)


@pytest.mark.parametrize(
    ("spec", "values"),
    [
        ({"min": 1e-5, "max": 1e-1, "log": True}, [1e-5, 1e-4, 1e-3, 1e-2, 1e-1]),
        ({"min": 0.0, "max": 0.4}, [0, 0.1, 0.2, 0.3, 0.4]),
        ({"min": 16, "max": 256, "log": True}, [16, 32, 64, 128, 256]),
        ({"min": 1, "max": 7}, [1, 2, 3, 4, 5, 6, 7]),
        ({"min": 0, "max": 0.6, "step": 0.1}, [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6]),
    ],
)
def test_the_values_of_a_range(spec, values):
    assert sorted(trial.config["x"] for trial in grid({"x": spec}).trials) == values


def test_the_natural_budget_completes_a_conditional_grid():
    parameters = {
        "a": ["p", "q", "r"],
        "b": {"values": [1, 2, 3], "when": {"a": ["p", "q"]}},
        "c": {"min": 0.0, "max": 1.0, "when": {"a": "p", "b": 2}},
        "d": {"values": [0, 1], "when": {"b": 3}},
    }
    on_grid, off_grid = {"a": "r"}, {"a": "p", "b": 2, "c": 0.1}
    study = grid(parameters, trials=[on_grid, off_grid])
    assert len({repr(trial.config) for trial in study.trials}) == study.history.budget == (8 + 4 + 1) + 1
    assert "left out" not in study.stop_reason


def test_a_grid_cut_short_is_spread_and_says_what_it_left_out():
    study = grid({name: [1, 2, 3, 4] for name in "abcd"}, budget=16)
    for name in "abcd":
        assert Counter(trial.config[name] for trial in study.trials) == {1: 4, 2: 4, 3: 4, 4: 4}
    assert "240 of the grid's 256 points were left out" in study.stop_reason


def test_a_vast_grid_needs_a_budget_and_is_never_listed():
    parameters = {f"x{index}": {"min": 1, "max": 100} for index in range(10)}
    with pytest.raises(InputError, match="give a budget"):
        Study(parameters, "grid", goal="minimize")
    assert f"{100**10 - 3:,} of" in grid(parameters, budget=3).stop_reason
