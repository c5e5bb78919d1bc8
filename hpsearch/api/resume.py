"""Makes the plan for `hpsearch resume`, from a stored study and flags."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from hpsearch.api.plan import Plan, digest_of, given_in, locating_errors, read_plan, with_usable_gpus
from hpsearch.api.workloads import load_workload, with_objective
from hpsearch.errors import InputError, SettingError
from hpsearch.history import State
from hpsearch.strategies import make_strategy
from hpsearch.study.lifecycle import Phase, StopReason
from hpsearch.study.objective_specs import KIND_KEYS, OBJECTIVE_OPTIONS, FileSpec, FromFile, read_objective
from hpsearch.study.record import Record
from hpsearch.study.study import Study
from hpsearch.study.studyfile import read_yaml

_LIMITS = {StopReason.BUDGET: "budget", StopReason.TIME: "time"}


def plan_to_resume(folder: Path, overrides: Mapping[str, Any], harmless_edit: bool = False) -> Plan:
    """The study goes on with its stored settings.

    An edited study file is read in full if no trial has a sound result. After a failure, or with `harmless_edit`, only
    the key that names the objective is read. Otherwise the edit is ignored, with a note.
    """
    record, flags = Study.open(folder), given_in(overrides, Path.cwd())
    settings, spec = record.settings, record.settings.objective
    if record.live:
        raise InputError(f"{folder} is in use by a running search")
    if not isinstance(spec, FromFile):
        raise InputError(f"{folder} was not made by `hpsearch run`; repeat the Python call that made it, with its path")

    relocate = partial(_relocated, old_folder=spec.study_folder or str(folder), folder=folder)
    spec, notes = spec.with_paths(relocate), []
    changes: dict[str, Any] = {"address": None}  # not kept, since the study may now be on another machine
    if spec.file and (file := _edited_file(spec)):
        if record.history.fruitless:
            return read_plan(file, spec.file.overrides | changes | flags)
        if harmless_edit or _stopped_by_failure(record):
            spec = _with_code_from(spec, file)
        else:
            notes.append(f"{file} has changed. This study goes on with the settings that it began with.")
    # Given a new --budget or --time, drop the limit that ended the search, or it would end it again at once.
    if record.ending and record.ending.reason in _LIMITS and flags.keys() & _LIMITS.values():
        changes[_LIMITS[record.ending.reason]] = None
    with locating_errors(None, flags):
        for key in flags.keys() & OBJECTIVE_OPTIONS.keys():
            if key not in spec.options():
                raise SettingError(key, "this study's objective loads its own data")
            spec = spec.updated(**{key: flags[key]})
        changes |= {key: value for key, value in flags.items() if key not in OBJECTIVE_OPTIONS}
        settings = settings.updated(**changes, strategy=settings.strategy.with_paths(relocate))
    options, _, gpu_notes = with_usable_gpus(settings, spec)
    _, strategy = make_strategy(settings.strategy)
    workload, images = load_workload(spec)
    settings = with_objective(settings, spec, workload.objective)
    return Plan(settings, strategy, workload, options, images, notes + gpu_notes, harmless_edit=harmless_edit)


def _relocated(path: str, old_folder: str, folder: Path) -> str:
    """If the path is gone, the same one relative to the study's new folder, since both may have moved together."""
    moved = os.path.normpath(folder.absolute() / os.path.relpath(path, old_folder))
    return moved if not Path(path).exists() and Path(moved).exists() else path


def _edited_file(spec: FileSpec) -> Path | None:
    assert spec.file
    file = Path(spec.workdir, spec.file.name)
    with suppress(InputError):  # an unreadable file counts as edited; its error shows only if it is read again
        if not file.is_file() or digest_of(read_yaml(file)) == spec.file.digest:
            return None
    return file


def _stopped_by_failure(record: Record) -> bool:
    results = record.history.results
    return record.phase is not Phase.FINISHED and bool(results) and record.trials[results[-1][0]].state is State.FAILED


def _with_code_from(spec: FileSpec, file: Path) -> FileSpec:
    """With the `objective`, `model` or `command` that the file names now, and nothing else of it."""
    written = read_yaml(file)
    kept = {name: getattr(spec, name) for name in FromFile.model_fields if name != "kind"}
    with locating_errors(file, {}):
        return read_objective(dict(spec) | {key: written.get(key) for key in KIND_KEYS}, **kept)
