"""How an image study's winner did on the test split."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from hpsearch.errors import InputError


class Predictions:
    def __init__(self, path: Path) -> None:
        try:
            with np.load(path) as file:
                self.classes: list[str] = file["classes"].tolist()
                self.images: np.ndarray = file["sample_images"]
                self._labels, self._rows = file["labels"], file["sample_rows"]
                self._top, self._probabilities = file["top_classes"], file["top_probabilities"]
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise InputError(f"{path} is damaged or cannot be read: {error}") from None

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts of images: a row for each true class, a column for each predicted one."""
        counts = np.zeros((len(self.classes), len(self.classes)), np.int32)
        np.add.at(counts, (self._labels, self._top[:, 0]), 1)
        return pd.DataFrame(counts, pd.Index(self.classes, name="true"), pd.Index(self.classes, name="predicted"))

    @property
    def by_class(self) -> pd.DataFrame:
        hits = self._top == self._labels[:, None]
        table = pd.DataFrame({"class": np.take(self.classes, self._labels), "top1": hits[:, 0], "top5": hits.any(1)})
        return table.groupby("class", as_index=False).agg(
            images=("top1", "size"), top1=("top1", "mean"), top5=("top5", "mean")
        )

    @property
    def samples(self) -> pd.DataFrame:
        """The likeliest classes for each of `images`. The most confident mistakes come first."""
        rows = [
            (sample, self.classes[self._labels[row]], rank, self.classes[guess], float(probability))
            for sample, row in enumerate(self._rows)
            for rank, (guess, probability) in enumerate(zip(self._top[row], self._probabilities[row], strict=True), 1)
        ]
        return pd.DataFrame(rows, columns=["sample", "true", "rank", "predicted", "probability"])
