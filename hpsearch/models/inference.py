"""Using a study's model on images: predictions, and scores against labels."""

import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hpsearch.errors import InputError, unknown
from hpsearch.images.copies import copies_among
from hpsearch.images.data import ImageData, list_images, load_images, readable_batches
from hpsearch.images.decoding import Decoded, pixel_hash, with_channels
from hpsearch.images.folders import files_under, is_image_name
from hpsearch.images.listing import Item, Listing
from hpsearch.models.classifier import MODEL_FILE, SEEN_FILE, Classifier, network_of, ranked, run, scores
from hpsearch.models.loading import import_keras
from hpsearch.study.objective_specs import OnImages
from hpsearch.study.study import Study

if TYPE_CHECKING:
    import keras


def load_model(folder: Path) -> "keras.Model":
    """Runs no code from the folder, so a model with custom layers loads only where they are registered."""
    import_keras()
    import keras

    path = folder.absolute() / MODEL_FILE
    try:
        # Keras would try any other content as one of its legacy formats.
        if not zipfile.is_zipfile(path):
            raise ValueError("it is missing, or not a Keras file")
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except Exception as error:
        cause = str(error).rpartition("Exception encountered: ")[2].strip().partition(". ")[0]
        raise InputError(f"{path}: cannot be loaded from Keras's own layers alone: {cause:.200}") from error


def study_images(folder: Path) -> ImageData:
    """The images that the study was run on, split as they were then."""
    settings = Study.open(folder).settings
    if not isinstance(spec := settings.objective, OnImages):
        raise InputError(f"{folder}: the study does not say where its images are")
    data = load_images(Path(spec.data) if spec.data else None, Classifier.open(folder).image_size)
    if data.fingerprint != settings.fingerprint:
        place = spec.data or "the sample"
        raise InputError(f"{place}: the images have changed since the study was run, or are now split another way")
    return data


def predict(folder: Path, paths: Sequence[Path]) -> tuple[pd.DataFrame, list[str]]:
    """A row for each image, with `class_1`, `probability_1` and so on up to 5; and notes on files left out."""
    classifier, listing = Classifier.open(folder), _list_files(paths)
    items, _, top_classes, probabilities = _classify(folder, classifier, listing)
    columns: dict[str, object] = {"image": [item.name for item in items]}
    for place in range(top_classes.shape[1]):
        columns[f"class_{place + 1}"] = [classifier.classes[number] for number in top_classes[:, place]]
        columns[f"probability_{place + 1}"] = probabilities[:, place].astype(float).round(6)
    return pd.DataFrame(columns), listing.notes


def evaluate(folder: Path, source: Path | None = None) -> tuple[dict[str, float], pd.DataFrame, list[str]]:
    """Scores, accuracy by class, and notes: on the study's test split, or on those images of `source` that are new."""
    classifier = Classifier.open(folder)
    notes: list[str] = []
    if source is None:
        try:
            images, labels = study_images(folder).split("test")
        except InputError as error:
            raise InputError(f"{error}; name the images to score with --data") from None
        outputs = run(network_of(load_model(folder)), images)
        top_classes, _ = ranked(classifier.probabilities(outputs))
    else:
        top_classes, labels, notes = _classify_unseen(folder, classifier, source)
    hits = pd.Series(top_classes[:, 0] == labels).groupby(labels).agg(images="size", accuracy="mean")
    return scores(top_classes, labels), hits.rename(index=classifier.classes.__getitem__), notes


def _list_files(paths: Sequence[Path]) -> Listing:
    listing, other = Listing(), []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such folder or file")
        for file in [found for found, _ in files_under(path)] if path.is_dir() else [path]:
            name = str(file).encode(errors="backslashreplace").decode()
            if file == path or is_image_name(name):
                listing.items.append(Item(file, name, label=""))
            else:
                other.append(name)
    if not listing.items:
        raise InputError(f"{', '.join(map(str, paths))}: no images found")
    listing.leave_out("files that are not named as a supported image", other)
    return listing


def _classify(
    folder: Path, classifier: Classifier, listing: Listing, identify: Callable[[Decoded], object] | None = None
) -> tuple[list[Item], list[Any], np.ndarray, np.ndarray]:
    """The readable items, `identify` of each, their likeliest classes, and those classes' probabilities."""
    network, items, identities, results = None, [], [], []
    for batch in readable_batches(listing, classifier.image_size):
        network = network or network_of(load_model(folder))  # late, so that bad files are refused fast
        images = np.stack([with_channels(image.pixels, classifier.channels) for _, image in batch])
        results.append(ranked(classifier.probabilities(run(network, images))))
        items += [item for item, _ in batch]
        identities += [identify(image) for _, image in batch if identify]
    top_classes, probabilities = map(np.concatenate, zip(*results, strict=True))
    return items, identities, top_classes, probabilities


def _classify_unseen(folder: Path, classifier: Classifier, source: Path) -> tuple[np.ndarray, np.ndarray, list[str]]:
    listing = list_images(source, classifier.classes)
    numbers = {name: number for number, name in enumerate(classifier.classes)}
    if tests := [item for item in listing.items if item.split == "test"]:
        listing.items = tests
        listing.notes.append("Only the test split is scored.")
    for item in listing.items:
        if item.label not in numbers:
            raise InputError(f"{source}: {item.name}: {unknown('class', item.label, classifier.classes)}")
    if not listing.items:
        raise InputError(f"{source}: no labelled images")
    if not (folder / SEEN_FILE).is_file():
        raise InputError(f"{folder / SEEN_FILE}: is missing, so training images cannot be told from new ones")
    items, identities, top_classes, _ = _classify(
        folder, classifier, listing, lambda image: (pixel_hash(image.pixels), image.signature)
    )
    labels = np.array([numbers[item.label] for item in items])
    hashes, signatures = zip(*identities, strict=True)
    seen = np.isin(np.array(hashes, np.uint64), np.load(folder / SEEN_FILE))
    try:
        data = study_images(folder)
    except InputError as error:
        listing.notes.append(f"Only exact copies of the study's images are recognised ({error}).")
    else:
        known = np.concatenate([data.signatures("train"), data.signatures("val")])
        all_labels = np.concatenate([data.split("train")[1], data.split("val")[1], labels])
        seen |= copies_among(known, np.array(signatures), all_labels)
    if seen.any():
        found = f"{seen.sum():,} images trained or chose this model, themselves or as near-copies,"
        accuracy = f"its accuracy on them is {np.mean(top_classes[seen, 0] == labels[seen]):.1%}"
        if seen.all():
            raise InputError(f"{source}: all {found} so they cannot test it ({accuracy})")
        listing.notes.append(f"{found} and are left out ({accuracy}).")
    return top_classes[~seen], labels[~seen], listing.notes
