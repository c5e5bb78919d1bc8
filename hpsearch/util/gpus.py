"""This machine's NVIDIA GPUs, found without importing a library that would take them."""

import ctypes.util
import os
import shutil
import subprocess
from importlib import metadata


def has_gpu() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return False
    return b"GPU" in subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout


def smallest_card_bytes() -> int:
    """0 if that is unknown, as for a GPU that shares the host's memory."""
    if not shutil.which("nvidia-smi"):
        return 0
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    sizes = subprocess.run(query, capture_output=True, text=True).stdout.split()
    return 2**20 * min((int(size) for size in sizes if size.isdigit()), default=0)


def has_cuda_libraries() -> bool:
    installed = any((each.name or "").startswith("nvidia-cudnn") for each in metadata.distributions())
    return installed or ctypes.util.find_library("cudnn") is not None


def grow_gpu_memory() -> None:
    """Left to themselves, TensorFlow and JAX take most of a card's memory when they first use it."""
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
