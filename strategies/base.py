"""What a strategy is: a function from the history to the next piece of work."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from hpsearch.history import History
from hpsearch.space.values import Config


@dataclass(frozen=True)
class Start:
    """Train a new configuration up to epoch `until`; by default, to the end."""

    config: Config
    until: int | None = None


@dataclass(frozen=True)
class Continue:
    """Train a paused trial further."""

    trial: int
    until: int | None = None


@dataclass(frozen=True)
class Stop:
    """Nothing is left to propose. The search ends with this reason, unless a running trial changes that."""

    reason: str
    exhausted: bool = False  # more budget would change nothing: the space, grid or list is used up


Proposal = Start | Continue | Stop | None


class Strategy(ABC):
    """May cache, but holds no state that the history cannot rebuild. One instance serves one study."""

    # False: every trial is trained to the end, and the budget counts trials. True: it counts epochs.
    stops_early = False

    @abstractmethod
    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        """The next job, or None for nothing until a running trial reports. `rng` is seeded by the job's number."""

    def natural_budget(self, history: History, first: list[Config]) -> int | None:
        """The number of trials that completes this search, if any does. `first` are run before it is asked."""
        return None

    def remark(self, history: History) -> str | None:
        """What the user should know when the budget ends the search."""
        return None
