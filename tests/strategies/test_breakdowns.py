"""Curves whose first epochs promise more than their ends keep."""

import math

import numpy as np
import pytest

from hpsearch import State, Study
from hpsearch.execution.replay import replay

UNIT = {"min": 0.0, "max": 1.0}
SPACE = {"rate": {"min": 1e-4, "max": 0.1, "log": True}, "other": UNIT}


def fast_but_unstable(config):
    losses = np.exp(-10 * config["rate"] * np.arange(1, 21)) + 0.2 * (config["other"] - 0.4) ** 2
    if config["rate"] > 0.01:
        losses[5:] = math.nan
    return losses, np.ones(20)


@pytest.mark.parametrize("strategy", ["auto", "asha"])
@pytest.mark.parametrize("seed", range(4))
def test_a_region_that_diverges_late_does_not_take_every_promotion(strategy, seed):
    study = replay(
        fast_but_unstable, parameters=SPACE, strategy=strategy, budget=20, epochs=20, goal="minimize", seed=seed
    )
    assert study.trials[study.best.trial].state is State.FINISHED
    assert 0.006 < study.best.config["rate"] <= 0.01


def test_a_late_failure_counts_too_and_a_reopened_search_chooses_the_same(tmp_path):
    def work(study, jobs=math.inf):
        while jobs and (job := study.ask()):
            jobs -= 1
            for epoch in job.epochs:
                if math.isnan(loss := fast_but_unstable(job.config)[0][epoch - 1]):
                    study.fail(job.trial, "MemoryError")
                    break
                study.tell(job.trial, epoch, loss, 1)
        return study

    arguments = {"parameters": SPACE, "budget": 10, "epochs": 20, "goal": "minimize"}
    unbroken = work(Study(**arguments))
    while not (reopened := work(Study(**arguments, path=tmp_path), 15)).done:
        pass
    assert [(t.config, t.values) for t in reopened.trials] == [(t.config, t.values) for t in unbroken.trials]
    assert unbroken.trials[unbroken.best.trial].state is State.FINISHED


def test_trials_that_were_written_off_are_trained_once_nothing_else_is_left():
    def curves(config):
        return [1 + config["x"], 1 + config["x"], 0 if config["x"] == 2 else math.nan, 0], np.ones(4)

    study = replay(curves, parameters={"x": list(range(30))}, budget=40, epochs=4, goal="minimize")
    assert not any(trial.state is State.PAUSED for trial in study.trials)
    assert study.best.config == {"x": 2}


def test_being_noisy_is_not_rewarded():
    def winner(seed):
        noise = np.random.default_rng(seed).normal

        def curves(config):
            return 1 + 0.1 * config["x"] + noise(0, 0.01 + 0.1 * config["x"], 30), np.ones(30)

        return replay(curves, parameters={"x": UNIT}, budget=20, epochs=30, goal="minimize", seed=seed).best.config["x"]

    assert np.mean([winner(seed) for seed in range(5)]) < 0.4
