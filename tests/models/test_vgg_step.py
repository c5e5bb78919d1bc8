"""Each fast path against the plain computation."""

import gc
import weakref
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from hpsearch.models.builtin import augment
from hpsearch.models.builtin.parameters import DEFAULTS, NAMES
from hpsearch.models.builtin.schedule import PLATEAU_EPOCHS, PLATEAU_FACTOR, Progress
from hpsearch.models.vgg import optimizers
from hpsearch.models.vgg.convolution import SMALL_SIDE, convolve, cpu_has_bfloat16
from hpsearch.models.vgg.forward import ForwardPass, apply, unpack
from hpsearch.models.vgg.network import Dropout, Network
from hpsearch.models.vgg.spectrum import fourier_transforms
from hpsearch.models.vgg.step import KEPT_NETWORKS, Traced, training_step, validation_step, warp

needs_bfloat16 = pytest.mark.skipif(not cpu_has_bfloat16(), reason="bfloat16 is not used on this processor")
CLASSES = 3
SMALL = DEFAULTS | {"filters": 2, "dense": 8, "dropout": 0.0, "initializer": "he_normal"}


def distance(ours, plain):
    return np.linalg.norm(np.asarray(ours) - plain) / np.linalg.norm(plain)


def flat(tensors):
    return np.concatenate([np.empty(0, np.float32), *(np.ravel(tensor) for tensor in tensors)])


class Case:
    """A network with no weight left at a special value, beside its stock Keras model."""

    def __init__(self, size=32, channels=1, count=6, **config):
        random = np.random.default_rng(0)
        self.config = SMALL | config
        self.network = Network.of(self.config, size, channels, CLASSES)
        self.weights, self.statistics = (
            values + random.normal(0, 0.03, values.shape).astype(np.float32)
            for values in self.network.initial(self.config["initializer"], random)
        )
        self.images = random.integers(0, 256, (count, size, size, channels), np.uint8)
        self.labels = random.integers(0, CLASSES, count, np.int32)
        self.model = self.network.model(self.config, self.weights, self.statistics)

    def _inputs(self):
        values = {"weights": self.weights, "statistics": self.statistics, "totals": np.zeros(2)}
        return {name: tf.constant(value) for name, value in values.items()}

    def train(self, bfloat16=False, count=1000):
        return training_step(self.network, bfloat16, bool(self.config["l1"] or self.config["l2"]))(
            tf.constant(self.images, tf.float32),
            tf.constant(self.labels),
            **self._inputs(),
            rates=tf.constant([self.config[name] for name in ("dropout", "l1", "l2")], tf.float32),
            class_weights=tf.ones(CLASSES),
            seed=tf.constant([1, 2]),
            count=tf.constant(count, tf.float32),
        )

    def validate(self):
        return validation_step(self.network)(tf.constant(self.images), tf.constant(self.labels), **self._inputs())

    def plain(self, training):
        """The mean loss, the number of right answers and the gradients."""
        with tf.GradientTape() as tape:
            probabilities = self.model(self.images.astype(np.float32), training=training)
            loss = keras.losses.SparseCategoricalCrossentropy()(self.labels, probabilities)
            loss += sum(self.model.losses) if training else 0
        right = np.sum(np.argmax(probabilities, 1) == self.labels)
        return float(loss), right, flat(tape.gradient(loss, self.model.trainable_weights))


@pytest.mark.parametrize(
    "options",
    [
        {"depth": 19, "filters": 8, "activation": "elu"},
        {"depth": 13, "activation": "selu", "kernel": 5, "l1": 1e-3, "l2": 1e-2},
        {"depth": 16, "activation": "prelu", "size": 8, "channels": 3, "l2": 1e-2},
        {"activation": "leaky_relu", "pooling": "average", "size": 21, "kernel": 4, "filters": 3},
        {"activation": "tanh", "batch_norm": False, "kernel": 1},
        {"activation": "sigmoid", "kernel": 2, "size": 50, "batch_norm": False},
        {"activation": "relu", "count": 1},
    ],
    ids=str,
)
def test_steps_agree_with_stock_keras(options):
    case = Case(**options)
    loss, right, _ = case.plain(training=False)
    assert case.validate()[0].numpy() == pytest.approx([loss * len(case.labels), right], rel=1e-4)

    loss, right, plain_gradient = case.plain(training=True)
    gradient, statistics, totals = case.train()
    assert totals.numpy() == pytest.approx([loss * len(case.labels), right], rel=1e-4)
    assert distance(gradient, plain_gradient) < 1e-3
    np.testing.assert_allclose(statistics, flat(case.model.non_trainable_weights), rtol=1e-4, atol=1e-5)


