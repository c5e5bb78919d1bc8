"""Copies an Optuna study into a study's folder."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from hpsearch.errors import InputError, unknown
from hpsearch.history import Goal, Origin, Score, State, Trial
from hpsearch.integrations.optuna.connection import connected
from hpsearch.space.foreign import translate
from hpsearch.space.parameters import long_form, read_space
from hpsearch.space.values import dumps, plain
from hpsearch.study.lifecycle import Ending, Phase, StopReason
from hpsearch.study.objective_specs import ImportedSpec
from hpsearch.study.opening import open_store
from hpsearch.study.outcome import Outcome, plain_outcome
from hpsearch.study.outputs import check_output, make_way, refusal
from hpsearch.study.record import Record
from hpsearch.study.settings import Settings
from hpsearch.study.store import FILE, EpochRow, JobRow, Store
from hpsearch.study.study import Study

_STATES = {TrialState.COMPLETE: State.FINISHED, TrialState.PRUNED: State.PAUSED, TrialState.FAIL: State.FAILED}
_STORE_FILES = [FILE + ending for ending in ("", ".new", "-journal", "-shm", "-wal")]
_NO_CURVES = "The intermediate values measure something other than the final value, so they were left out."


def import_optuna(
    source: str | optuna.Study, path: str | Path, name: str | None = None, *, force: bool = False
) -> Record:
    """`source` is a study or a storage's URL, which is only read. `name` picks among several studies.

    `force` replaces an earlier import, or other files that have the names of the study's database files.
    """
    folder = Path(path).expanduser()
    _check_free(folder, force)
    if isinstance(source, str):
        with connected(source if "://" in source else f"sqlite:///{source}", write=False) as storage:
            name = _only_or_named(optuna.get_all_study_names(storage), name)
            return import_optuna(optuna.load_study(study_name=name, storage=storage), folder, force=force)
    if len(source.directions) > 1:
        raise InputError(f"{source.study_name} has {len(source.directions)} objectives; hpsearch takes one")

    goal: Goal = "minimize" if source.direction == optuna.study.StudyDirection.MINIMIZE else "maximize"
    sign, frozen = 1 if goal == "minimize" else -1, source.get_trials(deepcopy=False)
    while frozen and frozen[-1].state is TrialState.WAITING:
        frozen = frozen[:-1]
    with_curves = _curves_measure_the_value(frozen, sign)
    score = _score(frozen, sign) if with_curves else "last"
    trials = [_trial(number, each, sign, score, with_curves) for number, each in enumerate(frozen)]
    settings = Settings.read(
        {
            "objective": ImportedSpec(),
            "parameters": _parameters(frozen),
            "goal": goal,
            "strategy": "optuna",
            "budget": len(trials) or None,
            "epochs": max([1, *(trial.reached for trial in trials)]),
            "metric": str((source.metric_names or [source.user_attrs.get("metric", "value")])[0]),
            "score": score,
        }
    )
    for file in _STORE_FILES:
        make_way(folder / file, force)
    store = open_store(settings, folder, None)
    try:
        with store.transaction():
            _write(store, trials, frozen, settings.metric or "value")
            ending = Ending(StopReason.IMPORTED, f"imported from the Optuna study {source.study_name}")
            store.set_fact("ending", ending._asdict())
            store.set_fact("phase", Phase.FINISHED)
            store.set_fact("notes", [] if with_curves else [_NO_CURVES])
            if outcome := _outcome(trials, frozen):
                store.set_fact("outcome", outcome)
    finally:
        store.close()
    return Study.open(folder)


def _check_free(folder: Path, force: bool) -> None:
    """Only an import is ever replaced. A search's checkpoints and model would stay, and pass for the import's."""
    held = None
    with suppress(InputError):
        held = Study.open(folder)
    if held and not isinstance(held.settings.objective, ImportedSpec):
        raise InputError(f"{folder} already holds a study; name a new folder")
    if held and not force:
        raise refusal(folder, "already holds a study")
    for file in _STORE_FILES:
        check_output(folder / file, force)


def _only_or_named(names: list[str], name: str | None) -> str:
    if not names:
        raise InputError("the storage holds no study")
    if name is None and len(names) > 1:
        raise InputError(f"name: the storage holds several studies; pick one with --name: {', '.join(names)}")
    if name is not None and name not in names:
        raise InputError(f"name: {unknown('study', name, names)}")
    return name or names[0]


def _parameters(frozen: Sequence[FrozenTrial]) -> dict[str, dict[str, Any]]:
    """The union of each parameter's distributions, which may differ from trial to trial."""
    specs: dict[str, dict[str, Any]] = {}
    for trial in frozen:
        for name, distribution in trial.distributions.items():
            new = translate(distribution, f"parameters.{name}")
            old = specs.setdefault(name, new)
            if ("values" in old) != ("values" in new):
                raise InputError(f"parameters.{name}: it is a choice in some trials and a range in others")
            if "values" in new:
                choices = plain([*old["values"], *new["values"]], f"parameters.{name}")
                old["values"] = list({dumps(value): value for value in choices}.values())
            elif new != old:
                old |= {"min": min(old["min"], new["min"]), "max": max(old["max"], new["max"])}
                old.pop("step", None)
    read_space(specs)
    return long_form(specs)


