"""The scores that a model learns from: of whole trainings, of trials of different lengths, or of an earlier study."""

import math

import numpy as np

from hpsearch.history import History
from hpsearch.space.domains import Floats
from hpsearch.strategies.ladder import Ladder, rungs
from hpsearch.strategies.ledger import Ledger, Standings
from hpsearch.strategies.surrogate import Evidence, normal_scores, standardised, warped

MEMORY = 0.97  # the most of a score that outlasts the next rung
BROKEN = 2.5  # the score of a trial that gave no result: worse than is expected of the unknown


def early_scores(standings: Standings, points: Floats) -> Evidence:
    """Ranks at the first rung, whose worse half score alike. Each further rung reorders those that reached it."""
    ladder = Ladder(standings)
    judged = ~np.isnan(ladder.losses[:, 0])
    forecasts = ladder.forecasts[judged]
    scores = standardised(np.minimum(normal_scores(forecasts[:, 0]), 0))
    # A rung's order is forgotten as far as the next has contradicted it, or shows more of the progress.
    shown = ladder.progress + 0.02
    memories = MEMORY * 2 ** np.minimum(ladder.agreement, 0) * shown[:-1] / shown[1:]
    for column, kept in zip(forecasts.T[1:], memories, strict=True):
        reached = np.flatnonzero(~np.isnan(column))
        if len(reached) < 2:
            break
        scores *= kept
        centre = scores[reached].sum() / len(reached)
        variance = ((scores[reached] - centre) ** 2).sum() / len(reached)
        scores[reached] = centre + math.sqrt(variance + 1 - kept**2) * standardised(normal_scores(column[reached]))
    scores[forecasts[:, 0] == math.inf] = BROKEN
    return Evidence(points[judged], scores, np.zeros(len(scores)))


def final_scores(standings: Standings, points: Floats, offset: float = 0.15) -> Evidence:
    ended = ~np.isnan(standings.losses[:, -1])
    return Evidence(points[ended], warped(standings.losses[ended, -1], offset), np.zeros(ended.sum()))


def earlier_scores(history: History) -> Evidence | None:
    """Of the study that this one learns from, whatever strategy made it."""
    if (earlier := history.earlier) is None or earlier.leader is None:
        return None
    standings = Ledger(earlier, rungs(earlier.epochs)).standings()
    return (early_scores if standings.going.any() else final_scores)(standings, earlier.points)
