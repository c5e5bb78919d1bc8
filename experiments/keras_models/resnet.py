"""A small ResNet for any images. Run it with `hpsearch run experiments/keras_models/resnet.yaml --data IMAGES`."""

import keras
from keras import layers


def convolution(x, filters, kernel=3, strides=1):
    x = layers.Conv2D(filters, kernel, strides, padding="same", use_bias=False)(x)
    return layers.BatchNormalization(momentum=0.9)(x)  # at 0.99, early epochs are validated with stale statistics


def build(config, data):
    pixels = keras.Input(data.shape)
    x = layers.ReLU()(convolution(layers.Rescaling(1 / 255)(pixels), config["filters"]))
    for block in range(1, config["blocks"] + 1):
        filters = config["filters"] * 2**block
        inner = layers.ReLU()(convolution(x, filters, strides=2))
        x = layers.ReLU()(convolution(inner, filters) + convolution(x, filters, kernel=1, strides=2))
    x = layers.Dropout(config["dropout"])(layers.GlobalAveragePooling2D()(x))
    model = keras.Model(pixels, layers.Dense(len(data.classes), activation="softmax")(x))
    optimizer = keras.optimizers.Adam(config["learning_rate"])
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model
