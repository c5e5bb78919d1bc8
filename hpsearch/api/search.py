"""`hpsearch.search`: a whole search on Ray, from Python."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpsearch.analysis.status import result_lines
from hpsearch.errors import InputError, unknown
from hpsearch.execution.own_files import check_unused
from hpsearch.execution.run import run_studies
from hpsearch.execution.stages import ResultCallback
from hpsearch.execution.workload import Workload
from hpsearch.history import Goal, Score
from hpsearch.objectives.digests.functions import objective_code
from hpsearch.objectives.function import FunctionObjective
from hpsearch.objectives.protocol import Objective
from hpsearch.report.progress import progress_display
from hpsearch.space.values import Config
from hpsearch.study.opening import default_score, make_settings, new_folder
from hpsearch.study.options import OPTION_NAMES, RunOptions
from hpsearch.study.outputs import check_output
from hpsearch.study.record import Record
from hpsearch.study.study import Study
from hpsearch.util.text import printable


def search(
    objective: Callable[..., Any] | Objective,
    parameters: Mapping[str, Any] | None = None,
    *,
    goal: Goal | None = None,
    metric: str | None = None,
    score: Score | None = None,
    strategy: Any = "auto",
    budget: int | None = None,
    time: str | float | None = None,
    epochs: int | None = None,
    seed: int = 0,
    trials: Sequence[Config] = (),
    warm_start: str | Path | Record | None = None,
    path: str | Path | None = None,
    on_result: ResultCallback | None = None,
    progress: bool = True,
    harmless_edit: bool = False,
    force: bool = False,
    **options: Any,
) -> Study:
    """Search `parameters` for the best result of `objective`. The same call with the same `path` resumes it.

    `options` are those of `RunOptions`, such as `workers`, `gpus_per_trial` and `finalists`.
    """
    for name in options:
        if name not in OPTION_NAMES:
            raise InputError(unknown("argument", name, [*(search.__kwdefaults__ or ()), *OPTION_NAMES]))
    run_options = RunOptions.read(options)
    if not isinstance(objective, Objective):
        objective = FunctionObjective(objective, epochs_stated=epochs is not None)
    score = default_score(path, objective.makes_models) if score is None else score
    settings, chooser = make_settings(
        parameters, trials, strategy, budget, time, 1 if epochs is None else epochs, metric, goal, seed, score
    )
    settings = replace(
        settings,
        pausable=objective.pausable,
        source=dict(objective.source),
        fingerprint=objective.fingerprint,
        code=objective_code(objective),
    )
    script = getattr(sys.modules["__main__"], "__file__", None)
    data = [Path(settings.source["data"])] if settings.source.get("data") else []
    workload = Workload(objective, Path.cwd(), (Path(script).absolute().parent,) if script else (), tuple(data))
    if path is not None:
        check_unused(Path(path).expanduser(), force)
        check_output(Path(path).expanduser() / "report.html", force)
    folder = new_folder() if path is None and objective.makes_models else path
    study = Study.from_settings(settings, chooser, folder, warm_start, harmless_edit)
    with study, progress_display(run_options, progress) as watch:
        run_studies([study], workload, run_options, watch, on_result, force=force)
    if progress:
        print(*map(printable, result_lines(study)), sep="\n")
    if study.path:
        from hpsearch.report.page import write_report

        write_report([study], study.path / "report.html", force=force)
    return study
