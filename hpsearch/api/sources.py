"""Builds an objective from where a study says that it is: a study file's keys, or their stored copy."""

from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpsearch.errors import InputError
from hpsearch.execution.workload import Workload
from hpsearch.objectives.protocol import Objective
from hpsearch.util.usercode import Reference

if TYPE_CHECKING:
    from hpsearch.images.data import ImageData

Source = dict[str, Any]
KINDS = ("objective", "model", "command")  # without any of these keys, the built-in VGG


def kind_of(source: Source) -> str:
    kinds = [kind for kind in KINDS if source.get(kind) is not None]
    if len(kinds) > 1:
        raise InputError(f"give only one of `{kinds[0]}` and `{kinds[1]}`")
    return kinds[0] if kinds else "vgg"


def trains_on_images(source: Source) -> bool:
    return kind_of(source) in ("vgg", "model")


def load_workload(source: Source, gpu: bool = False) -> tuple[Workload, "ImageData | None"]:
    """The objective, and its images if it has any. This runs the user's file, and decodes the images."""
    kind, workdir = kind_of(source), Path(source["workdir"])
    if kind != "vgg" and not workdir.is_dir():
        raise InputError(f"the folder that the {kind} runs in is gone: {workdir}")
    objective: Objective
    if kind == "command":
        from hpsearch.objectives.command.objective import CommandObjective

        return Workload(CommandObjective(source["command"], workdir, source["epochs_stated"]), workdir), None
    if kind == "objective":
        from hpsearch.objectives.function import FunctionObjective

        function = Reference.parse(source["objective"], "objective", workdir)
        with chdir(workdir):
            objective = FunctionObjective(function, source["epochs_stated"])
        return Workload(objective, workdir, (function.file.parent,)), None

    from hpsearch.images.data import load_images

    build = Reference.parse(source["model"], "model", workdir) if kind == "model" else None
    data = source.get("data") and Path(source["data"])
    images = load_images(data, source.get("image_size"), gpu)
    if build:
        from hpsearch.models.keras_objective import KerasObjective

        return Workload(KerasObjective(build, images), workdir, (build.file.parent,), (data,) if data else ()), images
    from hpsearch.models.vgg.objective import VggObjective

    return Workload(VggObjective(images)), images


def code_of(source: Source, objective: Objective) -> dict[str, str]:
    from hpsearch.objectives.digests.commands import command_code
    from hpsearch.objectives.digests.functions import objective_code

    if kind_of(source) == "command":
        return command_code(source["command"], Path(source["workdir"]))
    return objective_code(objective)
