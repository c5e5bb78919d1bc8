"""What passes between the driver and a worker: one order, then one report."""

from dataclasses import dataclass, field
from typing import Any

from hpsearch.objectives.protocol import Resources, Result, Setup
from hpsearch.space.values import Config


@dataclass(frozen=True)
class Prepare:
    packed: Any  # its `unpack()` gives the objective
    resources: Resources
    variables: dict[str, str]


@dataclass(frozen=True)
class Train:
    """Train one epoch."""

    setup: Setup | None  # None: continue the training that the worker holds
    save: bool
    snapshot_up_to: float | None  # send this epoch's model if its loss is at most this


@dataclass(frozen=True)
class Deliver:
    config: Config
    snapshot: bytes


Order = Prepare | Train | Deliver


@dataclass
class Report:
    result: Result | None = None
    seconds: float = 0
    finished: bool = False
    state: bytes | None = None
    snapshot: bytes | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    error: str | None = None  # one line, then the traceback
    bad_input: bool = False  # the error is an InputError's message
    bad_result: bool = False  # that InputError is a ResultError
    output: bytes = b""  # what was printed
    timings: dict[str, float] = field(default_factory=dict)
