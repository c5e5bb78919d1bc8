"""Whether this machine has a GPU that TensorFlow can use, found without importing it."""

import ctypes.util
import os
import shutil
import subprocess
from importlib import metadata


def has_gpu() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return False
    return b"GPU" in subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout


def has_cuda_libraries() -> bool:
    installed = any((each.name or "").startswith("nvidia-cudnn") for each in metadata.distributions())
    return installed or ctypes.util.find_library("cudnn") is not None


def grow_gpu_memory() -> None:
    """Left to themselves, TensorFlow and JAX take most of a card's memory when they first use it."""
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
