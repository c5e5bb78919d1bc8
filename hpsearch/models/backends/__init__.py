"""The few things that Keras leaves to its back ends. Each has a module here, with the functions of `Backend`."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

import keras

from hpsearch.errors import InputError
from hpsearch.models.loading import BACKENDS
from hpsearch.objectives.protocol import Resources

Tensor = Any
Nest = Any  # tensors or arrays, in tuples and dicts
Step = Callable[[Nest, Nest], object]  # of a batch and that step's settings; it acts by changing variables
Looped = Callable[[Nest, Nest, int], None]  # takes so many steps, along the first axis of the batches and settings


class Backend(Protocol):
    def configure(self, resources: Resources) -> tuple[int, int] | None:
        """Keep within the resources. Returns the GPU's major compute capability and its bytes, if there is one."""

    def to_device(self, array: Any) -> Tensor: ...

    def split(self, vector: Tensor, sizes: list[int]) -> Sequence[Tensor]: ...

    def compiled(self, function: Callable[..., Nest], xla: bool) -> Callable[..., Nest]:
        """For a function that depends on its arguments alone."""

    def looped(self, step: Step, variables: list[keras.Variable], xla: bool, gpu: bool) -> Looped:
        """`variables` are all that the step reads or changes."""

    def can_loop(self, model: keras.Model) -> bool:
        """Whether its steps work outside `fit`."""

    def train_step(self, model: keras.Model, batch: Nest) -> object:
        """Keras's own, changing the model's variables."""

    def test_step(self, model: keras.Model, batch: Nest) -> object: ...


NAME = keras.backend.backend()
if NAME not in BACKENDS:
    raise InputError(f"Keras cannot train on its {NAME} back end; set KERAS_BACKEND to tensorflow, jax or torch")
backend = cast(Backend, importlib.import_module(f"{__name__}.{NAME}"))
