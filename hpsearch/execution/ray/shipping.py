"""Copies an objective's code and data to other nodes, through Ray's object store."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from hpsearch.errors import InputError
from hpsearch.execution.workload import PackedObjective, Workload
from hpsearch.study.store import FILE
from hpsearch.util.caches import build_once, cache_folder

MOST_CODE_BYTES = 500 * 10**6
_PIECE_BYTES = 2**26


@dataclass(frozen=True)
class _Copy:
    """A folder in Ray's object store, in pieces of (name, mode, bytes) entries."""

    original: Path
    digest: str
    pieces: list[Any]

    def unpack(self) -> Path:
        """Only the first worker of a node fetches it; the others wait for that one."""
        return build_once(cache_folder("shipped") / self.digest, self._fetch)

    def _fetch(self, folder: Path) -> None:
        for name, mode, content in (entry for piece in self.pieces for entry in ray.get(piece)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("ab") as file:
                file.write(content)
            (folder / name).chmod(mode | 0o600)


def pack_for_nodes(workload: Workload, local: PackedObjective) -> PackedObjective:
    folders = {*workload.code, *filter(None, [workload.workdir])}
    roots = [folder for folder in folders if not any(parent in folders for parent in folder.parents)]
    copies = [_copy(folder, sorted(folder.iterdir())) for folder in workload.objective.folders]
    copies += [_copy(root, _code_files(root, workload.leave_out)) for root in roots]
    shipped = [path for path in local.imports if any(path.is_relative_to(root) for root in roots)]
    return PackedObjective(local.pickled, workload.workdir, shipped, copies)


def _code_files(root: Path, leave_out: tuple[Path, ...]) -> list[Path]:
    """All but hidden files, caches, environments and studies."""
    files, size = [], 0
    for folder, inner, names in os.walk(root):
        inner[:] = sorted(name for name in inner if not _is_excluded(Path(folder, name), leave_out))
        for file in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            if file.is_file() and file not in leave_out:
                files.append(file)
                size += file.stat().st_size
        if size > MOST_CODE_BYTES:
            raise InputError(
                f"{root} is sent to the nodes, but holds more than the limit of 500 MB; move data out of it"
            )
    return files


def _is_excluded(folder: Path, leave_out: tuple[Path, ...]) -> bool:
    marked = any((folder / marker).exists() for marker in (FILE, "pyvenv.cfg", "conda-meta"))
    return marked or folder.name.startswith(".") or folder.name == "__pycache__" or folder in leave_out


def _copy(root: Path, files: list[Path]) -> _Copy:
    states = [(str(file), (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
    digest = hashlib.sha256(repr((root, states)).encode()).hexdigest()[:24]
    return _Copy(root, digest, [ray.put(piece) for piece in _pieces(root, files)])


def _pieces(root: Path, files: list[Path]) -> Iterator[list[tuple[str, int, bytes]]]:
    piece, size = [], 0
    for path in files:
        with path.open("rb") as file:
            while True:
                content = file.read(_PIECE_BYTES)
                piece.append((str(path.relative_to(root)), path.stat().st_mode & 0o777, content))
                if (size := size + len(content)) >= _PIECE_BYTES:
                    yield piece
                    piece, size = [], 0
                if len(content) < _PIECE_BYTES:
                    break
    yield piece
