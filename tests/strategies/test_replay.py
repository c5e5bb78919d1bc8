import math

from hpsearch import State
from hpsearch.execution.replay import replay


def play(curves, **arguments):
    trials = [{"x": x} for x in (1, 2, 3)]
    return replay(curves, strategy="manual", trials=trials, epochs=4, goal="minimize", **arguments)


def steady(config):
    return [4, 3, 2, config["x"] / 10], [config["x"]] * 4


def test_the_clock_follows_the_recorded_seconds():
    assert [play(steady, workers=workers).history.elapsed for workers in (1, 2, 3)] == [24, 16, 12]


def test_a_deadline_cuts_running_jobs_at_their_next_epoch():
    study = play(steady, workers=3, time=5)
    assert [trial.reached for trial in study.trials] == [4, 3, 2]
    assert study.history.elapsed == 6
    assert study.stop_reason == "the time is up"


def test_short_empty_and_diverging_curves():
    recorded = {1: [2.0, 1.0], 2: [], 3: [3.0, math.nan, 0.0, 0.0]}
    study = play(lambda config: (recorded[config["x"]], [1] * 4))
    assert [trial.state for trial in study.trials] == [State.FINISHED, State.FAILED, State.DIVERGED]
    assert study.best.value == 1
