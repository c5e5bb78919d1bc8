"""JAX, whose compiled functions cannot change variables: their values are passed in and out."""

import functools
import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import keras
import numpy as np

from hpsearch.models.backends import Looped, Nest, Step, Tensor
from hpsearch.objectives.protocol import Resources
from hpsearch.util.gpus import smallest_card_bytes

KEPT_PROGRAMS = 64

to_device = jax.device_put


def configure(resources: Resources) -> tuple[int, int] | None:
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":  # its CUDA plug-in would fail to start
        jax.config.update("jax_platforms", "cpu")
    card = jax.local_devices()[0]
    if not resources.gpus or card.platform != "gpu":
        return None
    major, dot, _ = card.compute_capability.partition(".")  # AMD's is a name, such as gfx90a
    memory = card.memory_stats() or {}  # the `platform` allocator keeps none
    return int(major) if dot else 0, memory.get("bytes_limit") or smallest_card_bytes()


def split(vector: Tensor, sizes: list[int]) -> Sequence[Tensor]:
    return jax.lax.split(vector, sizes)


def compiled(function: Callable[..., Nest], xla: bool) -> Callable[..., Nest]:
    by_shapes: dict[Any, Callable[..., Nest]] = {}

    def call(*arguments: Nest) -> Nest:
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(arguments))
        if shapes not in by_shapes:
            by_shapes[shapes] = _compile(_Program.of(jax.jit(function, keep_unused=True).lower(*arguments)))
        return by_shapes[shapes](*arguments)

    return call


@dataclass(frozen=True)
class _Program:
    """Equal to another if it computes the same. So models that differ only in their variables' values share one."""

    key: object
    lowered: jax.stages.Lowered = field(compare=False)

    @classmethod
    def of(cls, lowered: jax.stages.Lowered) -> "_Program":
        text = lowered.as_text()
        if "callback" in text:  # it runs Python, which the text does not show
            return cls(object(), lowered)
        return cls((hashlib.sha256(text.encode()).digest(), lowered.in_tree, lowered.out_tree), lowered)


@functools.lru_cache(KEPT_PROGRAMS)
def _compile(program: _Program) -> Callable[..., Nest]:
    return program.lowered.compile()


def looped(step: Step, variables: list[keras.Variable], xla: bool, gpu: bool) -> Looped:
    def body(inputs: Nest, index: Tensor, values: list[Tensor]) -> list[Tensor]:
        with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
            step(*jax.tree.map(lambda steps: steps[index], inputs))
        return [scope.get_current_value(variable) for variable in variables]

    def loop(inputs: Nest, count: Tensor, values: list[Tensor]) -> list[Tensor]:
        return jax.lax.fori_loop(0, count, functools.partial(body, inputs), values)

    function = compiled(loop if gpu else body, xla)

    def run(batches: Nest, settings: Nest, count: int) -> None:
        (values,) = _values([variables])
        # On a CPU, Python loops: inside XLA's loop, a convolutional network's step takes nine times as long.
        for number in [count] if gpu else range(count):
            values = function((batches, settings), np.int32(number), values)
        _assign([variables], [values])

    return run


def can_loop(model: keras.Model) -> bool:
    return bool(model.jit_compile) and keras.distribution.distribution() is None


def train_step(model: keras.Model, batch: Nest) -> None:
    state = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables, model.metrics_variables
    _assign(state, model.train_step(_values(state), batch)[1])


def test_step(model: keras.Model, batch: Nest) -> None:
    state = model.trainable_variables, model.non_trainable_variables, model.metrics_variables
    _assign(state, model.test_step(_values(state), batch)[1])


def _values(groups: Sequence[list[keras.Variable]]) -> tuple[list[Tensor], ...]:
    return tuple([variable.value for variable in group] for group in groups)


def _assign(groups: Sequence[list[keras.Variable]], values: Sequence[list[Tensor]]) -> None:
    for variable, value in zip(*map(jax.tree.leaves, (groups, values)), strict=True):
        variable.assign(value)
