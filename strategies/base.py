"""The interfaces. A strategy is a function from the history to the next job; most are a sampler and a scheduler."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from pydantic import ConfigDict, validate_call

from hpsearch.history import History
from hpsearch.space.values import Config
from hpsearch.strategies.rungs import RungLog, doubling_rungs

# Decorates a constructor, to check its arguments against their annotations.
checked = validate_call(config=ConfigDict(strict=True))


@dataclass(frozen=True)
class Start:
    """Train a new configuration up to epoch `until`; by default, to the end."""

    config: Config
    until: int | None = None


@dataclass(frozen=True)
class New:
    """A scheduler's request to `Start` whatever the sampler chooses."""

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


class Sampler(ABC):
    """Chooses what to try. Like a strategy, it holds no state that the history cannot rebuild."""

    def prepare(self, history: History, log: RungLog) -> None:
        """Called once for each study, before `exhausted` and `sample`."""
        self.log = log

    @abstractmethod
    def sample(self, history: History, rng: np.random.Generator) -> Config | Stop:
        """The configuration of a new trial, or why there is none."""

    def exhausted(self, history: History) -> Stop | None:
        """Why there is no new trial, if that is known without sampling. The scheduler can then plan without one."""
        return None

    def natural_budget(self, history: History, first: list[Config]) -> int | None:
        """The number of trials after which it is exhausted, counting `first`, which run before it is asked."""
        return None

    def remark(self, history: History) -> str | None:
        """What the user should know when the budget ends the search."""
        return None


class Scheduler(ABC):
    """Chooses how far trials are trained. Like a strategy, it holds no state that the history cannot rebuild."""

    stops_early = True  # as in `Strategy`

    def rungs(self, epochs: int) -> list[int]:
        """The rising epochs at which trials are compared, of which the last is `epochs`."""
        return doubling_rungs(epochs)

    def prepare(self, history: History, log: RungLog) -> None:
        """Called once for each study, before `schedule`."""
        self.log = log

    @abstractmethod
    def schedule(self, history: History, can_start: bool, rng: np.random.Generator) -> New | Continue | Stop | None:
        """The next job, or None to wait for a running trial. Unless `can_start`, `New` means that nothing is left."""
