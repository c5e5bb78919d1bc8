"""The one rule for outputs: unless forced, they replace only a file that hpsearch wrote and nobody has changed.

Such a file is recognised by a checksum of its name and content. An HTML page carries its checksum in a closing comment,
the seal, so that it is recognised on any machine. For other formats a receipt, a file named after the checksum, is kept
in the cache, which leaves the output plain and its folder free of clutter.
"""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpsearch.errors import InputError
from hpsearch.study.objective_specs import OnImages
from hpsearch.study.record import Record
from hpsearch.study.store import FILE
from hpsearch.util.caches import cache_folder
from hpsearch.util.files import replacing

PAGE_SUFFIXES = (".html", ".htm")
Provenance = dict[str, Any]  # the comparison that a file is a result of; empty for any other output

_SEAL = b"\n<!-- hpsearch "
# Release 0.3.0 sealed nothing, so its reports are recognised by how they begin and end.
_UNSEALED_REPORT = re.compile(
    rb'<!doctype html>\n<html lang="en">\n<head>\n.{,2000}? \xc2\xb7 hpsearch</title>\n<style>'
    rb".*keepFresh\(document\.body\.dataset\.version\);\n}\);</script>\n</body>\n</html>",
    re.DOTALL,
)


def write_output(path: Path, content: bytes, force: bool = False, provenance: Provenance | None = None) -> None:
    """A file that already has this content may always be replaced. If forced, a link is replaced, not its target."""
    about = json.dumps(provenance or {}).replace(">", r"\u003e").encode()  # so that it cannot end a page's comment
    if is_page := path.suffix.lower() in PAGE_SUFFIXES:
        content = _sealed(path, content, about)
    written = _hasher(path, content).hexdigest()
    check_output(path, force or checksum(path) == written)
    with replacing(path) as draft:
        draft.write_bytes(content)
    if not is_page:
        with suppress(InputError), replacing(_receipt(written)) as draft:  # without a receipt, replacing needs force
            draft.write_bytes(about)


def check_output(path: Path, force: bool = False) -> None:
    """Refuse a path that may not be replaced. Commands call it before their slow work, too."""
    if os.path.isdir(path):  # noqa: PTH112 (pathlib raises where it may not look)
        raise InputError(f"cannot write {path}: it is a folder")
    if force or _is_vacant(path):
        return
    if (provenance := provenance_of(path)) is None:
        raise refusal(path)
    if provenance:
        raise refusal(path, "holds a comparison's results")


def check_not_data(path: Path, record: Record, force: bool) -> None:
    """Refuse to replace the study's input data, even if hpsearch wrote that file."""
    data = spec.data if isinstance(spec := record.settings.objective, OnImages) else None
    if data and not force and not _is_vacant(path) and os.path.realpath(data) == os.path.realpath(path):
        raise refusal(path, "is the study's data")


def make_way(path: Path, force: bool) -> None:
    """Check the path and delete the file there, for an output that `write_output` cannot write, such as a folder."""
    check_output(path, force)
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def refusal(path: Path, why: str = "is not known to be hpsearch's own unchanged output") -> InputError:
    return InputError(
        f"{path} {why}; move it or choose another place, or replace it with --force (in Python, force=True)"
    )


def _is_vacant(path: Path) -> bool:
    """Whether there is nothing to lose: no file, or an empty one such as `mktemp` makes."""
    return not os.path.lexists(path) or checksum(path) == _hasher(path).hexdigest()


def provenance_of(path: Path) -> Provenance | None:
    """The provenance that was recorded with the file. None if hpsearch did not write it, or if it has been changed."""
    if (found := checksum(path)) is None:
        return None
    with suppress(OSError, ValueError):
        if path.suffix.lower() not in PAGE_SUFFIXES:
            return json.loads(_receipt(found).read_bytes())
        whole = path.read_bytes()
        page, _, seal = whole.rpartition(_SEAL)
        about = seal.partition(b" ")[2].removesuffix(b" -->\n")
        if whole == _sealed(path, page, about):
            return json.loads(about)
        if path.name == "report.html" and path.with_name(FILE).exists() and _UNSEALED_REPORT.fullmatch(whole):
            return {}
    return None


def checksum(path: Path) -> str | None:
    """None for what hpsearch never writes, such as a link or a pipe, and for what cannot be read."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return hashlib.file_digest(file, lambda: _hasher(path)).hexdigest()
    return None


def _hasher(path: Path, content: bytes = b"") -> "hashlib._Hash":
    """The name counts, since a copy under another name is the user's. The folder does not, since folders move."""
    return hashlib.sha256(os.fsencode(path.name) + b"/" + content)


def _sealed(path: Path, page: bytes, about: bytes) -> bytes:
    return b"%s%s%s %s -->\n" % (page, _SEAL, _hasher(path, page + about).hexdigest().encode(), about)


def _receipt(checksum: str) -> Path:
    return cache_folder("outputs") / checksum
