"""Digests of the code behind a command."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from hpsearch.objectives.digests.definitions import Definitions, local_file

# Other files that a command names may be its data, or its own output.
_SCRIPTS = re.compile(r"\.(py|ipynb|sh|bash|zsh|r|jl|m|lua|rb|pl|php|[cm]?js|ts|go|java|jar|scala|exs)$", re.IGNORECASE)
_ALSO_OUTPUTS = (".ipynb", ".ts")  # papermill and TorchScript write these, so they count only as the first script
_SHELL = re.compile(rb"#!.*sh\b")


def command_code(command: Sequence[str], folder: Path) -> dict[str, str]:
    """Digests of the command, the scripts that it names, those that shell scripts name in turn, and Python imports."""
    definitions, seen = Definitions([folder]), set[Path]()
    definitions.note("the command", list(command))
    texts = [list(command)]
    for text in texts:
        words = [*text, *re.findall(r"[\w./-]+", " ".join(text))]  # as in [sh, -c, "python train.py"]
        for before, word in zip(["", *words], words, strict=False):
            for file in _scripts(folder, word, before):
                if file in seen or (seen and file.suffix in _ALSO_OUTPUTS):
                    continue
                seen.add(file)
                content = file.read_bytes()
                if file.suffix == ".py" or re.match(rb"#!.*python", content):
                    definitions.use_program(file)
                    continue
                definitions.note(file.name, hashlib.sha256(content).digest())
                if file.suffix.endswith("sh") or _SHELL.match(content):
                    texts.append(content.decode(errors="replace").split())
    return definitions.digests()


def _scripts(folder: Path, word: str, before: str) -> list[Path]:
    """The scripts that one word names. `before` is the previous word, and empty for the program itself."""
    if before == "-m":
        place = folder / word.replace(".", "/")
        return [file for name in (f"{place}.py", place / "__main__.py") if (file := local_file(name))]
    file = folder / word
    if not os.path.isfile(file) or not os.access(file, os.R_OK):  # noqa: PTH113  # Path's raises for a long word
        return []
    is_own_program = not before and not Path(word).is_absolute() and not (file.parents[1] / "pyvenv.cfg").exists()
    return [file.resolve()] if _SCRIPTS.search(word) or is_own_program else []
