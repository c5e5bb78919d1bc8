"""TensorFlow."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from hpsearch.models.backends import Looped, Nest, Step, Tensor
from hpsearch.objectives.protocol import Resources
from hpsearch.util.gpus import smallest_card_bytes

# Grappler passes that find nothing to gain in our graphs, and so only cost time. Fusing ("remapping") stays on.
SKIPPED_PASSES = (
    "arithmetic_optimization",
    "constant_folding",
    "dependency_optimization",
    "layout_optimizer",
    "loop_optimization",
    "shape_optimization",
)


def configure(resources: Resources) -> tuple[int, int] | None:
    gpus = tf.config.list_physical_devices("GPU") if resources.gpus else []
    with contextlib.suppress(RuntimeError):  # a runtime that has started keeps its threads and memory policy
        tf.config.threading.set_intra_op_parallelism_threads(resources.threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        tf.config.set_visible_devices(gpus, "GPU")
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
    if not gpus:
        tf.config.optimizer.set_experimental_options(dict.fromkeys(SKIPPED_PASSES, False))
        return None
    major, _ = tf.config.experimental.get_device_details(gpus[0]).get("compute_capability", (0, 0))
    return major, smallest_card_bytes()


def to_device(array: Any) -> Tensor:
    return tf.identity(array)  # `constant` would leave it on the host


def split(vector: Tensor, sizes: list[int]) -> Sequence[Tensor]:
    return tf.split(vector, sizes)  # through Keras, the parts would lose their static shapes


def compiled(function: Callable[..., Nest], xla: bool) -> Callable[..., Nest]:
    return tf.function(function, jit_compile=xla, autograph=False)


def looped(step: Step, variables: list[keras.Variable], xla: bool, gpu: bool) -> Looped:
    """As in Keras's `steps_per_execution`, XLA compiles the step, and TensorFlow runs the loop."""

    @tf.function(jit_compile=xla)
    def one_step(inputs: Nest, index: Tensor) -> None:
        # XLA would compile a slice anew for each index. Without XLA, a GPU can slice bytes but not gather them.
        step(*tf.nest.map_structure(lambda steps: tf.gather(steps, index) if xla else steps[index], inputs))

    def loop(batches: Nest, settings: Nest, count: Tensor) -> None:
        def body(index: Tensor) -> list[Tensor]:
            one_step((batches, settings), index)
            return [index + 1]

        tf.while_loop(lambda index: index < count, body, [0], parallel_iterations=1)

    traced = None

    def run(batches: Nest, settings: Nest, count: int) -> None:
        nonlocal traced
        if traced is None:  # once, for any number of steps and any batch size
            signature = [_specs(batches, free_axes=2), _specs(settings, free_axes=1), tf.TensorSpec((), tf.int32)]
            traced = tf.function(loop, signature, autograph=False)
        traced(batches, settings, count)

    return run


def _specs(nest: Nest, free_axes: int) -> Nest:
    return tf.nest.map_structure(lambda x: tf.TensorSpec([None] * free_axes + [*x.shape[free_axes:]], x.dtype), nest)


def can_loop(model: keras.Model) -> bool:
    return model.distribute_strategy is tf.distribute.get_strategy() and not tf.distribute.has_strategy()


def train_step(model: keras.Model, batch: Nest) -> object:
    return model.train_step(batch)


def test_step(model: keras.Model, batch: Nest) -> object:
    return model.test_step(batch)
