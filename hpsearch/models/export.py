"""A study's model in formats for fast inference, each loaded again and measured."""

import importlib.util
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpsearch.errors import InputError, unknown
from hpsearch.images.balance import UNBALANCED_FROM, balanced_accuracy, imbalance
from hpsearch.images.data import ImageData
from hpsearch.models.classifier import MODEL_FILE, Classifier, Network, run
from hpsearch.models.inference import load_model, study_images
from hpsearch.study.outputs import check_output, make_way, refusal, write_output

if TYPE_CHECKING:
    import keras

PRECISIONS = ("fp32", "fp16", "int8")
SAVED_MODEL_FILES = (
    "saved_model.pb",
    "fingerprint.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
)
CALIBRATION_IMAGES = 300
TIMED_CALLS, TIMED_SECONDS = 200, 1.0


@dataclass(frozen=True)
class Measures:
    name: str
    bytes: int
    milliseconds: float  # the median for one image
    accuracy: float | None  # on the test split; None if the study's images are gone
    agreement: float | None  # the share of those images that get the Keras model's class
    balanced_accuracy: float | None  # if their classes are unbalanced, where accuracy would hide the loss of a rare one


def _open_saved_model(path: Path) -> Network:
    import tensorflow as tf

    loaded = tf.saved_model.load(str(path))
    return lambda images: loaded.serve(images)  # holds `loaded`, or its variables would be garbage-collected


def _open_onnx(path: Path) -> Network:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda images: session.run(None, {"image": images})[0]


def _open_litert(path: Path) -> Network:
    from ai_edge_litert.interpreter import Interpreter

    serve = Interpreter(model_content=path.read_bytes()).get_signature_runner()
    return lambda images: serve(image=images).popitem()[1]


@dataclass(frozen=True)
class Format:
    name: str
    in_keras: str
    open: Callable[[Path], Network]
    modules: tuple[str, ...] = ()  # from the `export` extra


SAVED_MODEL = Format("SavedModel", "tf_saved_model", _open_saved_model)
LITERT = Format("LiteRT", "litert", _open_litert, ("ai_edge_litert",))
ONNX = Format("ONNX", "onnx", _open_onnx, ("tf2onnx", "onnxruntime"))
FORMATS = {"": SAVED_MODEL, ".savedmodel": SAVED_MODEL, ".onnx": ONNX, ".tflite": LITERT}


