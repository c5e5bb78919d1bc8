"""A tutorial's two-layer network in NumPy, as published and tuned: `python experiments/two_layer/signs.py SIGNS`.

SIGNS holds the folders 0/ and 1/ of the Sign Language Digits Dataset.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from scipy.special import expit

import hpsearch

SIDE = 64
STEPS = 2500
HELD_OUT_SHARE = 0.15
TUTORIAL = {"hidden": 3, "learning_rate": 0.01}
PARAMETERS = {
    "hidden": {"min": 1, "max": 32, "log": True},
    "learning_rate": {"min": 0.001, "max": 1.0, "log": True},
}

Weights = list[np.ndarray]  # the hidden layer's weights and biases, then the output's


def load(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """A row of grey pixels from 0 to 1 for each image, and its label."""
    rows, labels = [], []
    for label in (0, 1):
        files = sorted((folder / str(label)).glob("[!.]*"))
        files = [file for file in files if file.suffix.lower() in Image.registered_extensions()]
        if not files:
            raise hpsearch.InputError(f"{folder}: expected images in its folders 0/ and 1/")
        for file in files:
            with Image.open(file) as image:
                rows.append(np.ravel(ImageOps.exif_transpose(image).convert("L").resize((SIDE, SIDE))) / 255)
            labels.append(label)
    return np.array(rows, np.float32), np.array(labels, np.float32)


def basis(x: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span the images.

    Neither normal initial weights nor gradient descent can tell one orthonormal basis from another. So training on
    `x @ basis(x)` is training on the pixels, with 411 inputs in place of 4,096, and reveals nothing of a test image.
    """
    return np.linalg.qr(x.T).Q


def initial(inputs: int, hidden: int, seed: int) -> Weights:
    rng = np.random.default_rng(seed)
    weights = rng.normal(0, 0.1, (inputs, hidden)), np.zeros(hidden), rng.normal(0, 0.1, hidden), np.zeros(1)
    return [part.astype(np.float32) for part in weights]


def forward(weights: Weights, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hidden units, and the output before its sigmoid."""
    hidden = np.tanh(x @ weights[0] + weights[1])
    return hidden, hidden @ weights[2] + weights[3]


def loss(weights: Weights, x: np.ndarray, y: np.ndarray) -> float:
    logits = forward(weights, x)[1]
    return float(np.mean(np.logaddexp(0, logits) - y * logits))


def accuracy(weights: Weights, x: np.ndarray, y: np.ndarray) -> float:
    return float(np.mean((forward(weights, x)[1] > 0) == y))


def gradient(weights: Weights, x: np.ndarray, y: np.ndarray) -> Weights:
    hidden, logits = forward(weights, x)
    at_output = (expit(logits) - y) / len(y)
    at_hidden = np.outer(at_output, weights[2]) * (1 - hidden**2)
    return [x.T @ at_hidden, at_hidden.sum(0), at_output @ hidden, at_output.sum(keepdims=True)]


def descend(weights: Weights, x: np.ndarray, y: np.ndarray, rate: float, steps: int = STEPS) -> Weights:
    for _ in range(steps):
        weights = [part - rate * slope for part, slope in zip(weights, gradient(weights, x, y), strict=True)]
    return weights


def train(config: dict, x: np.ndarray, y: np.ndarray, seed: int) -> Weights:
    return descend(initial(x.shape[1], config["hidden"], seed), x, y, config["learning_rate"])


def tune(x: np.ndarray, y: np.ndarray, held_out: int, budget: int, seed: int) -> dict:
    """The settings with the least loss on the first `held_out` images: on so few, accuracies often tie."""
    study = hpsearch.Study(PARAMETERS, strategy="bayes", budget=budget, goal="minimize", seed=seed, trials=[TUTORIAL])
    while job := study.ask():
        weights = train(job.config, x[held_out:], y[held_out:], job.seed)
        study.tell(job.trial, 1, loss(weights, x[:held_out], y[:held_out]))
    return study.best.config


def run_split(x: np.ndarray, y: np.ndarray, budget: int, seed: int) -> tuple[dict, list[list[float]]]:
    """The tuned settings, and the training and test accuracy of the tutorial's settings and of those."""
    held_out = round(HELD_OUT_SHARE * len(y))
    test, rest = np.split(np.random.default_rng(seed).permutation(len(y)), [held_out])
    tuned = tune(x[rest], y[rest], held_out, budget, seed)
    networks = [train(config, x[rest], y[rest], seed) for config in (TUTORIAL, tuned)]
    return tuned, [[accuracy(weights, x[part], y[part]) for part in (rest, test)] for weights in networks]


def spread(values: np.ndarray) -> str:
    return f"{values.mean():.1f} ± {values.std(ddof=1):.1f} ({values.min():.1f} to {values.max():.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("signs", type=Path)
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--budget", type=int, default=15, help="trials for each split")
    arguments = parser.parse_args()
    if arguments.splits < 2 or arguments.budget < 1:
        parser.error("it takes at least 2 splits and a budget of 1")
    try:
        x, y = load(arguments.signs)
    except (hpsearch.InputError, OSError) as error:
        parser.exit(2, f"{error}\n")
    x = x @ basis(x)

    scores = []
    for seed in range(arguments.splits):
        tuned, (before, after) = run_split(x, y, arguments.budget, seed)
        scores.append([before, after])
        settings = f"{tuned['hidden']} hidden units at rate {tuned['learning_rate']:.2g}"
        shown = [f"training {training:.1%}, test {test:.1%}" for training, test in (before, after)]
        print(f"split {seed}: {shown[0]}; with {settings}: {shown[1]}", flush=True)
    tutorial, tuned = 100 * np.transpose(scores, (1, 2, 0))
    print("\nAccuracy in %: mean ± standard deviation (range)\n\n| settings | training | test |\n|---|---|---|")
    for name, (training, test) in {"tutorial": tutorial, "tuned": tuned, "gain": tuned - tutorial}.items():
        print(f"| {name} | {spread(training)} | {spread(test)} |")


if __name__ == "__main__":
    main()
