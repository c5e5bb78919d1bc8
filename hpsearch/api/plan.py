"""From a study file and command-line options, or from a stored study, to all that a run needs."""

import hashlib
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpsearch.api.sources import KINDS, Source, code_of, kind_of, load_workload, trains_on_images
from hpsearch.errors import InputError, unknown
from hpsearch.execution.ray.nodes import launchable_nodes
from hpsearch.execution.workload import Workload
from hpsearch.history import State
from hpsearch.models.vgg.parameters import default_epochs
from hpsearch.models.vgg.space import default_metric, vgg_metric, vgg_space
from hpsearch.space.values import label
from hpsearch.strategies import Strategy, make_strategy
from hpsearch.study.opening import check_trials, default_score, make_settings, with_limits
from hpsearch.study.options import OPTION_NAMES, RunOptions
from hpsearch.study.record import Record
from hpsearch.study.settings import Settings, whole_number
from hpsearch.study.study import BUDGET_SPENT, TIME_UP, Study
from hpsearch.study.studyfile import read_yaml, unknown_key
from hpsearch.util.gpus import has_cuda_libraries, has_gpu

if TYPE_CHECKING:
    from hpsearch.images.data import ImageData

_SEARCH_KEYS = (
    "parameters",
    "trials",
    "strategy",
    "budget",
    "time",
    "epochs",
    "metric",
    "goal",
    "score",
    "seed",
    "from",
)
KEYS = ("data", "image_size", *KINDS, *_SEARCH_KEYS, *OPTION_NAMES)


@dataclass(frozen=True)
class Plan:
    settings: Settings
    strategy: Strategy
    workload: Workload
    options: RunOptions
    images: "ImageData | None"
    notes: list[str]  # for the user, before it starts
    warm_start: Record | None = None
    harmless_edit: bool = False

    def open(self, folder: Path | None) -> Study:
        """A new study, or the one in that folder if this plan continues it."""
        source = self.settings.source | ({"folder": str(folder.absolute())} if folder else {})
        settings = replace(self.settings, source=source)
        return Study.from_settings(settings, self.strategy, folder, self.warm_start, self.harmless_edit)


def read_plan(file: Path | None, overrides: Mapping[str, Any]) -> Plan:
    """`overrides` has a study file's keys, with None for not given. Paths in the file start from its folder."""
    written = read_yaml(file) if file else {}
    written_digest = _digest(written)
    given = {key: value for key, value in overrides.items() if value is not None}
    workdir = file.absolute().parent if file else Path.cwd()
    with _within(file, given):
        for key in written:
            if key not in KEYS:
                raise InputError(unknown_key(key, written[key], KEYS))
        given = _anchored(given, Path.cwd())
        spec = _anchored(written, workdir) | given
        spec = {key: value for key, value in spec.items() if value is not None}
        source = _source(spec, workdir)
        options, gpu, notes = _with_usable_gpus(RunOptions.read(spec), source)
        settings, strategy = _settings(spec, source, gpu)
        for name, parameter in settings.parameters.items():
            if "when" in parameter and any(f"{{{name}}}" in word for word in source.get("command", [])):
                raise InputError(
                    f"command: {{{name}}} has no value when it is inactive; leave it out to get --{name}=..."
                )
        warm_start = Study.open(spec["from"]) if "from" in spec else None

    workload, images = load_workload(source, gpu)
    source["options"] = asdict(RunOptions.read(spec))
    if file:
        source["file"] = {"name": file.name, "digest": written_digest, "overrides": given}
    if images:
        source["image_size"] = images.size
        if not _metric(spec)[0]:
            settings = replace(settings, metric=default_metric(images))
        if "epochs" not in spec:
            settings = replace(settings, epochs=default_epochs(images.counts["train"], gpu))
    settings = _for_objective(settings, source, workload)
    return Plan(settings, strategy, workload, options, images, notes + (images.notes if images else []), warm_start)


