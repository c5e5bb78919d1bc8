"""The files that a run writes into a study's folder, which must not replace what is the user's."""

import os
from pathlib import Path

from hpsearch.errors import InputError
from hpsearch.study.outputs import checksum, refusal
from hpsearch.study.store import FILE
from hpsearch.study.study import Study

_DELIVERED = ("best.keras", "best.yaml", "classes.json", "model.json", "predictions.npz", "seen.npy")
_FOLDERS = ("checkpoints", "finalists")


def check_unused(folder: Path, force: bool) -> None:
    """For a new study. `force` gives up files, but no folder."""
    for name in _FOLDERS + (() if force else (*_DELIVERED, "report.html")):
        if os.path.lexists(folder / name) and not (folder / FILE).exists():
            other_way = "" if name in _FOLDERS else ", or allow it with --force (in Python, force=True)"
            raise InputError(f"a study would overwrite {folder / name}; name another folder{other_way}")


def check_unedited(study: Study, folder: Path) -> None:
    """For a study that will deliver a winner again."""
    for name, delivered in study.facts.get("checksums", {}).items():
        if os.path.lexists(folder / name) and checksum(folder / name) != delivered:
            raise refusal(folder / name, "has changed since this study wrote it, and would be written again")


def checksums(folder: Path) -> dict[str, str]:
    return {name: found for name in _DELIVERED if (found := checksum(folder / name))}
