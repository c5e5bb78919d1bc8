"""The course of one run: the search, the finalists, and the winner's files."""

import io
import shutil
from collections.abc import Generator, Iterator
from pathlib import Path

from ruamel.yaml import YAML

from hpsearch.atomic import write_whole
from hpsearch.errors import InputError, SearchError
from hpsearch.history import Trial
from hpsearch.objectives.protocol import Objective
from hpsearch.outcome import Outcome
from hpsearch.runners.finalists import choose_finalists, final_round, standings
from hpsearch.runners.messages import Deliver
from hpsearch.runners.options import RunOptions
from hpsearch.runners.stages import Delivery, ResultCallback, Stage, Trials
from hpsearch.runners.vault import Vault
from hpsearch.store import FILE
from hpsearch.study import Study

_OWN_NAMES = ("best.keras", "best.yaml", "classes.json", "model.json", "report.html", "checkpoints", "finalists")
Models = list[tuple[float, bytes | None]]  # with the loss of each


def check_unused(folder: Path) -> None:
    """Refuse to start a study where it would replace or remove what is the user's."""
    for name in _OWN_NAMES:
        if (folder / name).exists() and not (folder / FILE).exists():
            raise InputError(f"a study would overwrite {folder / name}; name another folder")


def course(
    study: Study, objective: Objective, options: RunOptions, folder: Path, on_result: ResultCallback | None
) -> Iterator[Stage]:
    """Each stage is done before the next is asked for. What an earlier sitting completed is skipped."""
    study.start_over_if_fruitless()
    vault = Vault(study, folder / "checkpoints", options.checkpoint_cap)
    if not study.done:
        yield Trials("Searching", study, objective, vault, folder / "logs", on_result)
    count = 0 if options.finalists is None and not objective.makes_models else options.finalists
    finalists, seeds = choose_finalists(study, count)
    if study.outcome and len(study.outcome["finalists"]) == len(finalists):
        return
    vault.shrink()
    leader = study.history.leader
    if leader is None or leader.value is None:
        cause = next((f"; the last one: {trial.cause}" for trial in reversed(study.trials) if trial.cause), "")
        raise SearchError(f"no trial gave a finite score ({study.stop_reason}){cause}")

    outcome = Outcome(
        trial=leader.number,
        config=leader.config,
        value=leader.value,
        finalists=[],
        finalist_epochs=0,
        finalist_seconds=0.0,
        test={},
    )
    models: Models = []
    if finalists:
        place = folder / "finalists" / f"{study.history.spent}-{len(finalists)}"
        models = yield from _retrain(study, objective, finalists, seeds, place, outcome)
    if objective.makes_models:
        if outcome["trial"] == leader.number:
            models.append((leader.loss, vault.model(leader)))
        kept = [(loss, model) for loss, model in models if model is not None]
        if not kept:
            raise SearchError(
                f"the best trial's weights are gone from {folder}; resume with --finalists 1 to retrain it"
            )
        delivery = Delivery(study, Deliver(outcome["config"], min(kept, key=lambda pair: pair[0])[1]), folder)
        yield delivery
        outcome["test"] = delivery.scores or {}
    write_whole(folder / "best.yaml", _best_settings(outcome))
    study.note("outcome", outcome)
    shutil.rmtree(folder / "finalists", ignore_errors=True)


def _retrain(
    study: Study, objective: Objective, finalists: list[Trial], seeds: int, folder: Path, outcome: Outcome
) -> Generator[Stage, None, Models]:
    """Puts the winner into `outcome`, and returns the models of its trainings."""
    logs = folder.parents[1] / "logs" / "finalists"
    with final_round(study, finalists, seeds, folder) as final:
        vault = Vault(final, folder / "checkpoints", cap=0, every_model=True)
        yield Trials("Retraining the finalists", final, objective, vault, logs, None)
    ranked = outcome["finalists"] = standings(finalists, final)
    outcome["finalist_epochs"] = final.history.spent
    outcome["finalist_seconds"] = sum(sum(run.seconds) for run in final.trials)
    if (mean := ranked[0]["mean"]) is None:
        return []
    winner = study.trials[ranked[0]["trial"]]
    outcome["trial"], outcome["config"], outcome["value"] = winner.number, winner.config, mean
    return [(run.loss, vault.model(run)) for run in final.trials[finalists.index(winner) :: len(finalists)]]


def _best_settings(outcome: Outcome) -> bytes:
    writer = YAML(typ="safe", pure=True)
    writer.version = (1, 1)  # which PyYAML reads too: it would take 1e-05 for text, and a bare `no` for false
    writer.default_flow_style, writer.representer.sort_base_mapping_type_on_output = False, False
    text = io.BytesIO()
    text.write(f"# The winner's settings: trial {outcome['trial']}, which scored {outcome['value']:.6g}\n".encode())
    writer.dump(outcome["config"], text)
    return text.getvalue()