def plan_to_resume(folder: Path, overrides: Mapping[str, Any], harmless_edit: bool = False) -> Plan:
    """A study goes on as it was stored. Its study file is read again only where it may have been mended."""
    record, given = Study.open(folder), {key: value for key, value in overrides.items() if value is not None}
    settings, source = record.settings, dict(record.settings.source)
    if record.live:
        raise InputError(f"{folder} is in use by a running search")
    if "workdir" not in source:
        raise InputError(f"{folder} was not made by `hpsearch run`; repeat the Python call that made it, with its path")

    for key in ("workdir", "data"):
        if source.get(key):
            source[key] = _followed(source[key], source["folder"], folder)
    notes = []
    if file := _edited_file(source):
        if record.history.fruitless:
            return read_plan(file, source["file"]["overrides"] | {"address": None} | given)
        if harmless_edit or _stopped_by_failure(record):
            with _within(file, {}):
                mended = _source(read_yaml(file), file.parent)
            source = {key: value for key, value in source.items() if key not in KINDS}
            source |= {key: value for key, value in mended.items() if key in KINDS}
        else:
            notes.append(f"{file} has changed. This study goes on with the settings that it began with.")
    if "data" in given:
        if not trains_on_images(source):
            raise InputError("--data: this study's objective loads its own data")
        source["data"] = str(Path(given["data"]).absolute())
    if "budget" in given or "time" in given:
        # The other limit stays, unless it is the one that ended the search.
        reason = record.stop_reason or ""
        budget = given.get("budget", None if reason.startswith(BUDGET_SPENT) else settings.budget)
        settings = with_limits(
            settings, budget, given.get("time", None if reason.startswith(TIME_UP) else settings.time)
        )
    # The address is not kept: the study may since have been carried to another machine.
    asked = RunOptions.read(source["options"] | {"address": None} | given)
    options, _, gpu_notes = _with_usable_gpus(asked, source)
    source["options"] = asdict(asked)
    place, colon, name = source.get("strategy", settings.strategy).rpartition(":")
    source["strategy"] = _followed(place, source["folder"], folder) + colon + name if colon else name
    _, strategy = make_strategy(source["strategy"])
    workload, images = load_workload(source)
    settings = _for_objective(settings, source, workload)
    return Plan(settings, strategy, workload, options, images, notes + gpu_notes, harmless_edit=harmless_edit)


def _for_objective(settings: Settings, source: Source, workload: Workload) -> Settings:
    objective = workload.objective
    code = code_of(source, objective)
    return replace(settings, source=source, pausable=objective.pausable, fingerprint=objective.fingerprint, code=code)


def _edited_file(source: Source) -> Path | None:
    if "file" not in source:
        return None
    file = Path(source["workdir"], source["file"]["name"])
    with suppress(InputError):  # whatever is wrong with it is told only if it is needed
        if not file.is_file() or _digest(read_yaml(file)) == source["file"]["digest"]:
            return None
    return file


def _digest(written: Mapping[str, Any]) -> str:
    return hashlib.sha256(repr(written).encode()).hexdigest()[:16]


def _stopped_by_failure(record: Record) -> bool:
    results = record.history.results
    return not record.stop_reason and bool(results) and record.trials[results[-1][0]].state is State.FAILED


def _followed(path: str, old_folder: str, folder: Path) -> str:
    """A path that is gone may have moved along with the study."""
    moved = os.path.normpath(folder.absolute() / os.path.relpath(path, old_folder))
    return moved if not Path(path).exists() and Path(moved).exists() else path


@contextmanager
def _within(file: Path | None, given: Mapping[str, Any]) -> Iterator[None]:
    """Says whether an error's key came from the file or from an option."""
    try:
        yield
    except InputError as error:
        key, _, cause = str(error).partition(": ")
        if key in given:
            raise InputError(f"--{key.replace('_', '-')}: {cause}") from None
        raise InputError(f"{file}: {error}" if file else str(error)) from None


