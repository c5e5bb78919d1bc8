"""A network that predicts the largest Fourier coefficient of each 5×5 block of a photograph, trained in two ways.

python experiments/fourier/blocks.py [--train PHOTO --test PHOTO]
"""

import argparse
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from itertools import islice
from pathlib import Path

import numpy as np
from delta_bar_delta import Epochs, Rule, extended_delta_bar_delta, plain_momentum
from PIL import Image
from scipy import ndimage
from scipy.special import expit

import hpsearch

SIDE = 5
HIDDEN = 10
WEIGHTS = (SIDE**2 + 2) * HIDDEN + 1
EPOCHS = 200
TRAINING_BLOCKS = 44 * 58  # as many as the paper's image has


def log_range(low: float, high: float, default: float) -> dict:
    return {"min": low, "max": high, "log": True, "default": default}


# The paper gives no constants. The defaults are round numbers, and the same for both methods where they can be.
MOMENTUM = {"rate": log_range(0.1, 100.0, 1.0), "friction": log_range(0.01, 1.0, 0.1)}  # momentum is 1 - friction
EDBD = MOMENTUM | {
    "rate_gain": log_range(0.01, 10.0, 0.1),
    "rate_cut": log_range(0.01, 0.7, 0.1),
    "rate_cap": log_range(1.0, 1000.0, 100.0),
    "momentum_gain": log_range(0.001, 0.3, 0.01),
    "momentum_cut": log_range(0.001, 0.7, 0.1),
    "momentum_cap": {"min": 0.8, "max": 0.99, "default": 0.95},
    "damping": log_range(1.0, 10000.0, 100.0),
    "memory": {"min": 0.0, "max": 0.95, "default": 0.7},
    "tolerance": log_range(1.01, 10.0, 1.5),
}


def by_momentum(measure: Callable, weights: np.ndarray, config: dict) -> Epochs:
    return plain_momentum(measure, weights, config["rate"], 1 - config["friction"])


def by_edbd(measure: Callable, weights: np.ndarray, config: dict) -> Epochs:
    rate, momentum = (
        Rule(start, config[f"{name}_gain"], config["damping"], config[f"{name}_cut"], config[f"{name}_cap"])
        for name, start in (("rate", config["rate"]), ("momentum", 1 - config["friction"]))
    )
    return extended_delta_bar_delta(measure, weights, rate, momentum, config["memory"], config["tolerance"])


METHODS = {"EDBD": (by_edbd, EDBD), "momentum": (by_momentum, MOMENTUM)}


