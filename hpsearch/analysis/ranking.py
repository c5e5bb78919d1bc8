"""Ranks trials that trained for different lengths, without taking a short one for a full one."""

from collections.abc import Sequence

import numpy as np

from hpsearch.history import State, Trial
from hpsearch.space.domains import Floats


def is_final(trial: Trial) -> bool:
    """Whether its score is final: more epochs would not have come, whatever the budget."""
    return trial.state in (State.FINISHED, State.DIVERGED)


def known_until(trial: Trial, epochs: int) -> int:
    """The last epoch at which its score is known. A final score holds to the end of a full training."""
    return epochs if is_final(trial) else trial.reached


def win_rates(trials: Sequence[Trial], epochs: int) -> Floats:
    """The share of the other trials that each one beats, a pair being judged at the last epoch known for both.

    Reports and `Analysis` call this a trial's standing. Every trial must have reported an epoch. A tie counts a half.
    """
    if len(trials) < 2:
        return np.full(len(trials), 0.5)
    lengths = np.array([known_until(trial, epochs) for trial in trials])
    levels = np.unique(lengths)
    losses = np.array([_losses_after(trial, levels) for trial in trials])
    wins = np.full(len(trials), -0.5)  # each will tie with itself
    for level, loss in zip(levels, losses.T, strict=True):
        ends_here, goes_on = lengths == level, lengths > level
        wins[ends_here] += _beaten(loss[ends_here], loss[ends_here | goes_on])
        wins[goes_on] += _beaten(loss[goes_on], loss[ends_here])
    return wins / (len(trials) - 1)


def score_after(trial: Trial, epoch: int) -> float:
    """Its score after that epoch; NaN if it has none."""
    loss = _losses_after(trial, np.array([epoch]))[0] if trial.values and epoch else np.inf
    return float(trial.sign * loss) if np.isfinite(loss) else np.nan


def _losses_after(trial: Trial, epochs: np.ndarray) -> Floats:
    return np.append(np.inf, trial.losses())[np.minimum(epochs, trial.reached)]


def _beaten(losses: Floats, rivals: Floats) -> Floats:
    """For each loss, the number of rivals with a higher one. A tie counts a half."""
    rivals = np.sort(rivals)
    return len(rivals) - (np.searchsorted(rivals, losses, "left") + np.searchsorted(rivals, losses, "right")) / 2
