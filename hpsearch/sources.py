"""Builds an objective from where a study says that it is: a study file's keys, or their stored copy."""

import ctypes.util
import os
import shutil
import subprocess
from contextlib import chdir
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpsearch.errors import InputError
from hpsearch.objectives.protocol import Objective
from hpsearch.runners.shipping import Cargo
from hpsearch.usercode import Reference

if TYPE_CHECKING:
    from hpsearch.vision.data import ImageData

Source = dict[str, Any]
KINDS = ("objective", "model", "command")  # without any of these keys, the built-in VGG


def kind_of(source: Source) -> str:
    kinds = [kind for kind in KINDS if source.get(kind) is not None]
    if len(kinds) > 1:
        raise InputError(f"give only one of `{kinds[0]}` and `{kinds[1]}`")
    return kinds[0] if kinds else "vgg"


def trains_on_images(source: Source) -> bool:
    return kind_of(source) in ("vgg", "model")


def load_cargo(source: Source, gpu: bool = False) -> tuple[Cargo, "ImageData | None"]:
    """The objective, and its images if it has any. This runs the user's file, and decodes the images."""
    kind, workdir = kind_of(source), Path(source["workdir"])
    if kind != "vgg" and not workdir.is_dir():
        raise InputError(f"the folder that the {kind} runs in is gone: {workdir}")
    objective: Objective
    if kind == "command":
        from hpsearch.objectives.command import CommandObjective

        return Cargo(CommandObjective(source["command"], workdir, source["epochs_stated"]), workdir), None
    if kind == "objective":
        from hpsearch.objectives.function import FunctionObjective

        function = Reference.parse(source["objective"], "objective", workdir)
        with chdir(workdir):
            objective = FunctionObjective(function, source["epochs_stated"])
        return Cargo(objective, workdir, (function.file.parent,)), None

    from hpsearch.vision.data import load_images

    build = Reference.parse(source["model"], "model", workdir) if kind == "model" else None
    data = source.get("data") and Path(source["data"])
    images = load_images(data, source.get("image_size"), gpu)
    if build:
        from hpsearch.objectives.keras_model import KerasObjective

        return Cargo(KerasObjective(build, images), workdir, (build.file.parent,), (data,) if data else ()), images
    from hpsearch.vision.vgg import VggObjective

    return Cargo(VggObjective(images)), images


def code_of(source: Source, objective: Objective) -> dict[str, str]:
    from hpsearch.objectives.code import objective_code
    from hpsearch.objectives.command_code import command_code

    if kind_of(source) == "command":
        return command_code(source["command"], Path(source["workdir"]))
    return objective_code(objective)


def has_gpu() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return False
    return b"GPU" in subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout


def has_cuda_libraries() -> bool:
    installed = any((each.name or "").startswith("nvidia-cudnn") for each in metadata.distributions())
    return installed or ctypes.util.find_library("cudnn") is not None
