"""Where a study is in its run, and why its search ended."""

from enum import StrEnum
from typing import Any, NamedTuple


class Phase(StrEnum):
    """In order. Under ask and tell, a study is finished as soon as its search is."""

    SEARCHING = "searching"
    FINALISTS = "finalists"  # the winner is being chosen
    DELIVERING = "delivering"  # its model is being saved and scored
    FINISHED = "finished"


class StopReason(StrEnum):
    BUDGET = "budget"
    TIME = "time"
    EXHAUSTED = "exhausted"  # the space, the grid or the list of trials is used up
    STRATEGY = "strategy"  # it stopped for a reason of its own
    IMPORTED = "imported"


class Ending(NamedTuple):
    reason: StopReason
    words: str  # for users; code reads only the reason


SEARCHING_AGAIN: dict[str, Any] = {"phase": Phase.SEARCHING, "ending": None}  # the facts of a search that goes on
