"""Finds each epoch's result among the lines that a program prints."""

import json
import re
from contextlib import suppress

from hpsearch.errors import InputError
from hpsearch.values import Config, is_number

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)"
_PAIR = re.compile(rf"""(?<![\w./@-])([^\W\d][\w./@-]*)['"]? ?[=:] *({_NUMBER})(?!\w|[.,]?\d)""", re.IGNORECASE)
_EPOCH = re.compile(r"\bepoch\W{0,3}(\d+(?:\.\d+)?)", re.IGNORECASE)


class LineReader:
    """Logs are not written for us, so where lines could be read in two ways, it refuses instead of guessing."""

    def __init__(self, metric: str | None, config: Config) -> None:
        self._metric, self._config = metric, config
        self._others: dict[str, float] = {}  # from lines without the metric
        self._other_count = 0
        self._latest: tuple[str, list[str], str] | None = None  # a result's lead-in word, epoch number and line
        self.passed_over = False  # a line with the metric, such as a closing "best loss: 0.1"

    def read(self, line: str) -> dict[str, float] | None:
        with suppress(ValueError):
            if line.lstrip().startswith("{"):
                return self._from_json(json.loads(line))
            if self._metric is None:
                return {"value": float(line)}
        matches = list(_PAIR.finditer(line))
        pairs = {match[1]: float(match[2]) for match in matches}
        mentions = [match for match in matches if match[1] == self._metric]
        if len(mentions) > 1:
            raise InputError(
                f"metric: {self._metric} is twice on the line {line.strip()!r:.100}; give each its own name"
            )
        if mentions:
            return pairs if self._is_next_epoch(line, mentions[0].start()) else None
        self._others |= pairs
        self._other_count += len(matches)
        return None

    def last_resort(self) -> dict[str, float] | None:
        """For a program that ended without a result: its one number, or all of them, to show a wrong name by."""
        if self._metric is None and self._other_count > 1:
            raise InputError(f"metric: say which one to search on; the command printed {', '.join(self._others)}")
        others, self._others = self._others, {}
        return others or None

    def _from_json(self, printed: dict[str, float]) -> dict[str, float] | None:
        # An object of numbers is meant as a result, unless it only echoes the settings.
        meant = all(map(is_number, printed.values())) and not set(printed) <= set(self._config)
        return printed if self._metric in printed or meant else None

    def _is_next_epoch(self, line: str, start: int) -> bool:
        words = re.findall(r"[^\W\d_]+", re.sub(_NUMBER, "", line[:start]))
        word, epoch = words[-1] if words else "", _EPOCH.findall(line)[:1]
        if self._latest and word != self._latest[0] and not self.passed_over:
            self.passed_over = True
            return False
        if self._latest and (word != self._latest[0] or (epoch and epoch == self._latest[1])):
            lines = f"{self._latest[2].strip()!r:.100} and {line.strip()!r:.100}"
            raise InputError(f"metric: {self._metric} must be on one line an epoch, but is on both {lines}")
        self._latest = word, epoch, line
        return True
