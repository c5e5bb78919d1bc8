"""The commands that use a study's model: predict, evaluate, and export to other runtimes."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from hpsearch.errors import InputError

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A study's folder.")]


def predict(
    folder: Folder,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Image files, or folders of them.")],
    out: Annotated[Path | None, typer.Option("--out", "--csv", help="Write the predictions to this CSV file.")] = None,
) -> None:
    """Name the five likeliest classes of each image."""
    from hpsearch.analysis.spreadsheet import write_csv
    from hpsearch.vision import inference

    if out and (out.suffix.lower() != ".csv" or out.is_dir()):
        raise InputError(f"--out: expected a file name ending in .csv, not {out}")
    with _quiet():
        table, notes = inference.predict(folder, images)
    _show_notes(notes)
    if out:
        write_csv(table, out)
        print(f"Wrote predictions for {len(table):,} images to {out}")
        return
    for image, *cells in table.itertuples(index=False):
        ranks = (f"{_printable(name)} {chance:.1%}" for name, chance in zip(cells[::2], cells[1::2], strict=True))
        print(f"{_printable(image)}: {', '.join(ranks)}")


def evaluate(
    folder: Folder,
    data: Annotated[Path | None, typer.Option(help="Labelled images, instead of the study's test split.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score a study's model on labelled images."""
    from hpsearch.vision import inference

    with _quiet():
        scores, classes, notes = inference.evaluate(folder, data)
    _show_notes(notes)
    if as_json:
        print(json.dumps(scores | {"classes": classes.to_dict("index")}, indent=2))
        return
    print(
        f"Accuracy {scores['accuracy']:.1%} on {scores['images']:,} images "
        f"(95% interval {scores['accuracy_low']:.1%} to {scores['accuracy_high']:.1%}); "
        f"top-5 {scores['top5_accuracy']:.1%}\n"
    )
    rows = [(_printable(name), f"{images:,}", f"{accuracy:.1%}") for name, images, accuracy in classes.itertuples()]
    _show_table(("class", "images", "accuracy"), rows)


def is_model_target(target: str) -> bool:
    from hpsearch.vision.export import FORMATS

    return "://" not in target and Path(target).suffix.lower() in FORMATS


def export_model(folder: Path, target: Path, precision: str = "fp32") -> None:
    from hpsearch.vision.export import export

    with _quiet():
        before, after, notes = export(folder, target, precision.lower())
    _show_notes(notes)
    rows = []
    for model in before, after:
        accuracy = "not measured" if model.accuracy is None else f"{model.accuracy:.2%}"
        rows.append((model.name, f"{model.bytes / 1e6:,.2f} MB", f"{model.milliseconds:.3f} ms", accuracy))
    _show_table(("model", "size", "latency, one image", "test accuracy"), rows)
    if before.accuracy is not None and after.accuracy is not None:
        change = 100 * (after.accuracy - before.accuracy)
        print(f"\nAccuracy changes by {change:+.2f} points; {after.agreement:.2%} of test images keep their class.")
    print(f"Wrote {target}; its outputs are in the order of {folder / 'classes.json'}")


def _show_table(heads: tuple[str, ...], rows: Sequence[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(heads[0], *(Column(head, justify="right") for head in heads[1:]), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False).print(table)


def _show_notes(notes: list[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


@contextmanager
def _quiet() -> Iterator[None]:
    """TensorFlow and the converters write to the terminal from native code, whatever their log level."""
    streams = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with Path(os.devnull).open("w") as nowhere:
        try:
            for descriptor in streams:
                os.dup2(nowhere.fileno(), descriptor)
            yield
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            for descriptor, original in streams.items():
                os.dup2(original, descriptor)
                os.close(original)
