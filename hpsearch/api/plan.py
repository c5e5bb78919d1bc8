"""Makes a run's plan from a study file and flags: its settings, strategy and objective, loaded and checked."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpsearch.api.workloads import load_workload, with_objective
from hpsearch.errors import InputError, SettingError, unknown
from hpsearch.execution.ray.nodes import launchable_nodes
from hpsearch.execution.workload import Workload
from hpsearch.models.builtin.parameters import default_epochs
from hpsearch.models.builtin.space import default_metric, vgg_metric, vgg_space
from hpsearch.strategies import Strategy, make_strategy
from hpsearch.study.defaults import complete, default_score
from hpsearch.study.objective_specs import (
    CommandSpec,
    FileSpec,
    FileVersion,
    FromFile,
    OnImages,
    VggSpec,
    read_objective,
)
from hpsearch.study.options import flag_of
from hpsearch.study.record import Record
from hpsearch.study.schema import OPTIONS
from hpsearch.study.settings import RunOptions, Settings
from hpsearch.study.study import Study
from hpsearch.study.studyfile import read_yaml, unknown_key
from hpsearch.util.gpus import has_cuda_libraries, has_gpu

if TYPE_CHECKING:
    from hpsearch.images.data import ImageData


@dataclass(frozen=True)
class Plan:
    settings: Settings
    strategy: Strategy
    workload: Workload
    options: RunOptions  # those of the settings, fitted to this machine
    images: "ImageData | None"
    notes: list[str]  # for the user, before it starts
    earlier: Record | None = None  # the study to learn from
    harmless_edit: bool = False

    def open(self, folder: Path) -> Study:
        """A new study, or the one in that folder if this plan continues it."""
        assert isinstance(self.settings.objective, FromFile)
        settings = self.settings.updated(objective=self.settings.objective.updated(study_folder=str(folder.absolute())))
        return Study.from_settings(settings, self.strategy, folder, self.earlier, self.harmless_edit)


def read_plan(file: Path | None, overrides: Mapping[str, Any]) -> Plan:
    """`overrides` has a study file's keys, with None for not given. Paths in the file start from its folder."""
    written, flags = read_yaml(file) if file else {}, given_in(overrides, Path.cwd())
    workdir = file.absolute().parent if file else Path.cwd()
    with locating_errors(file, flags):
        for key in written:
            if key not in OPTIONS:
                raise InputError(unknown_key(key, written[key], OPTIONS))
        keys = _split_metric(given_in(written, workdir) | flags)
        version = file and FileVersion(name=file.name, digest=digest_of(written), overrides=flags)
        spec = read_objective(keys, workdir=str(workdir), epochs_stated="epochs" in keys, file=version)
        settings = Settings.read(_defaults(spec, keys) | {key: keys[key] for key in Settings.options() if key in keys})
        anchor = Path.cwd() if "strategy" in flags else workdir
        settings = settings.updated(strategy=settings.strategy.with_paths(lambda path: _path_from(path, anchor)))
        options, gpu, notes = with_usable_gpus(settings, spec)
        _, strategy = make_strategy(settings.strategy)
        settings = complete(_fitted_to(spec, settings, gpu), strategy, strict=not isinstance(spec, VggSpec))
        earlier = Study.open(settings.warm_start) if settings.warm_start else None

    workload, images = load_workload(spec, gpu)
    if images:
        spec, notes = spec.updated(image_size=images.size), notes + images.notes
        metric = keys.get("metric") or default_metric(images)
        settings = settings.updated(
            metric=metric, epochs=keys.get("epochs", default_epochs(images.counts["train"], gpu))
        )
    return Plan(with_objective(settings, spec, workload.objective), strategy, workload, options, images, notes, earlier)


def given_in(keys: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """The keys that have a value, with paths made absolute from `base`."""
    given = {key: value for key, value in keys.items() if value is not None}
    for key in (key for key in given if OPTIONS[key].type is Path):
        if isinstance(given[key], list | dict):
            raise SettingError(key, f"expected one path, not {given[key]!r:.80}")
        given[key] = os.path.realpath(_path_from(str(given[key]), base))
    return given


def digest_of(written: Mapping[str, Any]) -> str:
    return hashlib.sha256(repr(written).encode()).hexdigest()[:16]


@contextmanager
def locating_errors(file: Path | None, flags: Mapping[str, Any]) -> Iterator[None]:
    """Opens the message of each input error with where the mistake is: the flag, or else the file."""
    try:
        yield
    except InputError as error:
        if isinstance(error, SettingError) and error.key in flags:
            raise InputError(f"{flag_of(error.key)}: {error.cause}") from None
        raise InputError(f"{file}: {error}" if file else str(error)) from None


def with_usable_gpus(options: RunOptions, spec: FileSpec) -> tuple[RunOptions, bool, list[str]]:
    """The defaults for images depend on whether a GPU trains them, so that is settled before Ray starts."""
    if options.gpus_per_trial is not None or not isinstance(spec, OnImages):
        return options, bool(options.gpus_per_trial), []
    if options.address:
        return options, has_gpu() or any(node.get("GPU") for node in launchable_nodes()[0]), []
    if not (gpu := has_gpu()) or has_cuda_libraries():
        return options, gpu, []
    note = "There is a GPU, but no CUDA libraries, so the CPU trains. To use it, install hpsearch's `gpu` extra."
    return options.updated(gpus_per_trial=0), False, [note]


def _path_from(path: str, base: Path) -> str:
    return str(base / Path(path).expanduser())


def _split_metric(keys: dict[str, Any]) -> dict[str, Any]:
    """A file may write `metric: {name: loss, goal: minimize}` for the two keys."""
    if not isinstance(metric := keys.get("metric"), dict):
        return keys
    for key in metric:
        if key not in ("name", "goal"):
            raise SettingError("metric", unknown("key", key, ["name", "goal"]))
    if "goal" in metric and keys.get("goal", metric["goal"]) != metric["goal"]:
        raise SettingError("goal", "it contradicts the goal under `metric`")
    apart = keys | {"metric": metric.get("name"), "goal": metric.get("goal", keys.get("goal"))}
    return {key: value for key, value in apart.items() if value is not None}


def _defaults(spec: FileSpec, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Those that depend on the kind of objective."""
    builtin, on_images = isinstance(spec, VggSpec), isinstance(spec, OnImages)
    defaults: dict[str, Any] = {"score": default_score(None, keeps_weights=on_images)}
    if keys.get("trials") and not keys.get("parameters") and not builtin:
        defaults["strategy"] = "manual"
    if builtin or (on_images and "metric" not in keys):
        defaults["metric"], defaults["goal"] = vgg_metric(keys.get("metric"), keys.get("goal"))
    elif "goal" not in keys:
        raise SettingError("metric", "say which way is better, as in `metric: {name: loss, goal: minimize}`")
    return defaults


def _fitted_to(spec: FileSpec, settings: Settings, gpu: bool) -> Settings:
    """Checks the space against the objective. The VGG's gets its built-in parameters."""
    if isinstance(spec, VggSpec):
        given = settings.parameters, settings.trials, settings.strategy.manual
        parameters, trials = vgg_space(*given, gpu, spec.image_size)
        return settings.updated(parameters=parameters, trials=trials)
    words = spec.command if isinstance(spec, CommandSpec) else []
    for name, parameter in settings.parameters.items():
        if "when" in parameter and any(f"{{{name}}}" in word for word in words):
            raise SettingError(
                "command", f"{{{name}}} has no value when it is inactive; leave it out to get --{name}=..."
            )
    return settings
