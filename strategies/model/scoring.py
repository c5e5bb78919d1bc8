"""The scores that a model learns from: of whole trainings, of trials of different lengths, or of an earlier study."""

import math

import numpy as np

from hpsearch.history import History
from hpsearch.space.domains import Floats
from hpsearch.strategies.model.surrogate import Observations, normal_scores, standardised, warped
from hpsearch.strategies.model.trends import trends_of
from hpsearch.strategies.rungs import RungLog, RungTable, doubling_rungs

MOST_KEPT = 0.97  # the most weight that a score keeps once the next rung's order is known
BROKEN = 2.5  # the score of a trial that gave no result: worse than is expected of the unknown


def early_scores(table: RungTable, points: Floats) -> Observations:
    """Ranks at the first rung, whose worse half score alike. Each further rung reorders those that reached it."""
    trends = trends_of(table)
    judged = ~np.isnan(trends.losses[:, 0])
    forecasts = trends.forecasts[judged]
    scores = standardised(np.minimum(normal_scores(forecasts[:, 0]), 0))
    # A rung's order is forgotten as far as the next has contradicted it, or shows more of the progress.
    shown = trends.progress + 0.02
    weights = MOST_KEPT * 2 ** np.minimum(trends.agreement, 0) * shown[:-1] / shown[1:]
    for column, kept in zip(forecasts.T[1:], weights, strict=True):
        reached = np.flatnonzero(~np.isnan(column))
        if len(reached) < 2:
            break
        scores *= kept
        centre = scores[reached].sum() / len(reached)
        variance = ((scores[reached] - centre) ** 2).sum() / len(reached)
        scores[reached] = centre + math.sqrt(variance + 1 - kept**2) * standardised(normal_scores(column[reached]))
    scores[forecasts[:, 0] == math.inf] = BROKEN
    return Observations(points[judged], scores, np.zeros(len(scores)))


def final_scores(table: RungTable, points: Floats, offset: float = 0.15) -> Observations:
    ended = ~np.isnan(table.losses[:, -1])
    return Observations(points[ended], warped(table.losses[ended, -1], offset), np.zeros(ended.sum()))


def earlier_scores(history: History) -> Observations | None:
    """Of the study that this one learns from, whatever strategy made it."""
    if (earlier := history.earlier) is None or earlier.leader is None:
        return None
    table = RungLog(earlier, doubling_rungs(earlier.epochs)).table()
    return (early_scores if table.unfinished.any() else final_scores)(table, earlier.points)
