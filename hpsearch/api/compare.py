"""Compares strategies by real training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hpsearch.api.plan import Plan
from hpsearch.comparison.contest import Design, choose_baseline, make_entries
from hpsearch.comparison.verdict import Comparison, Run, run_of
from hpsearch.errors import InputError
from hpsearch.execution.own_files import check_unused
from hpsearch.execution.pool import Watcher
from hpsearch.execution.run import run_studies
from hpsearch.strategies import make_strategy
from hpsearch.study.objective_specs import KIND_KEYS
from hpsearch.study.study import Study
from hpsearch.util.text import counted


def compare_by_training(
    plan: Plan,
    folder: Path,
    strategies: Sequence[Any] | None = None,
    seeds: int = 5,
    *,
    baseline: str | None = None,
    target: float | None = None,
    watch: Watcher | None = None,
    tell: Callable[[str], None] = print,
    approve: Callable[[Design], None] = lambda design: None,
    force: bool = False,
) -> Comparison:
    """Each search is a study in `folder`. Those that are there already are kept, or go on where they stopped."""

    settings = plan.settings.updated(time=None)
    if settings.budget is None:
        raise InputError("budget: strategies are compared at an equal budget, so give one in place of `time`")
    entries = make_entries(settings, strategies, seeds, settings.seed)
    baseline = choose_baseline(entries, baseline, target)
    searches: dict[str, list[Run]] = {entry.label: [] for entry in entries}
    # Seed by seed, each with another strategy first, so that none always meets cold workers.
    order = [(entries[(turn + index) % len(entries)], index) for index in range(seeds) for turn in range(len(entries))]
    places = [folder / f"{quote(entry.label, safe=' ()+=,')}-{entry.seeds[index]}" for entry, index in order]
    how = "by real training"
    approve(Design.of(settings, entries, how, [getattr(settings.objective, key, None) for key in KIND_KEYS]))
    for place in places:
        check_unused(place, force)

    def studies() -> Iterator[Study]:
        for done, ((entry, index), place) in enumerate(zip(order, places, strict=True)):
            chosen, strategy = make_strategy(entry.strategy)
            own = settings.updated(strategy=chosen, seed=entry.seeds[index], trials=entry.first)
            with replace(plan, settings=own, strategy=strategy).open(place) as study:
                if study.history.spent > (settings.budget or 0) * settings.epochs:
                    raise InputError(f"budget: {place} has already spent more than {settings.budget}")
                if not done:
                    total = len(order) * (settings.budget or 0)
                    tell(f"Comparing in {folder}: {len(order)} searches, at most {counted(total, 'full training')}")
                kept = ", done before" if study.outcome else ""
                tell(f"Search {done + 1} of {len(order)}: {entry.label}, seed {own.seed}{kept}")
                yield study
                searches[entry.label].append(run_of(study))

    plan.workload.objective.makes_models = False  # no winner is delivered, so the test split stays unseen
    run_studies(studies(), plan.workload, plan.options.updated(finalists=0), watch, force=force)
    return Comparison(folder.resolve().name, settings, searches, baseline, how, given_target=target)
