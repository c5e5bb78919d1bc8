import math

import numpy as np
import pytest

from hpsearch.strategies.model.trends import Trends
from hpsearch.strategies.rungs import RungTable, doubling_rungs

LEVELS = np.linspace(0.1, 0.5, 16)[:, None]


def trends(losses):
    losses = np.array(losses, float)
    return Trends(RungTable(np.array([1, 2, 4, 8]), losses, np.ones(len(losses), bool), np.ones(len(losses))))


@pytest.mark.parametrize(
    ("epochs", "expected"), [(1, [1]), (2, [1, 2]), (5, [1, 2, 5]), (50, [1, 2, 4, 8, 16, 32, 50])]
)
def test_rungs_double_and_end_at_the_last_epoch(epochs, expected):
    assert doubling_rungs(epochs) == expected


def test_a_curve_that_still_falls_is_forecast_ahead_of_a_flat_one_but_ends_are_taken_as_they_are():
    flat, falling = trends([[0.5, 0.5, 0.5, 0.5], [0.9, 0.6, 0.55, 0.52]]).forecasts
    assert (falling < flat).tolist() == [False, True, False, False]


def test_progress_follows_the_best_curve():
    assert trends(LEVELS * [0, 0, 0, 1] + [1, 1, 0.55, 0]).progress == pytest.approx([0, 0, 0.5, 1])


def test_exploded_losses_do_not_pass_for_progress():
    slow = 0.01 * LEVELS + np.array([1, 1, 0.5, 0])
    slow[::4] = 1e6
    assert trends(slow).progress[0] < 0.1


def test_more_progress_is_expected_of_rungs_that_no_trial_has_reached():
    assert trends(LEVELS + np.array([1, 0, math.nan, math.nan])).progress[1] < 0.6


def test_only_a_contradicted_rung_and_those_below_it_are_misleading():
    assert not trends(LEVELS + np.array([3, 2.9, 1, 0])).misleading.any()
    assert trends(LEVELS * [-0.1, -0.1, 1, 1] + [3, 2.9, 1, 0]).misleading.tolist() == [True, True, False]
