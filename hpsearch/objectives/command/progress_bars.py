"""Separates progress bars from ordinary lines in a program's output. A frame is one drawing of a bar."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

_LONGEST_LINE = 2**20

_STYLE = re.compile(r"\x1b(?:\[[\d;?]*[B-EH-Za-z]|\(B|\][^\a\x1b]*(?:\a|\x1b\\))")  # colours, erasing, links
_REDRAW = re.compile(r"[\r\b]+|\x1b\[\d*[AFG]")  # the cursor goes back, or up
# Up to the end of `[00:01<00:02, 3.10it/s, loss=0.5]`.
_TQDM = re.compile(r".*\[[\d:]+(?:<[\d:?]+)?, *[\d.?]+ ?[^\s,/\]]*/(?:[^\[\]]|\[[^\[\]]*\]?)*+\]?")
_RICH = re.compile(r"[━╸╺] +\d+(?:/[\d?-]|%)")  # ━━━ 3/8
_WRAPPED = " " * 20  # Rich wraps a bar's last column onto indented lines
_KERAS = re.compile(
    r" *(?P<step>\d+)/(?:(?P<steps>\d+) (?:━+|\[[=>.]+\])|Unknown) (?:- )?(?P<eta>ETA: )?[\d:]+s?(?: \d+[mu]?s/step)?"
    r"(?: - [^\s:]+: -?(?:\d+\.\d{4}(?:e[-+]\d\d)?|nan|inf))* *"
)


class Chunk(NamedTuple):
    """The output up to a newline."""

    printed: str  # verbatim
    frames: list[str]
    line: str  # what stays visible on a terminal, without a tqdm, Rich or Keras bar
    overwritten: list[str]  # frames of the program's own bar that `line` was drawn over; `line` may be one more


def bars_and_lines(output: IO[str]) -> Iterator[Chunk]:
    unfinished, after_rich = "", False
    while printed := output.readline(_LONGEST_LINE):
        *frames, last = _REDRAW.split(_STYLE.sub("", unfinished + printed.rstrip("\r\n")))
        if len(printed) == _LONGEST_LINE and not printed.endswith("\n"):
            unfinished = "\r".join([*frames[-1:], last])[-_LONGEST_LINE:] + "\r" * printed.endswith("\r")
            yield Chunk(printed, frames, "", [])
        else:
            after_rich = bool(_RICH.search(last)) or (after_rich and last.startswith(_WRAPPED))
            unfinished, end = "", len(last) if after_rich else _end_of_bar(last, frames)
            overwritten = [] if end or _KERAS.match(last) else list(filter(_is_custom_bar, frames))
            yield Chunk(printed, [*frames, last[:end]], last[end:], overwritten)


def _is_custom_bar(frame: str) -> bool:
    return not (_TQDM.match(frame) or _RICH.search(frame) or frame.startswith(_WRAPPED))


def _end_of_bar(last: str, frames: list[str]) -> int:
    """Where a library's bar ends in `last`, or 0. What the program prints next follows on the same line."""
    if bar := _KERAS.match(last):
        # Only Keras promises that a bar's closing frame holds the whole epoch's figures.
        closing = bar["step"] == bar["steps"] and not bar["eta"] and bar.end() == len(last)
        return 0 if closing else bar.end()
    # An ordinary line may end in `[00:12, 250 img/s]` too.
    return bar.end() if (frames or "%|" in last) and (bar := _TQDM.match(last)) else 0
