"""PyTorch."""

from collections.abc import Callable, Sequence

import keras
import torch

from hpsearch.models.backends import Looped, Nest, Step, Tensor
from hpsearch.objectives.protocol import Resources

to_device = keras.ops.convert_to_tensor


def configure(resources: Resources) -> tuple[int, int] | None:
    if resources.own_process:
        torch.set_num_threads(resources.threads)
    if not resources.gpus or not torch.cuda.is_available():
        return None
    card = torch.cuda.get_device_properties(0)
    return card.major, card.total_memory


def split(vector: Tensor, sizes: list[int]) -> Sequence[Tensor]:
    return torch.split(vector, sizes)


def compiled(function: Callable[..., Nest], xla: bool) -> Callable[..., Nest]:
    return torch.no_grad()(function)


def looped(step: Step, variables: list[keras.Variable], xla: bool, gpu: bool) -> Looped:
    def run(batches: Nest, settings: Nest, count: int) -> None:
        for index in range(count):
            step(*keras.tree.map_structure(lambda steps, index=index: steps[index], (batches, settings)))

    return run


def can_loop(model: keras.Model) -> bool:
    return not model.jit_compile and not torch.distributed.is_initialized()


def train_step(model: keras.Model, batch: Nest) -> object:
    return model.train_step(batch)


def test_step(model: keras.Model, batch: Nest) -> object:
    with torch.no_grad():
        return model.test_step(batch)
