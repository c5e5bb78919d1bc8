"""What every strategy owes its users, checked on made-up learning curves and a simulated clock."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from hpsearch.execution.replay import Curves, replay
from hpsearch.history import State
from hpsearch.space.values import Config
from hpsearch.study.lifecycle import StopReason
from hpsearch.study.study import Study

_OPTIMIZER = {"optimizer": ["sgd", "adam"], "momentum": {"values": [0, 0.9], "when": {"optimizer": "sgd"}}}
MIXED = {
    "rate": {"min": 1e-4, "max": 1e-1, "log": True},
    "dropout": {"min": 0, "max": 0.5, "step": 0.1},
    "units": {"min": 16, "max": 512, "log": True},
    "odd": {"values": [1, "1", True, None, [64, 32]]},
    **_OPTIMIZER,
    "kernel": 3,
}
SMALL = {"depth": {"min": 1, "max": 4}, **_OPTIMIZER}  # 12 configurations
PLANE = {"x": {"min": 0.0, "max": 1.0}, "y": {"min": 0.0, "max": 1.0}}
EPOCHS = 6

Curve = tuple[list[float], list[float]]  # the metric after each epoch, and each epoch's seconds
Trace = list[tuple[str, list[float]]]  # each trial's configuration and values


class StrategyContract:
    """Subclass it under a name that pytest collects, with a fixture `strategy`.

    The fixture returns whatever `Study` takes as its strategy, but no instance, since each search needs a fresh one.
    """

    budget = 12  # in full trainings: enough to get past a model's start-up trials

    def test_values_are_valid_and_the_budget_is_used(self, strategy: Any) -> None:
        study = self._search(strategy, MIXED, workers=2)
        for config in (trial.config for trial in study.trials):
            assert type(config["rate"]) is float and 1e-4 <= config["rate"] <= 1e-1
            assert config["dropout"] in (0, 0.1, 0.2, 0.3, 0.4, 0.5)
            assert type(config["units"]) is int and 16 <= config["units"] <= 512
            assert repr(config["odd"]) in ("1", "'1'", "True", "None", "[64, 32]")
            assert ("momentum" in config) == (config["optimizer"] == "sgd")
            assert config["kernel"] == 3
        assert study.history.spent == self.budget * EPOCHS
        assert study.strategy.stops_early or len(study.trials) == self.budget
        assert study.history.any_finished

    @pytest.mark.parametrize("workers", [1, 5])
    def test_a_discrete_space_is_used_up_without_repeats(self, strategy: Any, workers: int) -> None:
        study = self._search(strategy, SMALL, budget=50, workers=workers)
        assert len({repr(trial.config) for trial in study.trials}) == len(study.trials) == 12
        assert all(trial.state is State.FINISHED for trial in study.trials)
        assert study.ending and study.ending.reason in (StopReason.EXHAUSTED, StopReason.STRATEGY)

    @pytest.mark.parametrize("epochs", [1, EPOCHS])
    def test_a_space_of_one_configuration_has_one_trial(self, strategy: Any, epochs: int) -> None:
        study = self._search(strategy, {"kernel": 3}, epochs=epochs)
        assert [(trial.config, trial.reached) for trial in study.trials] == [({"kernel": 3}, epochs)]

    @pytest.mark.parametrize("goal", ["minimize", "maximize"])
    def test_scores_that_are_not_finite_never_win(self, strategy: Any, goal: str) -> None:
        def broken(config: Config) -> Curve:
            kinds: list[list[float] | None] = [[math.nan], [math.inf], [-math.inf], [], None, None]
            bad = kinds[int(config["x"] * 997 + config["y"] * 389) % len(kinds)]
            return _smooth(config) if bad is None else (bad, [1.0])

        one_of_each = [{"x": 0.0, "y": 0.0}, {"x": 0.0, "y": 1.0}]  # broken and sound, whatever the strategy picks
        study = self._search(strategy, PLANE, broken, goal=goal, trials=one_of_each)
        assert any(trial.broken for trial in study.trials)
        ends = [trial.values[-1] for trial in study.trials if trial.state is State.FINISHED]
        assert study.best and study.best.value == (min if goal == "minimize" else max)(filter(math.isfinite, ends))

    @pytest.mark.parametrize("values", [[math.nan], [1.0], [1e308, -1e308, 0.0, 1e-320]], ids=["nan", "flat", "vast"])
    @pytest.mark.filterwarnings("error::RuntimeWarning")
    def test_degenerate_scores_do_not_stop_a_search(self, strategy: Any, values: list[float]) -> None:
        def degenerate(config: Config) -> Curve:
            return [values[int(config["x"] * 997) % len(values)]] * EPOCHS, [0.0] * EPOCHS

        ending = self._search(strategy, PLANE, degenerate).ending
        assert ending and ending.reason in (StopReason.BUDGET, StopReason.EXHAUSTED)  # a grid may run out first

    def test_one_seed_gives_one_search(self, strategy: Any) -> None:
        first, again = (_trace(self._search(strategy, PLANE, seed=1, workers=2)) for _ in range(2))
        assert first == again

    def test_another_seed_gives_another_search(self, strategy: Any) -> None:
        one, other = (_trace(self._search(strategy, PLANE, seed=seed, budget=3)) for seed in (1, 2))
        assert one != other

    def test_a_reopened_search_equals_an_unbroken_one(self, strategy: Any, tmp_path: Path) -> None:
        done = False
        while not done:
            with _study(strategy, self.budget, tmp_path) as study:
                reopened, done = _train(study, jobs=7), study.done
        assert reopened == _train(_study(strategy, self.budget))

    def test_an_extended_budget_loses_and_repeats_nothing(self, strategy: Any, tmp_path: Path) -> None:
        with _study(strategy, self.budget // 2, tmp_path) as study:
            before = _train(study)
        with _study(strategy, self.budget, tmp_path) as study:
            after = _train(study)
        for (config, values), (same, more) in zip(before, after, strict=False):
            assert (config, values) == (same, more[: len(values)])
        assert len(dict(after)) == len(after) > len(before)
        assert sum(len(values) for _, values in after) == study.history.spent == self.budget * EPOCHS
        assert study.strategy.stops_early or after == _train(_study(strategy, self.budget))

    def test_defaults_and_hand_picked_trials_come_first_and_only_once(self, strategy: Any) -> None:
        parameters = SMALL | {"depth": {"min": 1, "max": 4, "default": 3}}
        study = self._search(strategy, parameters, trials=[{"depth": 1, "optimizer": "adam"}], budget=20)
        assert [trial.config["depth"] for trial in study.trials[:2]] == [3, 1]
        assert len({repr(trial.config) for trial in study.trials}) == len(study.trials) == 12

    def _search(self, strategy: Any, parameters: Config, curves: Curves | None = None, **arguments: Any) -> Study:
        arguments = {"budget": self.budget, "epochs": EPOCHS, "goal": "minimize", **arguments}
        return replay(curves or _smooth, strategy=strategy, parameters=parameters, **arguments)


def _smooth(config: Config) -> Curve:
    level = sum(math.sin(3 * value) for value in config.values() if type(value) in (int, float))
    return (level + 1 / np.arange(1, EPOCHS + 1)).tolist(), [2 + math.sin(level)] * EPOCHS


def _study(strategy: Any, budget: int, path: Path | None = None) -> Study:
    return Study(MIXED, strategy, budget, EPOCHS, "minimize", path=path)


def _train(study: Study, jobs: float = math.inf) -> Trace:
    """Runs up to this many jobs, one at a time."""
    while jobs > 0 and (job := study.ask()):
        jobs -= 1
        values, _ = _smooth(job.config)
        for epoch in job.epochs:
            study.tell(job.trial, epoch, values[epoch - 1], 1.0)
    return _trace(study)


def _trace(study: Study) -> Trace:
    return [(repr(trial.config), list(trial.values)) for trial in study.trials]
