"""What a search that ran to its end hands back."""

from typing import TypedDict

from hpsearch.values import Config


class Finalist(TypedDict):
    trial: int
    values: list[float | None]  # its score on each fresh seed; None where that training gave none
    mean: float | None


class Outcome(TypedDict):
    trial: int  # the winner: the finalist with the best mean, or without finalists the best trial
    config: Config
    value: float  # that mean, or that trial's score
    finalists: list[Finalist]  # best first
    finalist_epochs: int  # what retraining them cost, apart from the budget
    finalist_seconds: float
    test: dict[str, float]  # the winner's scores on the test split, if it has one
