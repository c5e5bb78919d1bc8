"""An objective with its folders, and how it is pickled for a worker."""

import io
import os
import pickle
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import cloudpickle

from hpsearch.errors import InputError
from hpsearch.objectives.protocol import Objective


@dataclass(frozen=True)
class Workload:
    """An objective, and the user's folders that it runs in and imports from."""

    objective: Objective
    workdir: Path | None = None  # None: it has no code of the user's
    code: tuple[Path, ...] = ()
    leave_out: tuple[Path, ...] = ()  # not shipped with those folders, such as images, which are sent decoded


class FolderCopy(Protocol):
    """A folder of the driver's, on its way to another node."""

    @property
    def original(self) -> Path: ...

    def unpack(self) -> Path: ...


@dataclass(frozen=True)
class PackedObjective:
    pickled: bytes
    workdir: Path | None
    imports: list[Path]
    copies: Sequence[FolderCopy] = ()

    def unpack(self) -> Objective:
        places = {copy.original: copy.unpack() for copy in self.copies}

        def moved(name: str | Path) -> Path:
            path = Path(name)
            root = next((root for root in places if path.is_relative_to(root)), None)
            return places[root] / path.relative_to(root) if root else path

        if self.workdir:
            os.chdir(moved(self.workdir))
        sys.path[:0] = [str(moved(path)) for path in self.imports]

        class Unpickler(pickle.Unpickler):
            persistent_load = staticmethod(moved)

        return Unpickler(io.BytesIO(self.pickled)).load()


def pack_locally(workload: Workload) -> PackedObjective:
    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, item: Any) -> str | None:
            return str(item) if isinstance(item, Path) else None  # so that paths can follow their folders

    pickled = io.BytesIO()
    try:
        Pickler(pickled).dump(workload.objective)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"objective: it cannot be sent to workers ({error}); make that object inside it") from error
    return PackedObjective(pickled.getvalue(), workload.workdir, [Path(entry).absolute() for entry in sys.path])
