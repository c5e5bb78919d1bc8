"""Builds each kind of objective from its spec."""

from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, assert_never

from hpsearch.errors import InputError
from hpsearch.execution.workload import Workload
from hpsearch.objectives.command.objective import CommandObjective
from hpsearch.objectives.digests.commands import command_code
from hpsearch.objectives.digests.functions import objective_code
from hpsearch.objectives.function import FunctionObjective
from hpsearch.objectives.protocol import Objective
from hpsearch.study.objective_specs import CommandSpec, FileSpec, FunctionSpec, ModelSpec, ObjectiveSpec, VggSpec
from hpsearch.study.settings import Settings
from hpsearch.util.usercode import Reference

if TYPE_CHECKING:
    from hpsearch.images.data import ImageData


def load_workload(spec: FileSpec, gpu: bool = False) -> tuple[Workload, "ImageData | None"]:
    """The objective, and its images if it has any. This runs the user's file, and decodes the images."""
    workdir = Path(spec.workdir)
    if spec.key and not workdir.is_dir():
        raise InputError(f"the folder that the {spec.key} runs in is gone: {workdir}")
    match spec:
        case CommandSpec():
            return Workload(CommandObjective(spec.command, workdir, spec.epochs_stated), workdir), None
        case FunctionSpec():
            function = Reference.parse(spec.objective, "objective", workdir)
            with chdir(workdir):
                objective = FunctionObjective(function, spec.epochs_stated)
            return Workload(objective, workdir, (function.file.parent,)), None
        case ModelSpec():
            from hpsearch.models.keras_objective import KerasObjective

            build, images = Reference.parse(spec.model, "model", workdir), _images(spec, gpu)
            leave_out = (Path(spec.data),) if spec.data else ()
            return Workload(KerasObjective(build, images), workdir, (build.file.parent,), leave_out), images
        case VggSpec():
            from hpsearch.models.builtin.objective import BuiltinObjective

            images = _images(spec, gpu)
            return Workload(BuiltinObjective(images)), images
        case _:
            assert_never(spec)


def with_objective(settings: Settings, spec: ObjectiveSpec, objective: Objective) -> Settings:
    """Adds what only the loaded objective can tell."""
    code = (
        command_code(spec.command, Path(spec.workdir)) if isinstance(spec, CommandSpec) else objective_code(objective)
    )
    return settings.updated(objective=spec, pausable=objective.pausable, fingerprint=objective.fingerprint, code=code)


def _images(spec: ModelSpec | VggSpec, gpu: bool) -> "ImageData":
    from hpsearch.images.data import load_images  # slow to import

    return load_images(Path(spec.data) if spec.data else None, spec.image_size, gpu)