def load(path: Path) -> np.ndarray:
    """Grey, with its brightest pixel at 1, and cropped to whole blocks."""
    with Image.open(path) as image:
        grey = np.asarray(image.convert("F"))
    grey = grey[: len(grey) // SIDE * SIDE, : grey.shape[1] // SIDE * SIDE]
    if grey.size < 4 * SIDE**2 or grey.min() == grey.max():
        raise hpsearch.InputError(f"{path}: expected a picture of at least four blocks, and not of one shade")
    return grey / grey.max()


def examples(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each block's pixels and its largest Fourier coefficient, row after row."""
    blocks = image.reshape(len(image) // SIDE, SIDE, -1, SIDE).swapaxes(1, 2).reshape(-1, SIDE, SIDE)
    return blocks.reshape(-1, SIDE**2), np.abs(np.fft.fft2(blocks, norm="forward")).max(axis=(1, 2))


def forward(weights: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hidden units and the output. `weights` holds the hidden layer's weights and biases, then the output's."""
    first = weights[: -HIDDEN - 1].reshape(-1, HIDDEN)
    hidden = 0.5 + 0.5 * np.tanh(0.5 * (x @ first[:-1] + first[-1]))  # the sigmoid, in a form that NumPy vectorises
    return hidden, expit(hidden @ weights[-HIDDEN - 1 : -1] + weights[-1])


def error_and_gradient(weights: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """Of the mean squared error."""
    hidden, output = forward(weights, x)
    at_output = 2 * (output - y) * output * (1 - output) / len(y)
    at_hidden = np.outer(at_output, weights[-HIDDEN - 1 : -1]) * hidden * (1 - hidden)
    slopes = (x.T @ at_hidden).ravel(), at_hidden.sum(0), at_output @ hidden, at_output.sum(keepdims=True)
    return float(np.mean((output - y) ** 2)), np.concatenate(slopes)


def train(method: Callable, config: dict, x: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    """The weights of the epoch with the least training error."""
    weights = np.random.default_rng(seed).uniform(-0.5, 0.5, WEIGHTS).astype(np.float32)
    epochs = method(partial(error_and_gradient, x=x, y=y), weights, config)
    return min(islice(epochs, EPOCHS + 1), key=lambda epoch: epoch[0])[1]


def rms(predicted: np.ndarray, y: np.ndarray) -> float:
    return float(np.sqrt(np.mean((predicted - y) ** 2)))


def correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.corrcoef(one.ravel(), other.ravel())[0, 1])


def rebuilt_correlations(coefficients: np.ndarray, image: np.ndarray) -> list[float]:
    """With the image: of the inverse transform, which is flat in each block, and of the paper's cubic B-spline."""
    small = coefficients.reshape(len(image) // SIDE, -1)
    bicubic = ndimage.zoom(small, SIDE, order=3, prefilter=False, mode="reflect", grid_mode=True)
    return [correlation(np.kron(small, np.ones((SIDE, SIDE))), image), correlation(bicubic, image)]


def run_seed(training_image: np.ndarray, test_image: np.ndarray, budget: int, seed: int) -> tuple[dict, dict]:
    """The table's rows, and each method's tuned constants. Tuning sees only the training image."""
    x, y = examples(training_image)
    test_x, test_y = examples(test_image)
    drawn = np.random.default_rng(seed).permutation(len(y))[: 2 * TRAINING_BLOCKS]
    training, (val_x, val_y) = ((x[part], y[part]) for part in np.array_split(drawn, 2))
    rows, constants = {}, {}
    for name, (method, parameters) in METHODS.items():
        study = hpsearch.Study(parameters, strategy="bayes", budget=budget, goal="minimize", seed=seed)
        networks = {}
        while job := study.ask():
            networks[job.trial] = weights = train(method, job.config, *training, seed)
            study.tell(job.trial, 1, rms(forward(weights, val_x)[1], val_y))
        constants[name] = study.best.config
        for label, trial in {"untuned": 0, "tuned": study.best.trial}.items():  # the defaults run first
            fitted, predicted = (forward(networks[trial], inputs)[1] for inputs in (training[0], test_x))
            scores = [correlation(fitted, training[1]), rms(fitted, training[1]), rms(predicted, test_y)]
            rows[f"{name}, {label}"] = scores + rebuilt_correlations(predicted, test_image)
    return rows, constants


def main() -> None:
    photographs = files("sklearn.datasets") / "images"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train", type=Path, default=photographs / "china.jpg", help="default: scikit-learn's temple")
    parser.add_argument("--test", type=Path, default=photographs / "flower.jpg", help="default: scikit-learn's flower")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--budget", type=int, default=40, help="trials for each method and seed")
    arguments = parser.parse_args()
    if arguments.seeds < 2 or arguments.budget < 1:
        parser.error("it takes at least 2 seeds and a budget of 1")
    try:
        training_image, test_image = load(arguments.train), load(arguments.test)
    except (hpsearch.InputError, OSError) as error:
        parser.exit(2, f"{error}\n")

    results = [run_seed(training_image, test_image, arguments.budget, seed) for seed in range(arguments.seeds)]
    runs, constants = zip(*results, strict=True)
    print("Tuned constants: median (range) over seeds")
    for name, (_, parameters) in METHODS.items():
        for key in parameters:
            low, middle, high = np.percentile([each[name][key] for each in constants], [0, 50, 100])
            print(f"  {name} {key}: {middle:.3g} ({low:.3g} to {high:.3g})")
    print("\nMean ± standard deviation over seeds\n")
    print("| method | training r | training RMS | test RMS | inverse transform r | bicubic r |\n" + "|---" * 6 + "|")
    for name in runs[0]:
        columns = np.transpose([run[name] for run in runs])
        print(f"| {name} |", *(f"{column.mean():.4f} ± {column.std(ddof=1):.4f} |" for column in columns))
    exact = rebuilt_correlations(examples(test_image)[1], test_image)
    print("| exact answer | 1 | 0 | 0 |", *(f"{value:.4f} |" for value in exact))


if __name__ == "__main__":
    main()
