"""Strategies choose what to train next: a sampler says what to try, and a scheduler how far."""

from hpsearch.strategies.base import Continue, New, Proposal, Sampler, Scheduler, Start, Stop, Strategy
from hpsearch.strategies.builtin import NAMES
from hpsearch.strategies.loading import make_strategy
from hpsearch.strategies.spec import StrategySpec

__all__ = [
    "NAMES",
    "Continue",
    "New",
    "Proposal",
    "Sampler",
    "Scheduler",
    "Start",
    "Stop",
    "Strategy",
    "StrategySpec",
    "make_strategy",
]
