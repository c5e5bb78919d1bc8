"""The values that one parameter may take, mapped onto the unit interval. A value's place there is its position.

A discrete domain gives each value a cell of that interval, and a value's position is its cell's centre.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpsearch.space.values import dumps, is_number, label

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False
    step: float | None = None
    integer: bool = False

    ordered = True

    @cached_property
    def size(self) -> float:
        return math.inf if self.step is None else round((self.high - self.low) / self.step) + 1

    def __contains__(self, value: Any) -> bool:
        if not is_number(value) or not self.low <= value <= self.high:
            return False
        return self.step is None or math.isclose(value, self.canonical(value), abs_tol=self.step * 1e-9, rel_tol=1e-12)

    def __str__(self) -> str:
        steps = f" in steps of {self.step}" if self.step else ""
        return f"{self.low} to {self.high}{steps}"

    def canonical(self, value: float) -> float:
        """The nearest value on the step, of the range's own type."""
        return float(value) if self.step is None else self.nth(round((value - self.low) / self.step))

    def nth(self, index: int) -> float:
        # Decimals, so that the third step of 0.1 is 0.3 and not 0.30000000000000004.
        value = Decimal(repr(self.low)) + index * Decimal(repr(self.step))
        return int(value) if self.integer else float(self.high if index == self.size - 1 else value)

    def value(self, position: float) -> float:
        if position <= 0 or position >= 1:
            return self.canonical(self.low if position <= 0 else self.high)
        return self.canonical(min(max(float(self._from_unit(position)), self.low), self.high))

    def position(self, value: Any) -> float:
        """Beyond 0 or 1 for a number outside the range; NaN for what has no place on its scale."""
        if not is_number(value) or not math.isfinite(value) or (self.log and value <= 0):
            return math.nan
        return float(self._to_unit(value))

    def snap(self, positions: Floats) -> Floats:
        """Move each position to that of the value which it decodes to."""
        positions = np.clip(positions, 0, 1)
        if self.step is None:
            return positions
        steps = np.clip(np.rint((self._from_unit(positions) - self.low) / self.step), 0, self.size - 1)
        return self._to_unit(self.low + steps * self.step)

    @cached_property
    def _edges(self) -> tuple[float, float]:
        """What positions 0 and 1 stand for, as logarithms in a log range."""
        margin = (self.step or 0) / 2  # so that the end values get whole cells
        if self.log:
            return math.log(max(self.low - margin, self.low / 2)), math.log(self.high + margin)
        return self.low - margin, self.high + margin

    def _to_unit(self, values: Any) -> Any:
        start, end = self._edges
        return ((np.log(values * 1.0) if self.log else values) - start) / (end - start)

    def _from_unit(self, positions: Any) -> Any:
        start, end = self._edges
        scaled = start + positions * (end - start)
        return np.exp(scaled) if self.log else scaled


class Choice:
    """Listed values. Numbers are ordered, and kept sorted; one value alone is a fixed parameter."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.ordered = all(is_number(value) and math.isfinite(value) for value in values)
        self.values = tuple(sorted(values) if self.ordered else values)
        self.size = len(values)
        # 1 and 1.0 match each other unless both are listed; neither ever matches true or "1".
        self._by_number = {value: index for index, value in enumerate(self.values) if is_number(value)}
        self._by_text = {dumps(value): index for index, value in enumerate(self.values)}

    def __contains__(self, value: Any) -> bool:
        return self._index(value) is not None

    def __str__(self) -> str:
        return ", ".join(map(label, self.values))

    def canonical(self, value: Any) -> Any:
        return self.value(self.position(value))

    def nth(self, index: int) -> Any:
        return self.values[index]

    def value(self, position: float) -> Any:
        return self.values[min(max(int(position * self.size), 0), self.size - 1)]

    def position(self, value: Any) -> float:
        """A number between two listed ones lies between them; any other unlisted value is NaN."""
        index: float | None = self._index(value)
        if index is None and self.ordered and is_number(value):
            index = float(np.interp(value, self.values, range(self.size), left=math.nan, right=math.nan))
        return math.nan if index is None else (index + 0.5) / self.size

    def snap(self, positions: Floats) -> Floats:
        return (np.clip(np.floor(positions * self.size), 0, self.size - 1) + 0.5) / self.size

    def _index(self, value: Any) -> int | None:
        index = self._by_text.get(dumps(value))
        return self._by_number.get(value) if index is None and is_number(value) else index


Domain = Range | Choice
