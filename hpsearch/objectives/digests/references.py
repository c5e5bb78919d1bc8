"""Reads bytecode: its instructions, and the global names and imports that it uses."""

import dis
from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile
from types import CodeType

Dotted = tuple[str, ...]  # a name and its attributes; empty for a whole module
Use = tuple[int | None, Dotted]  # (None, a global name) or (the number of leading dots, an imported name)


def dotted(*names: str | None) -> Dotted:
    return tuple(part for name in names if name for part in name.split("."))


def operations(code: CodeType) -> Iterator[tuple[str, object]]:
    """Each instruction's name and argument. Jump targets are indices, since byte offsets change with line breaks."""
    steps = _instructions(code)
    offsets = [step.offset for step in steps]
    for step in steps:
        if step.opcode in dis.hasconst:  # `dis` does not look up the names of keyword arguments
            yield step.opname, code.co_consts[step.arg or 0]
        else:
            yield step.opname, bisect_left(offsets, step.argval) if step.opcode in dis.hasjrel else step.argval


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname not in ("EXTENDED_ARG", "NOP")]


def references(code: CodeType) -> Iterator[Use]:
    """The globals and imports that the code uses, nested functions included."""
    steps = _instructions(code)
    for index, step in enumerate(steps):
        if isinstance(step.argval, CodeType):
            yield from references(step.argval)
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            following = (steps[later] for later in range(index + 1, len(steps)))
            attributes = takewhile(lambda each: each.opname in ("LOAD_ATTR", "LOAD_METHOD"), following)
            yield None, (step.argval, *(each.argval for each in attributes))
        elif step.opname == "IMPORT_NAME":
            level, names = steps[index - 2].argval, steps[index - 1].argval
            yield from ((level, dotted(step.argval, name)) for name in names or [None])
