"""`hpsearch.search`: a whole search, from Python."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hpsearch.analysis.status import result_lines
from hpsearch.api.folder import check_folder, write_own_report
from hpsearch.api.workloads import with_objective
from hpsearch.execution.run import run_studies
from hpsearch.execution.stages import ResultCallback
from hpsearch.execution.workload import Workload
from hpsearch.history import Goal, Score
from hpsearch.objectives.function import FunctionObjective
from hpsearch.objectives.protocol import Objective
from hpsearch.report.progress import progress_display
from hpsearch.space.values import Config
from hpsearch.study.defaults import check_arguments, default_score, make_settings, python_options
from hpsearch.study.objective_specs import OnImages
from hpsearch.study.opening import new_folder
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

    `options` are any other of the `Settings`, such as `workers`, `gpus_per_trial` and `finalists`.
    """
    check_arguments(options, [*(search.__kwdefaults__ or ()), *python_options()])
    if not isinstance(objective, Objective):
        objective = FunctionObjective(objective, epochs_stated=epochs is not None)
    score = default_score(path, objective.makes_models) if score is None else score
    options |= {"parameters": parameters, "trials": trials, "strategy": strategy, "budget": budget, "time": time}
    options |= {"epochs": epochs, "metric": metric, "goal": goal, "score": score, "seed": seed}
    settings, strategy = make_settings(options)
    settings = with_objective(settings, objective.spec, objective)
    script = getattr(sys.modules["__main__"], "__file__", None)
    data = (Path(spec.data),) if isinstance(spec := objective.spec, OnImages) and spec.data else ()
    workload = Workload(objective, Path.cwd(), (Path(script).absolute().parent,) if script else (), data)
    if path is not None:
        check_folder(Path(path).expanduser(), force)
    folder = new_folder() if path is None and objective.makes_models else path
    study = Study.from_settings(settings, strategy, folder, warm_start, harmless_edit)
    with study, progress_display(settings, progress) as watch:
        run_studies([study], workload, settings, watch, on_result, force=force)
    if progress:
        print(*map(printable, result_lines(study)), sep="\n")
    if study.path:
        write_own_report(study, study.path, force)
    return study