def _anchored(spec: Mapping[str, Any], base: Path) -> dict[str, Any]:
    anchored = dict(spec)
    for key in ("data", "from"):
        if isinstance(spec.get(key), list | dict):
            raise InputError(f"{key}: expected one path, not {spec[key]!r:.80}")
        if spec.get(key) is not None:
            anchored[key] = os.path.realpath(base / Path(str(spec[key])).expanduser())
    if ".py:" in str(spec.get("strategy")):
        anchored["strategy"] = str(base / Path(str(spec["strategy"])).expanduser())
    return anchored


def _source(spec: dict[str, Any], workdir: Path) -> Source:
    kind = kind_of(spec)
    source: Source = {"workdir": str(workdir), "epochs_stated": "epochs" in spec}
    if kind == "command":
        source[kind] = _command(spec[kind])
    elif kind != "vgg":
        source[kind] = str(spec[kind])
    if trains_on_images(spec):
        size = whole_number(spec["image_size"], "image_size") if "image_size" in spec else None
        return source | {"data": spec.get("data"), "image_size": size}
    for key in ("data", "image_size"):
        if key in spec:
            raise InputError(f"{key}: only the built-in VGG and `model` take it; your {kind} loads its own data")
    return source


def _command(command: Any) -> list[str]:
    if isinstance(command, str):
        hint = ", ".join(map(shlex.quote, command.split()))
        raise InputError(f"command: it runs without a shell, so list its words: [{hint}]")
    if not isinstance(command, list) or not command:
        raise InputError("command: expected a list, such as [python, train.py]")
    if any(isinstance(word, dict | list) for word in command):
        raise InputError('command: each word must be text; put quotes around a placeholder, as in "{learning_rate}"')
    return [label(word) for word in command]


def _with_usable_gpus(options: RunOptions, source: Source) -> tuple[RunOptions, bool, list[str]]:
    """The defaults for images depend on whether a GPU trains them, so that is settled before Ray starts."""
    if options.gpus_per_trial is not None or not trains_on_images(source):
        return options, bool(options.gpus_per_trial), []
    if options.address:
        return options, has_gpu() or any(node.get("GPU") for node in launchable_nodes()[0]), []
    if not (gpu := has_gpu()) or has_cuda_libraries():
        return options, gpu, []
    note = "There is a GPU, but no CUDA libraries, so the CPU trains. To use it, install hpsearch's `gpu` extra."
    return replace(options, gpus_per_trial=0), False, [note]


def _settings(spec: dict[str, Any], source: Source, gpu: bool) -> tuple[Settings, Strategy]:
    parameters, trials = spec.get("parameters"), check_trials(spec.get("trials", []))
    builtin = kind_of(source) == "vgg"
    strategy = spec.get("strategy", "manual" if trials and not parameters and not builtin else "auto")
    metric, goal = _metric(spec)
    if builtin or (kind_of(source) == "model" and metric is None):
        metric, goal = vgg_metric(metric, goal)
    if goal is None:
        raise InputError("metric: say which way is better, as in `metric: {name: loss, goal: minimize}`")
    if builtin:
        parameters, trials = vgg_space(parameters, trials, strategy == "manual", gpu, source["image_size"])
    limits = spec.get("budget"), spec.get("time"), spec.get("epochs", 1)
    seed, score = spec.get("seed", 0), spec.get("score", default_score(None, trains_on_images(source)))
    return make_settings(parameters, trials, strategy, *limits, metric, goal, seed, score, strict=not builtin)


def _metric(spec: dict[str, Any]) -> tuple[Any, Any]:
    metric = spec.get("metric", {})
    if not isinstance(metric, dict):
        return metric, spec.get("goal")
    for key in metric:
        if key not in ("name", "goal"):
            raise InputError(f"metric: {unknown('key', key, ['name', 'goal'])}")
    if "goal" in metric and spec.get("goal", metric["goal"]) != metric["goal"]:
        raise InputError("goal: it contradicts the goal under `metric`")
    return metric.get("name"), metric.get("goal", spec.get("goal"))
