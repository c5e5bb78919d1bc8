"""`export` and `import`: a study to and from other programs' formats."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hpsearch.analysis.status import result_lines
from hpsearch.cli.options import Folder, Force
from hpsearch.cli.status import say
from hpsearch.errors import InputError
from hpsearch.study.outputs import check_not_data
from hpsearch.study.study import Study
from hpsearch.util.text import counted


class Rows(StrEnum):
    TRIAL = "trial"
    EPOCH = "epoch"


def export(
    folder: Folder,
    target: Annotated[
        str,
        typer.Argument(
            help="trials.csv, trials.parquet, sqlite:///optuna.db, model.onnx, model.tflite or saved_model."
        ),
    ],
    by: Annotated[Rows, typer.Option(help="For CSV and Parquet: a row for each trial, or each epoch.")] = Rows.TRIAL,
    name: Annotated[str | None, typer.Option(help="For Optuna: the study's name; by default the folder's.")] = None,
    precision: Annotated[str, typer.Option(help="For a model: fp32, fp16 or int8.")] = "fp32",
    force: Force = False,
) -> None:
    """Write a study as a table or an Optuna storage, or its best model for inference."""
    suffix = Path(target).suffix.lower()
    if "://" in target:
        from hpsearch.integrations.optuna.exporting import export_optuna

        name = export_optuna(folder, target, name)
        say(f"Wrote the Optuna study {name!r}.")
    elif suffix in (".csv", ".parquet"):
        from hpsearch.analysis.frames import epochs_frame, trials_frame
        from hpsearch.analysis.spreadsheet import write_csv, write_parquet

        record, path = Study.open(folder), Path(target).expanduser()
        check_not_data(path, record, force)
        frame = trials_frame(record) if by is Rows.TRIAL else epochs_frame(record.epoch_rows())
        (write_csv if suffix == ".csv" else write_parquet)(frame, path, force)
        say(f"Wrote {target}, with a row for each {by} ({len(frame):,}).")
    else:
        from hpsearch.cli.models import export_model, is_model_target

        if not is_model_target(target):
            raise InputError(
                f"cannot export to {target}: expected a name ending in .csv, .parquet, .onnx or .tflite, "
                "saved_model, or an Optuna storage such as sqlite:///optuna.db"
            )
        export_model(folder, target, precision, force)


def import_(
    storage: Annotated[str, typer.Argument(help="An Optuna storage, such as sqlite:///optuna.db.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder for the study.")],
    name: Annotated[str | None, typer.Option(help="Which study, if the storage holds several.")] = None,
    force: Force = False,
) -> None:
    """Copy an Optuna study into a folder, to report on it or to start a search from it."""
    from hpsearch.integrations.optuna.importing import import_optuna

    record = import_optuna(storage, folder, name, force=force)
    say(
        f"Imported {counted(len(record.trials), 'trial')} into {folder}.", *record.facts["notes"], *result_lines(record)
    )
