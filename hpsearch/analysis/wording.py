"""Numbers and lists as they read in a sentence."""

import math
from collections.abc import Sequence
from typing import Any

from hpsearch.analysis.frames import spell
from hpsearch.space.values import is_number


def number(value: float | None, digits: int = 4) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    if 10**digits <= abs(value) < 1e9:
        return f"{value:,.0f}"
    mantissa, _, exponent = f"{value:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def apart(first: float, second: float) -> tuple[str, str]:
    """Two numbers, with the digits that it takes to tell them apart."""
    digits = next((digits for digits in range(4, 12) if number(first, digits) != number(second, digits)), 4)
    return number(first, digits), number(second, digits)


def setting(value: Any) -> str:
    """A parameter's value, with a float rounded to four significant digits."""
    return number(value) if is_number(value) and isinstance(value, float) else spell(value)


def listing(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def shortened(text: str, length: int) -> str:
    """Cut in the middle, since long names tend to differ at one end or the other."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[len(text) - (length - 1) // 2 :]}"
