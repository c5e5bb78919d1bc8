"""What a search that ran to its end hands back."""

import math
from collections.abc import Mapping
from typing import Any, TypedDict

from hpsearch.history import History, State, Trial
from hpsearch.space.values import Config


class Finalist(TypedDict):
    trial: int
    values: list[float | None]  # its score on each fresh seed; None where that training broke down
    mean: float | None


class Winner(TypedDict):
    trial: int  # the finalist with the best mean, or without finalists the best trial that ran to its end
    config: Config
    value: float  # that mean, or that trial's score


class Outcome(Winner):
    finalists: list[Finalist]  # best first
    finalist_epochs: int  # what retraining them cost, apart from the budget
    finalist_seconds: float
    test: dict[str, float]  # the winner's scores on the test split, if it has one


def won_by(trial: Trial) -> Winner:
    assert trial.value is not None
    return Winner(trial=trial.number, config=trial.config, value=trial.value)


def plain_outcome(winner: Trial) -> Outcome:
    """Before any retraining or test."""
    return Outcome(**won_by(winner), finalists=[], finalist_epochs=0, finalist_seconds=0.0, test={})


def winner_of(history: History, outcome: Mapping[str, Any] | None) -> Trial | None:
    """The trial that the finalists' round chose or, without one, the leader. None before any finite value."""
    return history.trials[outcome["trial"]] if outcome else history.leader


def winner_caveats(history: History, outcome: Mapping[str, Any] | None) -> list[str]:
    """Warnings to show before the winner: that it did not finish, or that it broke down when retrained."""
    if (winner := winner_of(history, outcome)) is None:
        return []
    said = []
    if winner.state is not State.FINISHED:
        first = "The winner did not run to its end" if history.any_finished else "No trial ran to its end"
        fate = f"{winner.state} after" if winner.broken else "has trained for"
        epochs = sum(not math.isnan(value) for value in winner.values)
        said.append(f"{first}: trial {winner.number} {fate} {epochs} of {history.epochs} epochs.")
    rows = outcome["finalists"] if outcome else []
    if rows and rows[0]["mean"] is None:
        said.append("Retrained on fresh seeds, every finalist broke down, so these settings may too.")
    elif rows and (broken := rows[0]["values"].count(None)):
        said.append(f"Retrained on {len(rows[0]['values'])} fresh seeds, the winner broke down on {broken}.")
    return said
