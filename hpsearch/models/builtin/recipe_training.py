"""A built-in network's steps in plain Keras: on every GPU, and on a CPU where no hand-tuned step serves."""

import math
import weakref
from contextlib import nullcontext
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from hpsearch.images.balance import balanced_accuracy
from hpsearch.models.backends import NAME, Nest, backend
from hpsearch.models.builtin.parameters import is_penalised
from hpsearch.models.builtin.schedule import nadam_product
from hpsearch.models.builtin.trainee import Skeleton, Trainee
from hpsearch.models.builtin.training import NORM_MOMENTUM, VALIDATION_PIXELS, Arrays, BuiltinTraining, Epoch, Network
from hpsearch.models.device import Device
from hpsearch.models.feed import Feed, evenly
from hpsearch.models.recipe import Loop, Reuse
from hpsearch.objectives.protocol import Setup
from hpsearch.objectives.timing import stopwatch
from hpsearch.space.values import Config

Split = tuple[np.ndarray, np.ndarray]


class _Forward:
    """A network, and its compiled float32 pass for validation."""

    def __init__(self, network: Network, device: Device) -> None:
        self.skeleton = Skeleton.of(network.skeleton())
        self._logits, self._called = backend.compiled(self.skeleton.logits, device.gpu), False

    def __call__(self, weights: Any, statistics: Any, images: Any) -> Any:
        with nullcontext() if self._called else stopwatch.timing("tracing"):
            self._called = True
            return self._logits(weights, statistics, images)


class _Steps:
    """A network with an optimiser, compiled."""

    def __init__(self, forward: _Forward, config: Config, device: Device) -> None:
        self.forward, self.model = forward, Trainee(forward.skeleton, is_penalised(config))
        self._optimizer = optimizer = _optimizer(config)
        optimizer.build(self.model.trainable_variables)  # loss scaling would lose track of a variable of Nadam's
        self.first_slot = getattr(optimizer, "initial_accumulator_value", 0)
        if device.policy == "mixed_float16":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
            optimizer.build(self.model.trainable_variables)
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, dtype="float32")
        xla = device.gpu and NAME == "tensorflow"
        self.model.compile(optimizer, loss, metrics=["sparse_categorical_accuracy"], jit_compile=xla or "auto")
        self.slots = [variable for variable in optimizer.variables if variable.ndim]
        self.scalars = [variable for variable in optimizer.variables if not variable.ndim]
        self.first_scalars = np.array([ops.convert_to_numpy(variable) for variable in self.scalars], np.float64)
        self.loop: Loop | None = None

    def go_on_after(self, count: int) -> None:
        """Sets what the optimiser knows from the number of its steps alone."""
        self._optimizer.iterations.assign(count)
        if isinstance(self._optimizer, keras.optimizers.Nadam):
            self._optimizer._u_product.assign(nadam_product(count))

    def step(self, batch: Nest, settings: Nest) -> None:
        (images, labels), model = batch, self.model
        model.optimizer.learning_rate = settings["rate"]
        backend.train_step(model, ((images, settings), labels, settings["class_weights"]))
        for mean, vector in zip(model.means, (model.learnt, model.statistics), strict=True):
            mean.assign(mean * settings["kept"] + ops.stop_gradient(vector) * settings["share"])


def _optimizer(config: Config) -> keras.Optimizer:
    if (name := config["optimizer"]) in ("sgd", "nesterov"):
        return keras.optimizers.SGD(momentum=float(config["momentum"]), nesterov=name == "nesterov")
    return keras.optimizers.get(name)


class Shared:
    """What all the trials on a worker share: the images, and the steps compiled so far."""

    def __init__(self, train: Split, val: Split, device: Device) -> None:
        self.device, self.train_labels, self.val_labels = device, train[1], val[1]
        self.train, self.val = Feed(train, device), Feed(val[0], device)
        self.reuse = Reuse[_Steps](device)
        self._forwards = weakref.WeakValueDictionary[Network, _Forward]()

    def steps(self, network: Network, config: Config) -> _Steps:
        def make() -> _Steps:
            with stopwatch.timing("tracing"):
                forward = self._forwards[network] = self._forwards.get(network) or _Forward(network, self.device)
                return _Steps(forward, config, self.device)

        momentum = config["momentum"] if config["optimizer"] in ("sgd", "nesterov") else None
        return self.reuse.get(
            (network, config["optimizer"], momentum, is_penalised(config), config["batch_size"]), make
        )


