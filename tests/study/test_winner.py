"""One rule for the winner, through ask and tell."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hpsearch
from hpsearch import InputError, State, Study
from hpsearch.analysis.status import result_lines


def told(curves, epochs, goal="maximize", **options):
    """A curve that is too short is left running, and one that ends in text fails with it."""
    study = Study(None, "manual", None, epochs, goal, trials=[{"n": n} for n in range(len(curves))], **options)
    for job, curve in zip([study.ask() for _ in curves], curves, strict=True):
        for epoch, value in enumerate(curve, 1):
            if isinstance(value, str):
                study.fail(job.trial, value)
            if isinstance(value, str) or not study.tell(job.trial, epoch, value):
                break
    return study


FOLDS = [np.cumsum(folds) / np.arange(1, 6) for folds in ([0.99, 0.7, 0.7, 0.7, 0.7], [0.9] * 5)]


def test_a_running_mean_is_scored_by_its_last_value_unless_the_best_is_asked_for():
    last, best = told(FOLDS, 5).best, told(FOLDS, 5, score="best").best
    assert (last.trial, last.value, last.epoch) == (1, pytest.approx(0.9), 5)
    assert (best.trial, best.value, best.epoch) == (0, 0.99, 1)


@pytest.mark.parametrize("score", ["last", "best"])
@pytest.mark.parametrize("ending", [["MemoryError"], [math.nan], []])
def test_a_good_start_does_not_beat_a_trial_that_ran_to_its_end(score, ending):
    study = told([[0.99, *ending], [0.4, 0.5]], 2, score=score)
    assert (study.best.trial, study.best.value, study.best.finished) == (1, 0.5, True)
    analysis = hpsearch.Analysis(study)
    assert analysis.best_ten.trial[0] == analysis.progress.trial.iloc[-1] == 1
    assert analysis.summary.best[0] == analysis.progress.best.iloc[-1] == 0.5
    assert list(analysis.trials.winner) == [False, True]


def test_if_no_trial_ran_to_its_end_that_is_said_first():
    study = told([[0.99, math.nan], [0.4]], 3)
    assert (study.best.trial, study.best.finished) == (1, False)
    assert result_lines(study)[0] == "No trial ran to its end: trial 1 has trained for 1 of 3 epochs."
    assert hpsearch.findings(hpsearch.Analysis(study))["Winner"].startswith("No trial ran to its end")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from([0, 1, 2, 3, math.nan, "no"]), max_size=3), min_size=1, max_size=5),
    st.sampled_from(["last", "best"]),
)
def test_the_winner_is_the_earliest_best_of_those_that_came_nearest_to_their_end(curves, score):
    study = told(curves, 3, "minimize", score=score)
    ranked = []
    for trial in study.trials:
        if finite := [value for value in trial.values if not math.isnan(value)]:
            tier = {State.FINISHED: 0, State.RUNNING: 1}.get(trial.state, 2)
            ranked.append((tier, finite[-1] if score == "last" else min(finite), trial.number))
    assert (study.best and (study.best.value, study.best.trial)) == (min(ranked)[1:] if ranked else None)


def test_a_stored_study_keeps_its_rule(tmp_path):
    told(FOLDS, 5, score="best", path=tmp_path).close()
    arguments = {
        "strategy": "manual",
        "epochs": 5,
        "goal": "maximize",
        "trials": [{"n": 0}, {"n": 1}],
        "path": tmp_path,
    }
    assert Study(**arguments).best.value == 0.99
    with pytest.raises(InputError, match="its score changed"):
        Study(**arguments, score="last")
    with pytest.raises(InputError, match="score: unknown score 'bset'; did you mean 'best'"):
        Study(**arguments, score="bset")
