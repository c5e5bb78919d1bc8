"""The pipeline of one run: the search, the finalists, and the winner's files."""

import io
import shutil
from collections.abc import Generator, Iterator
from pathlib import Path

from ruamel.yaml import YAML

from hpsearch.errors import SearchError
from hpsearch.execution.checkpoints import CheckpointStore
from hpsearch.execution.finalists import candidates, choose_finalists, final_round, finalist_rows, ranked
from hpsearch.execution.messages import Deliver
from hpsearch.execution.own_files import check_unedited, checksums
from hpsearch.execution.stages import Delivery, ResultCallback, Stage, Trials
from hpsearch.objectives.protocol import Objective
from hpsearch.study.lifecycle import Phase
from hpsearch.study.outcome import Finalist, Outcome, plain_outcome, winner_caveats, won_by
from hpsearch.study.settings import RunOptions
from hpsearch.study.study import Study
from hpsearch.util.files import write_whole

Models = list[tuple[float, bytes | None]]  # with the loss of each


def pipeline(
    study: Study,
    objective: Objective,
    options: RunOptions,
    folder: Path,
    on_result: ResultCallback | None,
    force: bool = False,
) -> Iterator[Stage]:
    """Each stage is done before the next is asked for. What an earlier run completed is skipped."""
    study.start_over_without_results()
    checkpoints = CheckpointStore(study, folder / "checkpoints", options.checkpoint_cap)
    if force:
        study.note("checksums", {})
    if not study.check_done():
        check_unedited(study, folder)
        yield Trials("Searching", study, objective, checkpoints, folder / "logs", on_result)
    count = 0 if options.finalists is None and not objective.makes_models else options.finalists
    finalists, seeds = choose_finalists(study, count)
    if study.outcome and (options.finalists is None or _began_with(study.outcome["finalists"], len(finalists))):
        return
    check_unedited(study, folder)
    study.note("checksums", {})  # so that a kill among the writes does not look like an edit
    checkpoints.shrink()
    leader = study.history.leader
    if leader is None:
        cause = next((f"; the last one: {trial.cause}" for trial in reversed(study.trials) if trial.cause), "")
        raise SearchError(f"no trial gave a finite score ({study.stop_reason}){cause}")

    study.enter(Phase.FINALISTS)
    if objective.makes_models and options.finalists is None and not finalists and checkpoints.model(leader) is None:
        finalists, seeds = [leader], 1  # its weights are gone
    outcome = plain_outcome(leader)
    models: Models = []
    if finalists:
        models = yield from _retrain(study, objective, len(finalists), seeds, folder, outcome)
    if objective.makes_models:
        winner = study.trials[outcome["trial"]]
        kept = [
            (loss, model) for loss, model in [*models, (winner.loss, checkpoints.model(winner))] if model is not None
        ]
        if not kept:
            raise SearchError(
                f"the best trial's weights are gone from {folder}; resume with --finalists 1 to retrain it"
            )
        study.enter(Phase.DELIVERING)
        delivery = Delivery(study, Deliver(outcome["config"], min(kept, key=lambda pair: pair[0])[1]), folder)
        yield delivery
        outcome["test"] = delivery.scores or {}
    write_whole(folder / "best.yaml", _best_settings(study, outcome))
    study.note("checksums", checksums(folder))
    study.conclude(outcome)
    shutil.rmtree(folder / "finalists", ignore_errors=True)


def _began_with(rows: list[Finalist], count: int) -> bool:
    """Whether these could be the result of retraining `count` finalists at a time."""
    return sum(row["mean"] is not None for row in rows) <= count <= len(rows)


def _retrain(
    study: Study, objective: Objective, count: int, seeds: int, folder: Path, outcome: Outcome
) -> Generator[Stage, None, Models]:
    """Puts the winner into `outcome`, and returns the models of its trainings.

    While every finalist fails or diverges, the next best get their turn, until that has cost as much as the search.
    """
    history, waiting = study.history, candidates(study.history)
    while waiting and outcome["finalist_epochs"] < history.spent:
        finalists, waiting = waiting[:count], waiting[count:]
        place = folder / "finalists" / f"{history.spent}-{count}-{finalists[0].number}"
        with final_round(study, finalists, seeds, place) as final:
            checkpoints = CheckpointStore(final, place / "checkpoints", cap=0, every_model=True)
            logs = folder / "logs" / "finalists"
            yield Trials("Retraining the finalists", final, objective, checkpoints, logs, None, proven=True)
        outcome["finalists"] = ranked(outcome["finalists"] + finalist_rows(finalists, final), history.sign)
        outcome["finalist_epochs"] += final.history.spent
        outcome["finalist_seconds"] += sum(sum(run.seconds) for run in final.trials)
        if (mean := outcome["finalists"][0]["mean"]) is not None:
            winner = study.trials[outcome["finalists"][0]["trial"]]
            outcome.update({**won_by(winner), "value": mean})
            return [
                (run.loss, checkpoints.model(run)) for run in final.trials[finalists.index(winner) :: len(finalists)]
            ]
    if waiting and not objective.makes_models:  # of the search's models, only the leader's is kept
        outcome.update({**won_by(waiting[0])})
    return []


def _best_settings(study: Study, outcome: Outcome) -> bytes:
    winner = study.trials[outcome["trial"]]
    remarks = [
        *winner_caveats(study.history, outcome),
        f"The winner's settings: trial {winner.number}, which scored {winner.value:.6g}",
    ]
    if outcome["finalists"] and outcome["finalists"][0]["mean"] is not None:
        remarks[-1] += f", and a mean of {outcome['value']:.6g} on fresh seeds"
    writer = YAML(typ="safe", pure=True)
    writer.version = (1, 1)  # which PyYAML reads too: it would take 1e-05 for text, and a bare `no` for false
    writer.default_flow_style, writer.representer.sort_base_mapping_type_on_output = False, False
    text = io.BytesIO()
    text.write("".join(f"# {remark}\n" for remark in remarks).encode())
    writer.dump(outcome["config"], text)
    return text.getvalue()
