"""Options that several commands share. Each overrides the study file's key of the same name."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Folder = Annotated[Path, Argument(metavar="DIR", help="A study's folder.")]
Force = Annotated[bool, Option("--force", help="Replace a file even if it is not hpsearch's own unchanged output.")]
HarmlessEdit = Annotated[
    bool, Option("--harmless-edit", help="Go on although the code has changed, since no score would differ.")
]

Data = Annotated[Path | None, Option(help="Images: a folder of class folders, a CSV or an .npz file.")]
Budget = Annotated[int | None, Option(metavar="N", help="Spend the cost of N full trainings.")]
Time = Annotated[str | None, Option(metavar="2h", help="Search for this long.")]
Epochs = Annotated[int | None, Option(metavar="N", help="Epochs of a full training.")]
Seed = Annotated[int | None, Option(metavar="N", help="Seeds the search and its trials.")]

Workers = Annotated[int | None, Option(metavar="N", help="Trials at a time; by default one for each core or GPU.")]
CpusPerTrial = Annotated[int | None, Option(metavar="N", help="Cores for each trial.")]
GpusPerTrial = Annotated[float | None, Option(metavar="X", help="GPUs for each trial; 0.25 puts four on one.")]
Address = Annotated[str | None, Option(help="Use this Ray cluster (auto, or host:port) instead of a private one.")]
Finalists = Annotated[int | None, Option(metavar="K", help="Retrain the best K on fresh seeds; 0 turns it off.")]
EpochTimeout = Annotated[str | None, Option(metavar="10m", help="Fail a trial whose epoch takes longer.")]
CheckpointCap = Annotated[str | None, Option(metavar="10GB", help="Disk space for paused trials.")]
