"""Reads what an objective reports for an epoch."""

from collections.abc import Mapping
from typing import Any

from hpsearch.errors import InputError, likely_meant


class ResultError(InputError):
    """A result that lacks the metric.

    If no trial has given a valid one, the metric's name is likely wrong and the search stops. Otherwise
    only that trial fails.
    """


def numbers_in(result: Any) -> float | dict[str, float]:
    """A number, or the entries of a dict that are numbers. Tensors and NumPy scalars count."""
    if isinstance(result, Mapping):
        return {str(name): number for name, item in result.items() if (number := _number(item)) is not None}
    if (number := _number(result)) is None:
        raise InputError(f"an epoch's result must be a number or a dict of metrics, not {result!r:.80}")
    return number


def read_result(result: Any, metric: str | None) -> tuple[float, dict[str, float]]:
    """The value that is searched on, and all the metrics by name."""
    metrics = numbers_in(result)
    if not isinstance(metrics, dict):
        return metrics, {metric or "value": metrics}
    if metric is None and len(metrics) == 1:
        [metric] = metrics
    reported = ", ".join(metrics) or "no numbers"
    if metric is None:
        raise ResultError(f"metric: say which one to search on; the objective reported {reported}")
    if metric not in metrics:
        hint = f"; did you mean {meant!r}?" if (meant := likely_meant(metric, metrics)) else ""
        raise ResultError(f"metric: unknown metric {metric!r}{hint} (the objective reported {reported})")
    return metrics[metric], metrics


def _number(value: Any) -> float | None:
    try:
        return None if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, RuntimeError):  # PyTorch raises the last for a tensor of several numbers
        return None