class RecipeTraining(BuiltinTraining):
    def __init__(self, setup: Setup, network: Network, shared: Shared) -> None:
        self._network, self._shared = network, shared
        super().__init__(setup, network, shared.train_labels)

    def _release(self) -> None:
        self._shared.reuse.clear()

    def _load(self, state: Arrays) -> None:
        self._compiled = steps = self._shared.steps(self._network, self._config)
        model = steps.model
        for variable, mean, name in zip(
            (model.learnt, model.statistics), model.means, ("weights", "statistics"), strict=True
        ):
            variable.assign(state[name])
            mean.assign(variable)
        for number, slot in enumerate(steps.slots):
            slot.assign(state["slots"][number] if "slots" in state else ops.full(slot.shape, steps.first_slot))
        saved = len(state.get("scalars", ())) == len(steps.scalars)  # not so if another kind of device saved it
        for variable, value in zip(steps.scalars, state["scalars"] if saved else steps.first_scalars, strict=True):
            variable.assign(value.astype(variable.dtype))
        if not saved:
            steps.go_on_after(self._progress.epoch * self._steps)

    def _state(self) -> Arrays:
        steps = self._compiled
        weights, statistics, slots, scalars = tree.map_structure(
            ops.convert_to_numpy, (steps.model.learnt, steps.model.statistics, steps.slots, steps.scalars)
        )
        slots = np.array(slots, np.float32).reshape(len(slots), len(weights))
        return {"weights": weights, "statistics": statistics, "slots": slots, "scalars": np.array(scalars, np.float64)}

    def _scored(self) -> list[Any]:
        return [mean.value for mean in self._compiled.model.means]

    def _train(self, epoch: Epoch) -> list[float]:
        steps, shared = self._compiled, self._shared
        # A short batch would be compiled on its own, so it is filled up with images that come again at the end.
        short, last = epoch.batches[0], epoch.batches[-1]
        batches = np.stack([np.concatenate([short, last[len(short) :]]), *epoch.batches[1:]])
        settings = self._settings(epoch, batches)
        steps.forward.skeleton.compute_in(shared.device.policy)
        if steps.loop is None:
            images, labels = shared.train.on_host(batches[0])
            first = tree.map_structure(lambda values: values[0], settings)
            steps.loop = Loop(steps.model, steps.step, ((images, first), labels), shared.device)
        scores = steps.loop(shared.train, [batches], settings)
        return [scores["loss"], scores["sparse_categorical_accuracy"]]

    def _settings(self, epoch: Epoch, batches: np.ndarray) -> dict[str, np.ndarray]:
        """What differs between steps and between trials."""
        per_step: dict[str, Any] = {name: self._config[name] for name in ("dropout", "l1", "l2")}
        per_step |= {
            "rate": epoch.rates,
            "correction": 1 / (1 - NORM_MOMENTUM ** np.array(epoch.counts)),
            # The scored weights are `kept` times those so far, plus `share` times the step's own.
            "kept": np.arange(len(batches)) > 0 if epoch.shares else 0,
            "share": epoch.shares or 1,
        }
        return {name: np.full(len(batches), value, np.float32) for name, value in per_step.items()} | {
            "warps": epoch.warps[batches],
            "class_weights": self._class_weights[self._labels[batches]],
            "seed": epoch.seeds,
        }

    def _validate(self) -> list[float]:
        shared, forward = self._shared, self._compiled.forward
        labels, pixels = shared.val_labels, VALIDATION_PIXELS["gpu" if shared.device.gpu else "cpu"]
        forward.skeleton.compute_in("float32")
        batches = evenly(len(labels), math.ceil(pixels / self._size**2))
        weights, statistics = self._scored()
        outputs = [forward(weights, statistics, images) for images in shared.val.batches(batches)]
        logits = np.concatenate([ops.convert_to_numpy(each) for each in outputs])[: len(labels)].astype(float)
        hits = logits.argmax(axis=1) == labels
        with np.errstate(invalid="ignore"):  # a network that has diverged
            losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(labels)), labels]
        return [float(losses.mean()), float(hits.mean()), balanced_accuracy(hits, labels)]