@needs_bfloat16
def test_bfloat16_stays_near_float32():
    case = Case(filters=8, activation="tanh", pooling="average", count=16, size=20)
    loss, _, plain_gradient = case.plain(training=True)
    gradient, _, totals = case.train(bfloat16=True)
    assert totals.numpy()[0] / 16 == pytest.approx(loss, rel=0.02)
    assert 1e-4 < distance(gradient, plain_gradient) < 0.1


@pytest.mark.parametrize("bfloat16", [False, pytest.param(True, marks=needs_bfloat16)])
@pytest.mark.parametrize(("side", "taps"), [(1, 3), (2, 2), (2, 5), (3, 3), (4, 1), (4, 3), (5, 4), (8, 3), (9, 3)])
def test_every_form_of_convolution_is_a_convolution(side, taps, bfloat16):
    random = np.random.default_rng(0)
    shapes = (8, side, side, 32), (taps, taps, 32, 64), (64,), (8, side, side, 64)
    *inputs, dy = (tf.constant(random.normal(size=shape), tf.float32) for shape in shapes)

    def results(function):
        @tf.function(autograph=False)
        def graph(*inputs):
            y = function(*inputs)
            return y, *tf.gradients(y, inputs, dy)

        return graph(*inputs)

    ours = results(lambda *inputs: convolve(*inputs, bfloat16))
    plain = results(lambda x, kernel, bias: tf.nn.conv2d(x, kernel, 1, "SAME") + bias)
    assert max(map(distance, ours, plain)) < (0.01 if bfloat16 else 1e-5)


@pytest.mark.parametrize("side", range(1, SMALL_SIDE + 1))
@pytest.mark.parametrize("taps", range(2, 8))
def test_waves_give_each_taps_shift_exactly(side, taps):
    of_map, of_kernel, back = fourier_transforms(side, taps)
    shifts = [np.eye(side, k=tap - (taps - 1) // 2) for tap in range(taps)]
    plain = [np.kron(down, across) for down in shifts for across in shifts]
    np.testing.assert_allclose([back * tap @ of_map for tap in of_kernel.T], plain, atol=1e-12)


def test_first_moving_statistics_are_the_first_batchs_own():
    case = Case()
    late, first = (case.train(count=count)[1].numpy() for count in (1000, 1))
    np.testing.assert_allclose(late, 0.9 * case.statistics + 0.1 * first, atol=1e-5)


def test_dropout_drops_its_share_and_keeps_the_mean():
    def dropped(number=0, seed=(1, 2), training=True):
        run = ForwardPass(False, training, tf.constant(0.3), tf.constant(seed))
        return apply(Dropout(number), tf.ones((200, 100)), [], run).numpy()

    assert np.mean(dropped() == 0) == pytest.approx(0.3, abs=0.01)
    assert np.unique(dropped()) == pytest.approx([0, 1 / 0.7])
    for other in dropped(number=1), dropped(seed=(5, 9)):
        assert np.mean((dropped() == 0) & (other == 0)) == pytest.approx(0.09, abs=0.01)
    assert np.all(dropped(training=False) == 1)


@pytest.mark.parametrize(("name", "momentum"), [*((name, 0.8) for name in NAMES["optimizer"]), ("sgd", 0.0)])
def test_updates_agree_with_keras(name, momentum):
    random = np.random.default_rng(0)
    if name in ("sgd", "nesterov"):
        plain = keras.optimizers.SGD(momentum=momentum, nesterov=name == "nesterov")
    else:
        plain = keras.optimizers.get(name)
    ours, theirs = tf.Variable(tf.zeros(50)), keras.Variable(np.zeros(50, np.float32))
    slots = [tf.Variable(slot) for slot in optimizers.initial_slots(name, 50)]
    for step in range(1, 21):
        gradient = tf.constant(random.normal(size=50) * np.logspace(-7, 1, 50), tf.float32)
        plain.learning_rate = rate = 0.1 / step
        plain.apply([gradient], [theirs])
        optimizers.update(name, ours, slots, gradient, rate, momentum, step)
    np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-3)


@pytest.mark.parametrize("kind", ["light", "heavy"])
def test_warps_agree_with_scipy(kind):
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (5, 17, 17, 3), np.uint8)
    warps = augment.draw_warps(kind, 5, 17, random)
    ours = Traced(warp)(tf.constant(images), tf.constant(warps))
    for image, matrix, result in zip(images, warps, ours, strict=True):
        for channel in range(3):
            plain = ndimage.affine_transform(image[..., channel].T.astype(float), matrix, order=1, mode="nearest").T
            np.testing.assert_allclose(result[..., channel], plain, atol=0.01)


