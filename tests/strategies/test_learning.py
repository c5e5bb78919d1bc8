"""What the strategies that learn must get out of a history. The searches are seeded and simulated."""

import math

import numpy as np
import pytest

from hpsearch import State
from hpsearch.execution.replay import replay

CUBE = {name: {"min": 0.0, "max": 1.0} for name in "xyz"}
EPOCHS = np.arange(1, 28)
SEEDS = range(5)


def bowl(config):
    return (config["x"] - 0.8) ** 2 + (config["y"] - 0.3) ** 2


def falling(config):
    return bowl(config) + 0.05 / EPOCHS, np.ones(27)


def search(strategy, curves=falling, **arguments):
    return replay(curves, strategy=strategy, **{"parameters": CUBE, "epochs": 27, "goal": "minimize"} | arguments)


def miss(strategy, curves=falling, **arguments):
    return np.mean([bowl(search(strategy, curves, seed=seed, **arguments).best.config) for seed in SEEDS])


def test_bayes_refines_a_smooth_optimum():
    assert miss("bayes", budget=50) < 1e-4


def test_maximizing_mirrors_minimizing():
    up = search("auto", lambda config: (-falling(config)[0], np.ones(27)), goal="maximize", budget=5)
    assert [trial.config for trial in up.trials] == [trial.config for trial in search("auto", budget=5).trials]


def test_with_one_epoch_auto_is_bayes():
    auto, bayes = ([trial.config for trial in search(name, epochs=1, budget=20).trials] for name in ("auto", "bayes"))
    assert auto == bayes


@pytest.mark.parametrize("strategy", ["asha", "auto"])
@pytest.mark.parametrize("pausable", [True, False])
def test_stopping_early_beats_random_search(strategy, pausable):
    assert miss(strategy, budget=8, pausable=pausable) < miss("random", budget=8) / 2


@pytest.mark.parametrize("strategy", ["asha", "auto"])
@pytest.mark.parametrize("limit", [{"budget": 1}, {"budget": 2}, {"budget": 9}, {"time": 150}], ids=str)
@pytest.mark.parametrize("workers", [1, 4])
def test_the_winner_is_fully_trained(strategy, limit, workers):
    def slow(config):
        return bowl(config) + 1 / EPOCHS**0.3, np.ones(27)

    assert search(strategy, slow, workers=workers, **limit).history.leader.state is State.FINISHED


def test_auto_looks_around_less_before_it_goes_on_with_short_trainings():
    def started_before_the_first_promotion(epochs):
        results = search("auto", budget=10, epochs=epochs).history.results
        return next(index for index, (_, reached) in enumerate(results) if reached > 1)

    assert [started_before_the_first_promotion(epochs) for epochs in (5, 9, 18, 27)] == [6, 6, 12, 12]


def test_auto_stops_trusting_early_epochs_that_mislead():
    def misleading(config):
        return np.where(EPOCHS < 4, 2 - 0.01 * bowl(config), bowl(config) + 1 / EPOCHS), np.ones(27)

    assert miss("auto", misleading, budget=10) < miss("asha", misleading, budget=10) / 4


def test_in_a_covered_space_auto_trains_on_instead_of_starting_near_copies():
    def started(parameters):
        return len(search("auto", parameters=parameters, budget=20).trials)

    assert started({name: CUBE[name] for name in "xy"}) < started(CUBE | dict.fromkeys("uvw", CUBE["x"])) / 2


@pytest.mark.parametrize("strategy", ["asha", "auto"])
def test_no_worker_waits_before_the_last_jobs(strategy):
    jobs = search(strategy, budget=40, workers=8).job_rows()
    starts, ends = sorted(job[5] for job in jobs), sorted(job[6] for job in jobs)
    assert starts[8:-8] == ends[:-16]


def test_parallel_proposals_keep_apart():
    study = search("bayes", budget=24, workers=8)
    batch = study.history.points[8:16]
    assert min(math.dist(a, b) for index, a in enumerate(batch) for b in batch[:index]) > 0.05


@pytest.mark.parametrize(("strategy", "budget"), [("bayes", 60), ("auto", 6)])
@pytest.mark.parametrize("broken", [[math.nan], []], ids=["diverges", "fails"])
def test_a_region_that_breaks_down_is_avoided(strategy, budget, broken):
    study = search(strategy, lambda config: (broken, [1]) if config["z"] > 0.5 else falling(config), budget=budget)
    assert np.mean([trial.config["z"] > 0.5 for trial in study.trials[20:]]) < 0.3


def test_the_better_branch_of_a_conditional_space_is_found():
    parameters = {
        "kind": ["a", "b", "c"],
        **{name: CUBE[name] | {"when": {"kind": "b"}} for name in "xy"},
        "z": CUBE["z"] | {"when": {"kind": ["a", "c"]}},
    }

    def branched(config):
        return [bowl(config) if config["kind"] == "b" else 0.3 + config["z"]], [1]

    assert miss("bayes", branched, parameters=parameters, epochs=1, budget=40) < 1e-3


@pytest.mark.parametrize(("strategy", "budget"), [("bayes", 4), ("auto", 2)])
@pytest.mark.parametrize(
    "changes",
    [{}, {"x": {"min": 0.5, "max": 1.0}}, {"y": {"min": -1.0, "max": 2.0}}, {"z": [0, 7], "new": ["a", "b"]}],
    ids=["same", "narrowed", "widened", "other"],
)
def test_a_warm_start_beats_a_cold_one(strategy, budget, changes):
    arguments = {"parameters": CUBE | changes, "budget": budget}
    earlier = search("auto", budget=10, epochs=20, seed=99)
    assert miss(strategy, warm_start=earlier, **arguments) < miss(strategy, **arguments) / 2


@pytest.mark.parametrize("strategy", ["bayes", "auto"])
def test_a_warm_start_from_nothing_but_failures_repeats_none_of_them(strategy):
    earlier = search("random", lambda config: ([], [1]), budget=2, seed=99)
    failed = [trial.config for trial in earlier.trials]
    assert not any(trial.config in failed for trial in search(strategy, warm_start=earlier, budget=3).trials)


def test_a_misleading_warm_start_is_outgrown():
    earlier = search("bayes", lambda config: (-falling(config)[0], np.ones(27)), budget=30)
    assert miss("bayes", warm_start=earlier, budget=50) < 1e-2


def test_under_a_time_limit_auto_prefers_the_cheaper_of_equals():
    def costly(config):
        return falling(config)[0], np.full(27, 30 ** config["z"])

    def mean_size(**limit):
        studies = [search("auto", costly, seed=seed, **limit) for seed in SEEDS]
        return np.mean([trial.config["z"] for study in studies for trial in study.trials[12:40]])

    assert mean_size(time=900) < mean_size(budget=6) - 0.05