def export(
    folder: Path, target: Path, precision: str = "fp32", force: bool = False
) -> tuple[Measures, Measures, list[str]]:
    """Write the format that `target` names. Returns measures of the Keras model and of the export, and notes."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # must be set before ONNX Runtime is imported
    os.environ["KERAS_BACKEND"] = "tensorflow"  # the converters need it, whichever back end trained the model
    kind, classifier = _checked_format(target, precision), Classifier.open(folder)
    _check_target(target, kind, force)
    data, notes = None, []
    try:
        data = study_images(folder)
    except InputError as error:
        if precision == "int8":
            raise InputError(f"int8 is calibrated on the training images, but: {error}") from None
        notes.append(f"Accuracy is not measured: {error}")
    model = load_model(folder)
    with tempfile.TemporaryDirectory() as scratch:  # so that a failed export leaves the target as it was
        draft = Path(scratch) / f"model{target.suffix.lower()}"
        try:
            source = _with_quantisable_selu(load_model(folder)) if precision == "int8" else model
            _convert(source, classifier, draft, kind, _litert_options(precision, data) if kind is LITERT else {})
            reloaded = kind.open(draft)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"{folder / MODEL_FILE}: cannot be converted to {kind.name}: {cause:.300}") from error
        networks = {
            "Keras": (model.predict_on_batch, folder / MODEL_FILE),
            f"{kind.name} {precision.upper()}": (reloaded, draft),
        }
        before, after = _measure(networks, classifier, data)
        _check_target(target, kind, force)  # again, so that a SavedModel is not left half replaced
        _publish(draft, target, force)
    return before, after, notes


def _checked_format(target: Path, precision: str) -> Format:
    if (kind := FORMATS.get(target.suffix.lower())) is None:
        raise InputError(f"{target}: expected a name ending in .onnx or .tflite, or a folder for a SavedModel")
    if precision not in PRECISIONS:
        raise InputError(f"--precision: {unknown('precision', precision, PRECISIONS)}")
    if precision != "fp32" and kind is not LITERT:
        raise InputError(f"--precision: {precision} is for LiteRT (.tflite); {kind.name} is written in fp32")
    if missing := [module for module in kind.modules if not importlib.util.find_spec(module)]:
        raise InputError(f"{target}: needs {' and '.join(missing)}; install the `export` extra: uv sync --extra export")
    return kind


def _check_target(target: Path, kind: Format, force: bool) -> None:
    """Other files in a SavedModel's folder, such as the user's notes, are neither in the way nor touched."""
    if kind is not SAVED_MODEL or not target.is_dir():
        check_output(target, force)
        return
    if not force and any(target.iterdir()) and not (target / "saved_model.pb").exists():
        raise refusal(target, "holds something other than a SavedModel")
    for name in SAVED_MODEL_FILES:
        check_output(target / name, force)


def _litert_options(precision: str, data: ImageData | None) -> dict[str, Any]:
    import tensorflow as tf

    # Keras also allows TensorFlow's own ops, which LiteRT's runtime cannot run.
    target = {"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS]}
    options: dict[str, Any] = {"target_spec": target}
    if precision != "fp32":
        options["optimizations"] = [tf.lite.Optimize.DEFAULT]
    if precision == "fp16":
        target["supported_types"] = [tf.float16]
    if precision == "int8" and data:
        images = data.split("train")[0][:CALIBRATION_IMAGES]
        options["representative_dataset"] = lambda: ([np.asarray(image[None], np.float32)] for image in images)
    return options


def _with_quantisable_selu(model: "keras.Model") -> "keras.Model":
    """Rewrite SELU exactly as a sum of ELU and ReLU. The converter's own ops for SELU ruin accuracy in int8."""
    from keras import activations, ops

    for layer in getattr(model, "layers", []):
        _with_quantisable_selu(layer)
        if getattr(layer, "activation", None) is activations.selu:
            layer.activation = lambda x: 1.75809934 * ops.elu(x) - 0.70739835 * ops.relu(x)
    return model


def _convert(model: "keras.Model", classifier: Classifier, path: Path, kind: Format, options: dict[str, Any]) -> None:
    import tensorflow as tf

    model(np.zeros((1, *classifier.shape), np.float32))  # Keras exports only a model that has been called
    signature = [tf.TensorSpec((None, *classifier.shape), tf.float32, name="image")]
    model.export(str(path), kind.in_keras, verbose=False, input_signature=signature, **options)


def _measure(
    networks: dict[str, tuple[Network, Path]], classifier: Classifier, data: ImageData | None
) -> list[Measures]:
    """Agreement is with the first network."""
    measures, predictions = [], []
    for name, (network, path) in networks.items():
        size = sum(file.stat().st_size for file in _files(path))
        milliseconds = _latency(network, np.full((1, *classifier.shape), 128, np.float32))
        accuracy = agreement = balanced = None
        if data:
            images, labels = data.split("test")
            predictions.append(classifier.probabilities(run(network, images)).argmax(axis=1))
            accuracy, agreement = (
                float(np.mean(predictions[-1] == labels)),
                float(np.mean(predictions[-1] == predictions[0])),
            )
            if imbalance(labels) >= UNBALANCED_FROM:
                balanced = balanced_accuracy(predictions[-1] == labels, labels)
        measures.append(Measures(name, size, milliseconds, accuracy, agreement, balanced))
    return measures


def _latency(network: Network, image: np.ndarray) -> float:
    network(image)  # warm-up
    times = [time.perf_counter()]
    while len(times) <= TIMED_CALLS and times[-1] - times[0] < TIMED_SECONDS:
        np.asarray(network(image))
        times.append(time.perf_counter())
    return float(np.median(np.diff(times))) * 1000


def _publish(draft: Path, target: Path, force: bool) -> None:
    if draft.is_dir() and not target.is_dir():
        make_way(target, force)
    for file in _files(draft):
        write_output(target / file.relative_to(draft), file.read_bytes(), force)


def _files(path: Path) -> list[Path]:
    return [file for file in (path, *path.rglob("*")) if file.is_file()]