def _curves_measure_the_value(frozen: Sequence[FrozenTrial], sign: int) -> bool:
    """Whether the intermediate values are of the same metric as the final value.

    They are not if, in most trials, the final value is not among them and some beat it. They are then scores of single
    folds, say, or of the training data.
    """
    told = [(t.value, t.intermediate_values.values()) for t in frozen if t.state is TrialState.COMPLETE]
    foreign = [
        value not in curve and any(sign * step < sign * value for step in curve)
        for value, curve in told
        if value is not None and curve
    ]
    return sum(foreign) <= len(foreign) / 2


def _score(frozen: Sequence[FrozenTrial], sign: int) -> Score:
    """The score rule: "last", unless the trials plainly returned their best intermediate value."""
    curves = [
        (t.value, [v for _, v in sorted(t.intermediate_values.items())])
        for t in frozen
        if t.state is TrialState.COMPLETE
    ]
    are_best = all(not curve or value == min(curve, key=lambda step: sign * step) for value, curve in curves)
    return "best" if are_best and any(curve and value != curve[-1] for value, curve in curves) else "last"


def _trial(number: int, frozen: FrozenTrial, sign: int, score: Score, with_curves: bool) -> Trial:
    """The nth intermediate value becomes epoch n. The final value is one more epoch, unless the curve gives it."""
    state = _STATES.get(frozen.state, State.INTERRUPTED)
    values = [value for _, value in sorted(frozen.intermediate_values.items())] if with_curves else []
    if frozen.state is TrialState.COMPLETE and frozen.value is not None:
        values = [value for value in values if math.isfinite(value)]
        values += [] if frozen.value in (values if score == "best" else values[-1:]) else [frozen.value]
    trial = Trial(number, plain(frozen.params, f"trial {number}"), 0, sign, score, state, origin=Origin.IMPORTED)
    seconds = frozen.duration.total_seconds() if frozen.duration else 0.0
    for value in values:
        trial.add_epoch(value if math.isfinite(value) else math.nan, max(seconds, 0) / len(values))
        if not math.isfinite(value):
            trial.state, trial.cause = State.DIVERGED, f"the value at epoch {trial.reached} was not finite"
            break
    if trial.state is State.FAILED:
        trial.cause = str(frozen.user_attrs.get("cause", "it failed in Optuna, which keeps no cause"))
    trial.target = trial.paid = trial.charged = trial.reached + (trial.state is State.FAILED)
    return trial


def _write(store: Store, trials: list[Trial], frozen: Sequence[FrozenTrial], metric: str) -> None:
    """Optuna records only when a trial began and ended. Epochs share that time evenly, and overlaps imply workers."""
    times = [each.datetime_start.timestamp() if each.datetime_start else math.nan for each in frozen]
    zero = min((time for time in times if not math.isnan(time)), default=0)
    rows, busy_until = [], list[float]()
    for trial, original, time in zip(trials, frozen, times, strict=True):
        started = 0 if math.isnan(time) else time - zero
        ended = started + (max(original.duration.total_seconds(), 0) if original.duration else 0)
        worker = next((worker for worker, until in enumerate(busy_until) if until <= started), len(busy_until))
        busy_until[worker : worker + 1] = [ended]
        store.add_trial(trial)
        store.add_job(JobRow(trial.number, 1, max(trial.target, 1), worker, None, started, ended, False))
        if not trial.pending:
            store.add_result(trial.number, trial.reached)
        for epoch, (value, seconds) in enumerate(zip(trial.values, trial.seconds, strict=True), 1):
            metrics = json.dumps({metric: value})
            rows.append(EpochRow(trial.number, epoch, value, metrics, seconds, started + epoch * seconds, False))
    for row in sorted(rows, key=lambda row: row.elapsed):
        store.add_epoch(row)


def _outcome(trials: list[Trial], frozen: Sequence[FrozenTrial]) -> Outcome | None:
    """The best feasible trial, if some trial breaks a constraint. Otherwise None, which lets the leader win."""
    feasible = [
        trial for trial, theirs in zip(trials, frozen, strict=True) if max([0, *theirs.constraints.values()]) <= 0
    ]
    finished = [trial for trial in feasible if trial.state is State.FINISHED]
    if len(feasible) == len(trials) or not finished:
        return None
    winner = min(finished, key=lambda trial: trial.precedence)
    return plain_outcome(winner)
