"""Hyperparameter search that needs less training, on Ray Tune."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hpsearch.errors import InputError, SearchError
from hpsearch.history import History, State, Trial
from hpsearch.strategies import Continue, New, Sampler, Scheduler, Start, Stop, Strategy
from hpsearch.study.record import Best, Record
from hpsearch.study.study import Job, Study

if TYPE_CHECKING:
    from hpsearch.analysis.analysis import Analysis as Analysis
    from hpsearch.analysis.findings import findings as findings
    from hpsearch.analysis.together import side_by_side as side_by_side
    from hpsearch.api.search import search as search
    from hpsearch.comparison.contest import compare_by_replay as compare_by_replay
    from hpsearch.integrations.optuna.exporting import export_optuna as export_optuna
    from hpsearch.integrations.optuna.importing import import_optuna as import_optuna
    from hpsearch.models.keras_objective import KerasObjective as KerasObjective
    from hpsearch.report.charts import figures as figures
    from hpsearch.report.page import write_report as write_report

__all__ = [
    "Best",
    "Continue",
    "History",
    "InputError",
    "Job",
    "New",
    "Record",
    "Sampler",
    "Scheduler",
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

if not TYPE_CHECKING:  # or a type checker would take any misspelt name for a lazy one

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'hpsearch' has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)
