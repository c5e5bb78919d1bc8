"""Strategies choose what to train next."""

from importlib import import_module

from hpsearch.errors import InputError, unknown
from hpsearch.strategies.base import Continue, Proposal, Start, Stop, Strategy

__all__ = ["NAMES", "Continue", "Proposal", "Start", "Stop", "Strategy", "make_strategy"]

NAMES = ("manual", "random")


def make_strategy(given: object) -> tuple[str, Strategy]:
    """A strategy, and the name under which a study stores it."""
    if isinstance(given, Strategy):
        return type(given).__name__, given
    if given not in NAMES:
        raise InputError(f"strategy: {unknown('strategy', given, NAMES)}")
    name = str(given)
    return name, getattr(import_module(f"hpsearch.strategies.{name}"), name.capitalize())()
