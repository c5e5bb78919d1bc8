"""Sets TensorFlow up for one worker, and says what its hardware is good at."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from hpsearch.objectives.protocol import Resources

# Bytes of images kept on a whole GPU; the rest of its memory is for the trial.
GPU_DATA_BYTES = 2**30
# Grappler passes that find nothing to gain in our graphs, and so only cost time. Fusing ("remapping") stays on.
SKIPPED_PASSES = (
    "arithmetic_optimization",
    "constant_folding",
    "dependency_optimization",
    "layout_optimizer",
    "loop_optimization",
    "shape_optimization",
)


@dataclass(frozen=True)
class Device:
    bfloat16: bool = False  # whether the hardware supports it natively; emulation is slower than float32
    gpu: bool = False  # if so, steps are compiled by XLA; on a CPU, XLA is several times slower than oneDNN
    data_bytes: float = 0  # images are copied to the device if they take no more than this


def configure(resources: Resources) -> Device:
    """Call before TensorFlow computes anything: a runtime that has started keeps its threads and memory policy."""
    gpus = tf.config.list_physical_devices("GPU") if resources.gpus else []
    with contextlib.suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(resources.threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        tf.config.set_visible_devices(gpus, "GPU")
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
    if gpus:
        capability = tf.config.experimental.get_device_details(gpus[0]).get("compute_capability", (0, 0))
        return Device(capability >= (8, 0), gpu=True, data_bytes=GPU_DATA_BYTES * min(resources.gpus, 1))
    tf.config.optimizer.set_experimental_options(dict.fromkeys(SKIPPED_PASSES, False))
    return Device(cpu_has_bfloat16())


def cpu_has_bfloat16() -> bool:
    """Whether the CPU has AVX-512 BF16, and oneDNN is on: without it TensorFlow does not use those instructions."""
    about = Path("/proc/cpuinfo")
    return os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0" and about.exists() and "avx512_bf16" in about.read_text()
