"""What every strategy owes its users, plug-ins included."""

import math
from pathlib import Path

import numpy as np
import pytest

from hpsearch import State, Study
from hpsearch.execution.replay import replay

EXAMPLE = f"{Path(__file__).parents[2] / 'experiments' / 'own_strategy.py'}:Climb"
SEARCHES = ["grid", "random", "bayes", "asha", "auto", "tpe", "skopt", pytest.param(EXAMPLE, id="plug-in")]
each_strategy = pytest.mark.parametrize("strategy", SEARCHES)

MIXED = {
    "rate": {"min": 1e-4, "max": 1e-1, "log": True},
    "dropout": {"min": 0, "max": 0.5, "step": 0.1},
    "units": {"min": 16, "max": 512, "log": True},
    "odd": {"values": [1, "1", True, None, [64, 32]]},
    "optimizer": ["sgd", "adam"],
    "momentum": {"values": [0, 0.9], "when": {"optimizer": "sgd"}},
    "kernel": 3,
}
SMALL = {
    "depth": {"min": 1, "max": 4},
    "optimizer": ["sgd", "adam"],
    "momentum": {"values": [0, 0.9], "when": {"optimizer": "sgd"}},
}
PLANE = {"x": {"min": 0.0, "max": 1.0}, "y": {"min": 0.0, "max": 1.0}}
EPOCHS = 6


def curves(config):
    level = sum(math.sin(3 * value) for value in config.values() if type(value) in (int, float))
    return level + 1 / np.arange(1, EPOCHS + 1), np.full(EPOCHS, 2 + math.sin(level))


def search(strategy, parameters, curves=curves, **arguments):
    arguments = {"budget": 12, "epochs": EPOCHS, "goal": "minimize"} | arguments
    return replay(curves, strategy=strategy, parameters=parameters, **arguments)


def work(study, jobs=math.inf):
    while jobs > 0 and (job := study.ask()):
        jobs -= 1
        for epoch in job.epochs:
            study.tell(job.trial, epoch, curves(job.config)[0][epoch - 1], 1.0)
    return story(study)


def story(study):
    return [(repr(trial.config), list(trial.values)) for trial in study.trials]


@each_strategy
def test_values_are_valid_and_the_budget_is_used(strategy):
    study = search(strategy, MIXED, workers=2)
    for config in (trial.config for trial in study.trials):
        assert type(config["rate"]) is float and 1e-4 <= config["rate"] <= 1e-1
        assert config["dropout"] in (0, 0.1, 0.2, 0.3, 0.4, 0.5)
        assert type(config["units"]) is int and 16 <= config["units"] <= 512
        assert repr(config["odd"]) in ("1", "'1'", "True", "None", "[64, 32]")
        assert ("momentum" in config) == (config["optimizer"] == "sgd")
        assert config["kernel"] == 3
    assert study.history.spent == 12 * EPOCHS
    assert study.strategy.stops_early or len(study.trials) == 12


@each_strategy
@pytest.mark.parametrize("workers", [1, 5])
def test_a_discrete_space_is_used_up_without_repeats(strategy, workers):
    study = search(strategy, SMALL, budget=50, workers=workers)
    assert len({repr(trial.config) for trial in study.trials}) == len(study.trials) == 12
    assert all(trial.state is State.FINISHED for trial in study.trials)
    assert "has been tried" in study.stop_reason


@each_strategy
def test_a_space_of_one_configuration_has_one_trial(strategy):
    study = search(strategy, {"kernel": 3})
    assert [(trial.config, trial.reached) for trial in study.trials] == [({"kernel": 3}, EPOCHS)]


@each_strategy
@pytest.mark.parametrize("goal", ["minimize", "maximize"])
def test_scores_that_are_not_finite_never_win(strategy, goal):
    def broken(config):
        bad = [[math.nan], [math.inf], [-math.inf], [], None, None][int(config["x"] * 997 + config["y"] * 389) % 6]
        return curves(config) if bad is None else (bad, [1.0])

    study = search(strategy, PLANE, broken, goal=goal)
    finite = [value for trial in study.trials for value in trial.values if math.isfinite(value)]
    assert len(finite) < study.history.spent
    ends = [trial.values[-1] for trial in study.trials if trial.state == "finished"]
    assert study.best.value == (min if goal == "minimize" else max)(filter(math.isfinite, ends))


@each_strategy
@pytest.mark.parametrize("values", [[math.nan], [1.0], [1e308, -1e308, 0.0, 1e-320]], ids=["nan", "flat", "vast"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_degenerate_scores_do_not_stop_a_search(strategy, values):
    def degenerate(config):
        return [values[int(config["x"] * 997) % len(values)]] * EPOCHS, [0.0] * EPOCHS

    assert search(strategy, PLANE, degenerate, budget=11).stop_reason.startswith("the budget is spent")


@each_strategy
def test_one_seed_gives_one_search(strategy):
    first, again, other = (story(search(strategy, PLANE, seed=seed, budget=11, workers=2)) for seed in (1, 1, 2))
    assert first == again != other


@each_strategy
def test_a_reopened_search_equals_an_unbroken_one(strategy, tmp_path):
    arguments = {"parameters": MIXED, "strategy": strategy, "budget": 12, "epochs": EPOCHS, "goal": "minimize"}
    done = False
    while not done:
        with Study(**arguments, path=tmp_path) as study:
            broken, done = work(study, jobs=7), study.done
    assert broken == work(Study(**arguments))


@each_strategy
def test_an_extended_budget_loses_and_repeats_nothing(strategy, tmp_path):
    arguments = {"parameters": MIXED, "strategy": strategy, "epochs": EPOCHS, "goal": "minimize"}
    with Study(**arguments, budget=5, path=tmp_path) as study:
        before = work(study)
    with Study(**arguments, budget=10, path=tmp_path) as study:
        after = work(study)
    for (config, values), (same, more) in zip(before, after, strict=False):
        assert (config, values) == (same, more[: len(values)])
    assert len(dict(after)) == len(after) > len(before)
    assert sum(len(values) for _, values in after) == study.history.spent == 10 * EPOCHS
    assert study.strategy.stops_early or after == work(Study(**arguments, budget=10))


@each_strategy
def test_defaults_and_hand_picked_trials_come_first_and_only_once(strategy):
    parameters = SMALL | {"depth": {"min": 1, "max": 4, "default": 3}}
    study = search(strategy, parameters, trials=[{"depth": 1, "optimizer": "adam"}], budget=20)
    assert [trial.config["depth"] for trial in study.trials[:2]] == [3, 1]
    assert len({repr(trial.config) for trial in study.trials}) == len(study.trials) == 12


def test_manual_runs_what_is_listed_and_stops():
    listed = [{"x": 0.25}, {"x": 0.5}]
    study = search("manual", None, trials=listed)
    assert [trial.config for trial in study.trials] == listed
    assert study.stop_reason == "every hand-picked trial has run"
