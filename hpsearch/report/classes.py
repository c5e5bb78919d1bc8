"""An image classifier's mistakes."""

import base64
import io
from typing import Any

import numpy as np

from hpsearch.analysis.images import Predictions
from hpsearch.report.influence import heatmap
from hpsearch.report.style import Chart, named_axis, text

_MOST_CLASSES = 30


def confusion(predictions: Predictions) -> Chart:
    counts = predictions.confusion.to_numpy()
    errors = counts.sum(axis=0) + counts.sum(axis=1) - 2 * np.diag(counts)
    kept = np.sort(np.argsort(-errors, kind="stable")[:_MOST_CLASSES])
    names, totals = [predictions.classes[index] for index in kept], np.maximum(counts.sum(axis=1)[kept], 1)
    counts = counts[np.ix_(kept, kept)]
    notes = [
        [f"{text(true)} taken for {text(guess)}: {images}" for guess, images in zip(names, row, strict=True)]
        for true, row in zip(names, counts, strict=True)
    ]
    cells = heatmap(np.sqrt(counts / totals[:, None]), notes)  # the square root keeps rare mistakes visible
    cells |= {"text": np.where(counts > 0, counts.astype(str), "").tolist(), "texttemplate": "%{text}"}
    caption = "Test images of each true class, by what the winner took them for."
    if len(kept) < len(errors):
        caption += f" These are the {len(kept)} most confused of {len(errors):,} classes."
    x = named_axis(names, "predicted", 16, tickangle=-45 if len(kept) > 3 else 0)
    y = named_axis(names, "true", 16, autorange="reversed")
    return Chart("Confusion matrix", [cells], x, y, caption, max(320, 190 + 24 * len(kept)), 130 + 30 * len(kept))


def gallery(predictions: Predictions) -> list[dict[str, Any]]:
    """Sample images, each with its true class and the likeliest guesses."""
    return [
        {
            "image": _data_url(predictions.images[sample]),
            "true": guesses.true.iloc[0],
            "right": guesses.true.iloc[0] == guesses.predicted.iloc[0],
            "guesses": list(zip(guesses.predicted, guesses.probability, strict=True)),
        }
        for sample, guesses in predictions.samples.groupby("sample")
    ]


def _data_url(pixels: np.ndarray) -> str:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