@pytest.mark.parametrize(("kind", "degrees", "shift"), [("light", 0, 0), ("heavy", 40, 0.2)])
def test_warps_span_the_thesiss_ranges(kind, degrees, shift):
    warps = augment.draw_warps(kind, 5000, 101, np.random.default_rng(0))
    across, down = warps[:, :, 0], warps[:, :, 1]
    flip = np.sign(np.linalg.det(warps[:, :, :2]))
    zooms = np.linalg.norm([across, down], axis=2)
    angle = np.degrees(np.arctan2(flip * across[:, 1], flip * across[:, 0]))
    shear = np.degrees(np.arctan2(-down[:, 0], down[:, 1])) - angle
    moved = (warps @ [50, 50, 1] - 50) / 101
    for values, limit in (zooms - 1, 0.2), (angle, degrees), (shear, 0.2), (moved, shift):
        assert (values.min(), values.max()) == pytest.approx((-limit, limit), rel=0.02, abs=1e-5)
    assert abs(flip.mean()) < 0.05
    assert abs(np.corrcoef(zooms)[0, 1]) < 0.05


def test_plateau_and_patience_agree_with_keras_callbacks():
    config = DEFAULTS | {"schedule": "plateau", "patience": 7}
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(config["learning_rate"]))
    model.stop_training = False
    watch = {"monitor": "val_accuracy", "mode": "max", "min_delta": 0}
    callbacks = keras.callbacks.CallbackList(
        [
            keras.callbacks.ReduceLROnPlateau(factor=PLATEAU_FACTOR, patience=PLATEAU_EPOCHS, **watch),
            keras.callbacks.EarlyStopping(patience=7, **watch),
        ],
        model=model,
    )
    callbacks.on_train_begin()
    progress = Progress()
    for epoch, score in enumerate([1, 2, 2, 1, 3, 1, 1, 3, 2, 4, 1, 1, 1, 1, 1, 1, 1]):
        callbacks.on_epoch_end(epoch, {"val_accuracy": score})
        progress.record(score)
        assert progress.learning_rate(config, 100) == pytest.approx(float(model.optimizer.learning_rate))
        assert progress.out_of_patience(config) == model.stop_training
    assert model.stop_training


def test_cosine_agrees_with_keras():
    plain = keras.optimizers.schedules.CosineDecay(DEFAULTS["learning_rate"], 5 * 4)
    for step in range(24):
        ours = Progress(epoch=step // 4).learning_rate(DEFAULTS | {"schedule": "cosine"}, 5, step % 4 / 4)
        assert ours == pytest.approx(float(plain(step)), abs=1e-9)


@pytest.mark.parametrize("name", NAMES["initializer"])
def test_kernels_start_as_in_keras(name):
    network = Network.of(SMALL | {"filters": 8}, 32, 1, CLASSES)
    weights, again, other = (network.initial(name, np.random.default_rng(seed))[0] for seed in (0, 0, 1))
    before, last = [part.numpy() for part in unpack(network, weights, True) if part.shape == (3, 3, 64, 64)][-2:]
    plain = np.asarray(keras.initializers.get(name)(last.shape))
    assert (last.mean(), last.std()) == pytest.approx((plain.mean(), plain.std()), rel=0.05, abs=0.003)
    assert np.array_equal(weights, again)
    assert np.array_equal(weights, other) == np.array_equal(before, last) == (name in ("zeros", "ones"))


def test_old_traced_steps_are_released():
    case = Case(size=8)
    case.train()
    graph = weakref.ref(training_step(case.network, False, False)._graph.graph)
    for dense in range(100, 100 + KEPT_NETWORKS):
        assert graph() is not None
        training_step(replace(case.network, dense=dense), False, False)
    gc.collect()
    assert graph() is None
