"""The commands that use a study's model: predict, evaluate, and export to other runtimes."""

import json
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

import typer

from hpsearch.analysis.score_wording import context_sentences, headline_score
from hpsearch.cli.options import Folder, Force
from hpsearch.cli.status import say
from hpsearch.errors import InputError
from hpsearch.study.outputs import check_not_data, check_output
from hpsearch.study.store import FILE
from hpsearch.study.study import Study
from hpsearch.util.streams import STDERR, STDOUT, redirected
from hpsearch.util.text import printable


def predict(
    folder: Folder,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Image files, or folders of them.")],
    out: Annotated[Path | None, typer.Option("--out", "--csv", help="Write the predictions to this CSV file.")] = None,
    force: Force = False,
) -> None:
    """Name the five likeliest classes of each image."""
    from hpsearch.analysis.spreadsheet import write_csv
    from hpsearch.models import inference

    if out:
        if out.suffix.lower() != ".csv":
            raise InputError(f"--out: expected a file name ending in .csv, not {out}")
        if (folder / FILE).exists():  # the model's files alone are enough to predict
            check_not_data(out, Study.open(folder), force)
        check_output(out, force)
    with _quiet():
        table, notes = inference.predict(folder, images)
    say(*notes, error=True)
    if out:
        write_csv(table, out, force)
        say(f"Wrote predictions for {len(table):,} images to {out}")
        return
    for image, *cells in table.itertuples(index=False):
        ranks = (f"{name} {chance:.1%}" for name, chance in zip(cells[::2], cells[1::2], strict=True))
        say(f"{image}: {', '.join(ranks)}")


def evaluate(
    folder: Folder,
    data: Annotated[Path | None, typer.Option(help="Labelled images, instead of the study's test split.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score a study's model on labelled images."""
    from hpsearch.models import inference

    with _quiet():
        scores, classes, notes = inference.evaluate(folder, data)
    say(*notes, error=True)
    if as_json:
        say(json.dumps(scores | {"classes": classes.to_dict("index")}, indent=2))
        return
    name, value, interval = headline_score(scores)
    say(f"{name.capitalize()} {value} on {scores['images']:,} images ({interval}); top-5 {scores['top5_accuracy']:.1%}")
    say(*context_sentences(scores), "")
    rows = [(printable(name), f"{images:,}", f"{accuracy:.1%}") for name, images, accuracy in classes.itertuples()]
    _show_table(("class", "images", "accuracy"), rows)


def is_model_target(target: str) -> bool:
    from hpsearch.models.export import FORMATS

    return "://" not in target and Path(target).suffix.lower() in FORMATS


def export_model(folder: Path, target: str | Path, precision: str = "fp32", force: bool = False) -> None:
    from hpsearch.models.export import export

    with _quiet():
        before, after, notes = export(folder, Path(target).expanduser(), precision.lower(), force)
    say(*notes, error=True)
    rows = []
    for model in before, after:
        accuracy = "not measured" if model.accuracy is None else f"{model.accuracy:.2%}"
        rows.append((model.name, f"{model.bytes / 1e6:,.2f} MB", f"{model.milliseconds:.3f} ms", accuracy))
    _show_table(("model", "size", "latency, one image", "test accuracy"), rows)
    if before.accuracy is not None and after.accuracy is not None:
        change = 100 * (after.accuracy - before.accuracy)
        say(f"\nAccuracy changes by {change:+.2f} points; {after.agreement:.2%} of test images keep their class.")
    if before.balanced_accuracy is not None:
        say(f"Balanced accuracy goes from {before.balanced_accuracy:.2%} to {after.balanced_accuracy:.2%}.")
    say(f"Wrote {target}; its outputs are in the order of {folder / 'classes.json'}")


def _show_table(heads: tuple[str, ...], rows: Sequence[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(heads[0], *(Column(head, justify="right") for head in heads[1:]), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False).print(table)


def _quiet() -> AbstractContextManager[None]:
    """TensorFlow and the converters write to the terminal from native code, whatever their log level."""
    return redirected(os.devnull, STDOUT, STDERR)
