"""How far early epochs can be trusted, and what trials of different lengths say about their ends."""

import math
from dataclasses import dataclass

import numpy as np

from hpsearch.domains import Floats
from hpsearch.history import History
from hpsearch.strategies.ledger import Ledger, Standings
from hpsearch.strategies.surrogate import Evidence, warped

VISIBLE = 0.3  # the first rung is the first mark that shows this much of the progress
SPACING = 3.3  # a rung's epochs over those of the one below, roughly
CORRELATION = 0.93  # assumed between neighbouring rungs


@dataclass(frozen=True)
class Ladder:
    rungs: list[int]
    progress: Floats  # at each rung
    first_epoch: float  # the progress after one epoch


def marks(epochs: int) -> list[int]:
    """The epochs that can become rungs: 1, 2, 3, 4, 6, 8, 11, 16 and so on."""
    steps = {round(2 ** (half / 2)) for half in range(2 * epochs.bit_length())}
    return [*sorted(step for step in steps if step < epochs), epochs]


def ladder(standings: Standings) -> Ladder:
    """Progress at an epoch is how far the best loss by then has come from a poor start towards the best of all."""
    epochs, losses = standings.marks, standings.losses
    progress = np.ones(len(epochs))
    if len(starts := np.sort(losses[np.isfinite(losses[:, 0]), 0])):
        gains = starts[len(starts) * 3 // 4] / 2 - np.fmin.accumulate(np.fmin.reduce(losses, axis=0)) / 2
        progress = gains / gains[-1] if gains[-1] > 0 else progress
    first = min(np.argmax(progress >= VISIBLE), max(epochs.searchsorted(epochs[-1] / 4, "right") - 1, 0))
    logs = np.log(epochs)
    span = logs[-1] - logs[first]
    steps = max(round(span / math.log(SPACING)), 1)
    wanted = logs[first] + span / steps * np.arange(steps + 1)
    chosen = sorted(set(np.abs(logs - wanted[:, None]).argmin(axis=1).tolist()))
    return Ladder(epochs[chosen].tolist(), progress[chosen], progress[0])


def early_scores(standings: Standings, points: Floats) -> Evidence:
    """Scores start from the first rung. Each further one reorders those that reached it, and doubts the rest."""
    losses = standings.at(ladder(standings).rungs)
    judged = ~np.isnan(losses[:, 0])
    losses, doubt = losses[judged], np.zeros(judged.sum())
    scores = warped(losses[:, 0], rugged=True)
    unexplained = 1 - CORRELATION**2
    for column in losses.T[1:]:
        reached = np.flatnonzero(~np.isnan(column))
        if len(reached) < 2:
            break
        scores, doubt = CORRELATION * scores, CORRELATION**2 * doubt + 0.3 * unexplained
        centre = scores[reached].sum() / len(reached)
        variance = ((scores[reached] - centre) ** 2).sum() / len(reached)
        scores[reached] = centre + math.sqrt(variance + unexplained) * warped(column[reached], rugged=True)
        doubt[reached] = 0
    return Evidence(points[judged], scores, doubt)


def final_scores(standings: Standings, points: Floats, offset: float = 0.15) -> Evidence:
    ended = ~np.isnan(standings.losses[:, -1])
    return Evidence(points[ended], warped(standings.losses[ended, -1], offset), np.zeros(ended.sum()))


def earlier_scores(history: History) -> Evidence | None:
    """Of the study that this one learns from, whatever strategy made it."""
    if (earlier := history.earlier) is None:
        return None
    standings = Ledger(earlier, marks(earlier.epochs)).standings()
    return (early_scores if standings.going.any() else final_scores)(standings, earlier.points)
