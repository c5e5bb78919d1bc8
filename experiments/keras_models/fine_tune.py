"""Fine-tunes a saved classifier, such as an earlier study's best.keras, on new images.

python experiments/keras_models/fine_tune.py SAVED.keras IMAGES OUT [BUDGET [EPOCHS]]
"""

import sys
from pathlib import Path

import keras

import hpsearch


def build(config, data):
    saved = keras.saving.load_model(config["saved"], compile=False)
    *_, head = (layer for layer in saved.layers if isinstance(layer, keras.layers.Dense))
    body = keras.Model(saved.inputs[0], head.input)
    weighted = [layer for layer in body.layers if layer.weights]
    for layer in weighted[: round(config["frozen"] * len(weighted))]:
        layer.trainable = False

    *size, channels = body.input_shape[1:]
    x = pixels = keras.Input(data.shape)
    if channels != data.channels:
        x = keras.ops.mean(x, axis=-1, keepdims=True) if channels == 1 else keras.ops.repeat(x, 3, axis=-1)
    features = body(keras.layers.Resizing(*size)(x))
    model = keras.Model(pixels, keras.layers.Dense(len(data.classes), activation="softmax")(features))
    optimizer = keras.optimizers.Adam(config["learning_rate"])
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def main(saved, images, out, budget=6, epochs=9):
    parameters = {
        "saved": str(Path(saved).absolute()),
        "frozen": [0.0, 0.25, 0.5, 0.75, 1.0],
        "learning_rate": {"min": 1e-4, "max": 1e-2, "log": True},
    }
    objective = hpsearch.KerasObjective(build, images)
    study = hpsearch.search(
        objective, parameters, metric="val_accuracy", goal="maximize", budget=int(budget), epochs=int(epochs), path=out
    )
    print(study.best.value, study.best.config)


if __name__ == "__main__":
    main(*sys.argv[1:])
