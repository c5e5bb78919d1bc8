"""The peer: the same networks in stock Keras, trained by `model.fit` with its documented options for speed."""

import math

import keras

from hpsearch.models.builtin.augment import ZOOM
from hpsearch.models.vgg.network import Network


def vgg(config, data, steps, per_execution=1):
    """Compiled, with the rate decaying over so many steps. Augmentation runs on the device, as layers."""
    layers = [layer.stock(config) for layer in Network.of(config, data.size, data.channels, len(data.classes)).layers()]
    if config["augmentation"] != "none":
        zoom = keras.layers.RandomZoom(ZOOM, ZOOM, fill_mode="nearest")
        layers = [keras.layers.RandomFlip("horizontal"), zoom, *layers]
    model = keras.Sequential([keras.Input(data.shape), *layers, keras.layers.Softmax(dtype="float32")])
    rate = keras.optimizers.schedules.CosineDecay(config["learning_rate"], steps)
    options = {"learning_rate": rate} | ({"momentum": config["momentum"]} if config["optimizer"] == "sgd" else {})
    return compiled(model, keras.optimizers.get({"class_name": config["optimizer"], "config": options}), per_execution)


def resnet(config, data):
    """A backbone as it is fine-tuned whole. Its weights are random, since speed does not depend on them."""
    backbone = keras.applications.ResNet50(include_top=False, weights=None, input_shape=data.shape, pooling="avg")
    head = keras.layers.Dense(len(data.classes), "softmax", dtype="float32")
    model = keras.Sequential([keras.Input(data.shape), keras.layers.Rescaling(1 / 255), backbone, head])
    return compiled(model, keras.optimizers.SGD(config["learning_rate"], config["momentum"]))


def compiled(model, optimizer, steps=1):
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"], steps_per_execution=steps)
    return model


def fit(model, config, data, epochs, **options):
    train, val = data.split("train"), data.split("val")
    return model.fit(*train, config["batch_size"], epochs, verbose=0, validation_data=val, **options).history


def steps_in(config, data, epochs):
    return epochs * math.ceil(data.counts["train"] / config["batch_size"])
