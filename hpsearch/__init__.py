"""Hyperparameter search that needs less training, on Ray Tune."""

from importlib import import_module
from typing import Any

from hpsearch.errors import InputError, SearchError
from hpsearch.history import History, State, Trial
from hpsearch.strategies import Continue, Start, Stop, Strategy
from hpsearch.study.record import Best, Record
from hpsearch.study.study import Job, Study

__all__ = [
    "Best",
    "Continue",
    "History",
    "InputError",
    "Job",
    "Record",
    "SearchError",
    "Start",
    "State",
    "Stop",
    "Strategy",
    "Study",
    "Trial",
]

# These bring heavy libraries with them, so they load on first use.
_LAZY = {
    "Analysis": "hpsearch.analysis.analysis",
    "compare_by_replay": "hpsearch.comparison.contest",
    "export_optuna": "hpsearch.integrations.optuna.exporting",
    "figures": "hpsearch.report.charts",
    "findings": "hpsearch.analysis.findings",
    "import_optuna": "hpsearch.integrations.optuna.importing",
    "side_by_side": "hpsearch.analysis.together",
    "write_report": "hpsearch.report.page",
    "search": "hpsearch.api.search",
    "KerasObjective": "hpsearch.models.keras_objective",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'hpsearch' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
