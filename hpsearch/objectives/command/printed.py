"""Finds each epoch's result among the lines that a program prints, by the rules in docs/programs.md."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace

from hpsearch.objectives.command.metric_line import (
    MetricLine,
    bare_number,
    cannot_read,
    heading,
    json_object,
    metric_line,
    pairs,
    quote,
    readable,
    words,
)
from hpsearch.objectives.protocol import Setup
from hpsearch.space.values import is_number
from hpsearch.study.metrics import ResultError, read_result

_TRACEBACK = "Traceback (most recent call last):"
_WARNING = re.compile(r"\.py:\d+: \w*Warning: ")


class LineReader:
    """A state machine over the lines. Where they could be read in two ways, it refuses instead of guessing.

    A result is the line that gives an epoch's metric. A heading, such as `Epoch 3/20`, numbers the next result. A
    remark, such as `Epoch 3: saving`, names an epoch in passing. A closing line, such as `best loss: 0.1`, gives the
    metric after the last result.

    Some mistakes show only at the end of a training. That is soon enough, since only a finished trial can win.
    """

    def __init__(self, setup: Setup, epochs_stated: bool) -> None:
        self._setup, self._epochs_stated = setup, epochs_stated
        self._metric, self._epochs = setup.metric, setup.epochs
        self._results: list[MetricLine] = []
        self._closing: dict[str, MetricLine] = {}  # by label; they are refused if a result follows
        self._loose: dict[str, tuple[MetricLine, int]] = {}  # by label, with the number of results before it
        self._heading: int | None = None  # the epoch of a heading that awaits its result
        self._remark: int | None = None  # the epoch of the latest remark
        self._bar = ""  # the latest frame of a progress bar that shows the metric
        self._bar_is_late = False  # whether a result came before the first such frame
        self._mention = ""  # the latest other line with the metric's name; without a metric, with any `name=number`
        self._unread = ""  # without a metric: the problem with the latest line such as `45/50`
        self._others: dict[str, float | None] = {}  # the `name=number` pairs on other lines, before the first result
        self._other_count = 0
        self._in_traceback = self._after_warning = False
        self._refusal: ResultError | None = None

    def see_bar(self, frame: str) -> None:
        if self._metric and self._metric in frame and metric_line(frame, self._metric):
            self._bar_is_late |= bool(self._results and not self._bar)
            self._bar = frame

    def read(self, text: str, overwritten: list[str]) -> dict[str, float] | None:
        """The next epoch's metrics, if `text` is its result. `overwritten` are the frames that it was drawn over."""
        if (
            overwritten
            and (shown := self._shown(text))
            and any(shown & self._shown(frame) for frame in reversed(overwritten))
        ):
            self.see_bar(text)
            return None
        if self._is_quoted_by_python(text) or not (line := self._parse(text.replace("−", "-"))):
            return None
        if self._refusal:
            raise self._refusal
        try:
            return self._classify(line)
        except ResultError as refusal:
            # The program may be about to crash, which should fail only its trial. So raise once it has gone on.
            self._refusal = refusal
            return None

    def end(self) -> dict[str, float] | None:
        """Call when the program has exited with status 0. Checks the output as a whole; may return `_fallback`."""
        if self._refusal:
            raise self._refusal
        if len(self._results) < self._epochs:
            self._check_none_was_missed()
        lone = len(self._results) == 1 and not self._numbered and (self._epochs > 1 or self._bar_is_late)
        if self._bar and (lone or not self._results):
            raise ResultError(
                f"metric: a progress bar may show one batch's {self._metric}, so {quote(self._bar)} is not read; "
                f"after each epoch, print a new line such as `epoch 1 {self._metric}=0.31`"
            )
        return None if self._results else self._fallback()

    @property
    def _numbered(self) -> bool:
        return bool(self._results) and self._results[0].epoch is not None

    def _shown(self, text: str) -> set[str]:
        """The names for which this line or frame shows a possible result."""
        line = self._line(text)
        if line and not line.loose:
            return {self._metric or "value"}
        return set() if self._metric else set(pairs(text))

    def _line(self, text: str) -> MetricLine | None:
        return metric_line(text, self._metric) if self._metric else bare_number(text)

    def _is_quoted_by_python(self, text: str) -> bool:
        """Tracebacks and warnings show source code, such as `loss = 0.5 * error`."""
        indented = text.startswith("  ")
        quoted = self._in_traceback or (self._after_warning and indented)
        self._in_traceback = text.endswith(_TRACEBACK) or (self._in_traceback and indented)
        self._after_warning = bool(_WARNING.search(text))
        return quoted or self._after_warning

    def _parse(self, text: str) -> MetricLine | None:
        printed = json_object(text)
        # A JSON object of numbers is meant as a result, unless it only echoes the settings.
        if all(map(is_number, printed.values())) and not set(printed) <= set(self._setup.config):
            if not self._results:
                read_result(printed, self._metric)  # refuses it, if it does not hold the metric
                self._metric = self._metric or next(iter(printed))
            elif not self._setup.metric and self._metric not in printed:
                raise _which_one([self._metric or "a bare number", *printed])
        line = self._line(text)
        if line and not line.loose:
            if line.epoch is None:
                line = replace(line, epoch=self._inferred_epoch(line))
            self._heading = None
        elif not line or line.setting:
            self._see_other(text)
        return line

    def _inferred_epoch(self, line: MetricLine) -> int | None:
        """The epoch of a result that names none: its heading's, or a remark's if that is the next in the series."""
        if self._heading is None and self._results:
            last = self._results[-1]
            if last.epoch is not None and (self._remark, line.label) == (last.epoch + 1, last.label):
                return self._remark
        return self._heading

    def _see_other(self, text: str) -> None:
        """Take headings, remarks and other numbers from a line that is not a result."""
        if not self._results:
            self._others |= (numbers := pairs(text))
            self._other_count += len(numbers)
            if self._metric in words(text) or (numbers and not self._metric):
                self._mention = text
        if not (named := heading(text)):
            return
        epoch, is_remark = named
        if is_remark:
            self._remark = epoch
            return
        if not self._results:
            announces = epoch == 1 or epoch != self._epochs  # unlike the setting `epoch: 20`
        elif self._numbered:
            announces = epoch != self._results[-1].epoch  # unlike `Finished: epoch 5` after that epoch's result
        else:
            announces = len(words(text)) == 1 and self._remark is None  # a remark may have headed the first result
        if announces:
            self._heading = epoch

    def _classify(self, line: MetricLine) -> dict[str, float] | None:
        """Take the line as the next result, set it aside, or refuse it."""
        if line.loose:
            if self._results or not line.setting:
                self._loose[line.label] = line, len(self._results)
            elif not self._metric:
                self._unread = line.problem
            return None
        if self._results and not self._is_next(line):
            self._skip_or_refuse(line)
            return None
        if line.problem:
            raise ResultError(f"metric: {line.problem}")
        if not self._results:
            self._check_first(line)
        elif self._closing:
            raise self._one_too_many(next(iter(self._closing.values())))
        elif len(self._results) == self._epochs:
            self._check_surplus(line)
        self._results.append(line)
        return line.metrics

    def _is_next(self, line: MetricLine) -> bool:
        last = self._results[-1]
        if last.epoch is None:
            return (line.epoch, line.label) == (None, last.label)
        # Under gradient accumulation, Hugging Face's epochs end at 0.99, 1.98 and so on.
        return line.epoch is not None and round(line.epoch - last.epoch) == 1

    def _check_first(self, line: MetricLine) -> None:
        if (line.epoch or 0) > 1 and self._epochs > 1:
            raise ResultError(
                f"metric: the first result is for epoch {line.epoch:g}, on the line {line}; "
                "start each trial afresh, and print a result for every epoch"
            )

    def _check_surplus(self, line: MetricLine) -> None:
        """Allow a result beyond `epochs` only if results are numbered from 1: the program just trains for longer."""
        first = self._results[0]
        if not self._epochs_stated:
            raise ResultError(
                f"epochs: the command prints more than one result, as in {first} and {line}, "
                "so say how many a full training has"
            )
        if first.epoch != 1:
            raise ResultError(
                f"epochs: the command prints more than the {self._epochs} results of a full training, from {first} to "
                f"{line}; print none before training or for a batch, and number the epochs from 1"
            )

    def _skip_or_refuse(self, line: MetricLine) -> None:
        """Skip a line that is not the next result if it repeats one or may be a closing line. Refuse any other."""
        last, lone = self._results[-1], len(self._results) == 1
        is_ahead = line.epoch is not None and last.epoch is not None and line.epoch > last.epoch
        may_repeat = not is_ahead and (self._numbered or line.epoch is None)
        # Lines that differ only in a counter are batches, even if their values agree.
        may_repeat &= line.text == last.text or words(line.text) != words(last.text) or line.epoch != last.epoch
        if may_repeat and any(_same(line.value, result.value) for result in reversed(self._results)):
            return
        if is_ahead or (self._numbered and line.epoch is not None and line.label == last.label):
            raise ResultError(
                f"metric: {self._metric} must be on one line an epoch, but epoch {last.epoch:g} is followed by epoch "
                f"{line.epoch:g}, in {last} and {line}; print it exactly once for every epoch"
            )
        # After a single result, a closing line needs a telling label. Two with one label may be a second series.
        stands_out = not lone or line.label.lower() == "best"
        stands_out |= self._numbered and self._epochs > 1 and line.label != last.label
        is_complete = self._numbered and len(self._results) >= self._epochs
        if not stands_out or (line.label in self._closing and not is_complete):
            raise self._one_too_many(line)
        self._closing[line.label] = line

    def _one_too_many(self, line: MetricLine) -> ResultError:
        return ResultError(
            f"metric: {self._metric or 'the result'} must be on one line an epoch, but is on both {self._results[-1]} "
            f"and {line}; give each its own name, or drop the one that is no epoch's result"
        )

    def _check_none_was_missed(self) -> None:
        """A program may stop early, but then no skipped line may look like an epoch's result."""
        count, epochs = len(self._results), {result.epoch for result in self._results}
        for line, before in [*self._loose.values(), *((line, count) for line in self._closing.values())]:
            if before == count and not math.isfinite(line.value or 0) and count:
                raise ResultError(f"metric: the command ended early with {line}; print that as an epoch's result")
            if self._numbered:
                missed = line.epoch is not None and line.epoch not in epochs
            else:
                missed = (count < 2 and not line.setting) or line.label == self._results[0].label
            if missed and line.loose:
                raise ResultError(f"metric: {line.problem}")

    def _fallback(self) -> dict[str, float] | None:
        """The other numbers that a program without a result printed, returned once.

        Without a metric, a single one is the result. With a metric, their names go into the error that it is missing.
        """
        others = readable(self._others)
        if self._metric is None and self._other_count > 1:
            raise _which_one(self._others)
        if self._mention and not others:
            name = self._metric or next(iter(self._others))
            raise ResultError(f"metric: {cannot_read(name, self._mention)}")
        if self._unread and not others:
            raise ResultError(f"metric: {self._unread}")
        self._others, self._other_count, self._mention, self._unread = {}, 0, "", ""
        return others or None


def _which_one(names: Iterable[str]) -> ResultError:
    return ResultError(f"metric: say which one to search on; the command printed {', '.join(names)}")


def _same(one: float | None, other: float | None) -> bool:
    """Equal, or equal once one is rounded to four digits, as Hugging Face's trainer prints them."""
    if one is None or other is None:
        return False
    return repr(one) == repr(other) or one == float(f"{other:.4g}") or other == float(f"{one:.4g}")
