"""Which searches a comparison is made of, and running them by replay."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from hpsearch.analysis.analysis import Source
from hpsearch.comparison.recorded import SAMPLE, Recorded, load_recorded
from hpsearch.comparison.verdict import Comparison, Run, run_of
from hpsearch.errors import InputError, SettingError, unknown
from hpsearch.execution.replay import replay
from hpsearch.space.parameters import read_space
from hpsearch.space.values import Config, dumps
from hpsearch.strategies import make_strategy
from hpsearch.study.options import whole_number
from hpsearch.study.settings import Settings
from hpsearch.util.cores import usable_cores
from hpsearch.util.text import counted

DEFAULT_STRATEGIES = ("grid", "random", "bayes", "asha", "auto")
_COPY_SEEDS = 1_000_000  # a strategy that is listed again gets seeds this much higher
_SEARCHES_PER_PROCESS = 30  # fewer are not worth starting a process for


@dataclass(frozen=True)
class Entry:
    """One strategy in a comparison."""

    label: str
    strategy: Any  # as it was given, for `make_strategy`
    manual: bool
    seeds: range
    first: list[Config]  # the trials that it starts with


@dataclass(frozen=True)
class Design:
    """Which searches a comparison is made of. The baseline and the target only change how they are read."""

    problem: str  # a checksum of what is searched, and how
    source: list[str]  # checksums, such as of a path and of content; one match is enough, since data may move or grow
    budget: int
    seeds: dict[str, list[int]]  # by strategy: the first and the last

    @classmethod
    def of(cls, settings: Settings, entries: list[Entry], how: str, *source: Any) -> "Design":
        problem = [settings.parameters, settings.metric, settings.goal, settings.epochs, settings.fingerprint, how]
        checksums = [hashlib.sha256(dumps(part).encode()).hexdigest() for part in (problem, *source)]
        seeds = {entry.label: [entry.seeds[0], entry.seeds[-1]] for entry in entries}
        return cls(checksums[0], checksums[1:], settings.budget or 0, seeds)

    def departure_from(self, earlier: "Design") -> str | None:
        """What the earlier design has that this one lacks, in words. None if this one repeats or extends it."""
        if self.problem != earlier.problem or set(self.source).isdisjoint(earlier.source):
            return "made from another source or with other settings"
        if self.budget < earlier.budget:
            return f"with a budget of {earlier.budget}"
        for label, (first, last) in earlier.seeds.items():
            if label not in self.seeds or not self.seeds[label][0] <= first <= last <= self.seeds[label][1]:
                return f"with {label} on seeds {first} to {last}"
        return None


def compare_by_replay(
    source: Source | None = None,
    strategies: Sequence[Any] | None = None,
    seeds: int = 50,
    budget: int | None = None,
    workers: int = 1,
    *,
    seed: int = 0,
    baseline: str | None = None,
    target: float | None = None,
    approve: Callable[[Design], None] = lambda design: None,
) -> Comparison:
    """`source` is a study whose trials ran to their end, or a table of curves; by default, the built-in VGG grid.

    `workers` are simulated. `approve` sees the design before any search is run, and raises to refuse it.
    """
    recorded, workers = load_recorded(SAMPLE if source is None else source), whole_number(workers, "workers")
    budget = recorded.budget(None if budget is None else whole_number(budget, "budget"))
    settings = recorded.settings.updated(budget=budget)
    entries = make_entries(settings, strategies, seeds, seed)
    baseline = choose_baseline(entries, baseline, target)
    how = f"replayed on {counted(workers, 'simulated worker')}"
    curves = hashlib.sha256(recorded.values.tobytes()).hexdigest()
    approve(Design.of(settings, entries, how, str(Path(recorded.name).resolve()), curves))

    processes = min(usable_cores(), math.ceil(len(entries) * seeds / _SEARCHES_PER_PROCESS))
    shares = [(entry, part.tolist()) for entry in entries for part in np.array_split(entry.seeds, processes)]
    tasks = (delayed(_replay)(recorded, budget, workers, entry, part) for entry, part in shares)
    searches: dict[str, list[Run]] = {entry.label: [] for entry in entries}
    answers = Counter[bool]()
    for (entry, _), (runs, exact) in zip(shares, Parallel(processes)(tasks), strict=True):
        searches[entry.label] += runs
        answers += exact

    notes = list(recorded.notes)
    if answers[False]:
        notes.append(
            f"{max(answers[False] / answers.total(), 0.01):.0%} of the trials asked for settings that are not among "
            f"the {recorded.distinct:,} recorded, and got the nearest recorded curve."
        )
    notes.append("Replay charges nothing for pausing a trial or for choosing one.")
    clock = "seconds" if recorded.seconds is not None else "epoch lengths" if workers > 1 else None
    if recorded.seconds is None:
        notes.append("The record has no times, so every epoch is taken to last equally long.")
    return Comparison(Path(recorded.name).stem, settings, searches, baseline, how, clock, target, notes)


def _replay(
    recorded: Recorded, budget: int, workers: int, entry: Entry, seeds: list[int]
) -> tuple[list[Run], Counter[bool]]:
    """One run for each seed, and how many trials did (True) and did not (False) have a recorded curve of their own."""
    settings, exact = recorded.settings, Counter[bool]()

    def curves(config: Config) -> tuple[list[float], list[float]]:
        row, is_own = recorded.nearest(config)
        exact[is_own] += 1
        return recorded.curve(row)

    # Hand-picked trials may lie outside the space. Any other strategy's study puts the defaults first by itself.
    space = {"trials": entry.first} if entry.manual else {"parameters": settings.parameters}
    shared = {"strategy": entry.strategy, "budget": budget, "epochs": settings.epochs, "goal": settings.goal}
    shared |= {"score": settings.score, "pausable": settings.pausable}
    studies = (replay(curves, workers, seed=seed, **space, **shared) for seed in seeds)
    return list(map(run_of, studies)), exact


def make_entries(settings: Settings, strategies: Sequence[Any] | None, seeds: int, first_seed: int) -> list[Entry]:
    """All start with the defaults, if there are any. Only `manual` gets the hand-picked trials."""
    seeds, first_seed = whole_number(seeds, "seeds"), whole_number(first_seed, "seed", least=0)
    space = read_space(settings.parameters)
    defaults = [space.complete({})] if space.has_defaults else []
    picked = [config for config in settings.trials if space.key(config) not in map(space.key, defaults)]
    if strategies is None:
        strategies = ["manual"] * bool(picked) + list(DEFAULT_STRATEGIES)
    if isinstance(strategies, str | Mapping) or len(strategies) < 2:
        raise InputError("strategies: list at least two")
    entries, copies = [], Counter[str]()
    for strategy in strategies:
        try:
            spec, _ = make_strategy(strategy, instances=False)
        except SettingError as error:
            raise SettingError("strategies", error.cause) from error.__cause__
        if spec.manual and not settings.trials:
            raise InputError("strategies: manual runs the hand-picked `trials`, and there are none")
        name = str(spec)
        start = first_seed + copies[name] * _COPY_SEEDS
        copies[name] += 1
        label = name if copies[name] == 1 else f"{name} ({copies[name]})"
        first = settings.trials if spec.manual else defaults
        entries.append(Entry(label, strategy, spec.manual, range(start, start + seeds), first))
    return entries


def choose_baseline(entries: list[Entry], baseline: str | None, target: float | None) -> str:
    """The baseline's label. It and the target are checked here, so that a mistake shows before any search is run."""
    labels = [entry.label for entry in entries]
    if target is not None and not math.isfinite(target):
        raise InputError(f"target: expected a finite score, not {target}")
    if baseline is not None and baseline not in labels:
        raise InputError(f"baseline: {unknown('strategy', baseline, labels)}")
    return baseline or ("random" if "random" in labels else labels[0])
