"""Writes a study as an Optuna study."""

import math
from datetime import datetime, timedelta
from typing import Any

import optuna
import sqlalchemy
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from hpsearch.analysis.analysis import Analysis, Source
from hpsearch.analysis.frames import parameter_names, spell
from hpsearch.errors import InputError
from hpsearch.history import State, Trial
from hpsearch.integrations.optuna.connection import connected
from hpsearch.space.domains import Choice, Domain, Range
from hpsearch.space.values import dumps, is_number

# Optuna itself fails a trial that returns NaN, or that is interrupted.
_STATES = {State.FINISHED: TrialState.COMPLETE, State.PAUSED: TrialState.PRUNED, State.RUNNING: TrialState.RUNNING}


def export_optuna(study: Source, storage: str, name: str | None = None) -> str:
    """Add the study to the storage under a new name, by default its folder's. Returns the name."""
    analysis = Analysis(study)
    settings, name, trials = analysis.record.settings, name or analysis.name, _trials(analysis)
    with connected(storage, write=True) as opened:
        if name in optuna.get_all_study_names(opened):
            raise InputError(f"name: the storage already holds a study called {name!r}; give another with --name")
        exported = optuna.create_study(storage=opened, study_name=name, direction=settings.goal)
        try:
            exported.set_user_attr("metric", analysis.metric)
            exported.set_user_attr("strategy", str(settings.strategy))
            exported.add_trials(trials)
            _add_curves(opened, name, analysis.record.trials)
        except BaseException:
            optuna.delete_study(study_name=name, storage=opened)
            raise
    return name


def _add_curves(storage: optuna.storages.RDBStorage, name: str, trials: list[Trial]) -> None:
    """Bulk-insert the intermediate values. Optuna's own methods run two statements for each, ten times slower."""
    table = sqlalchemy.Table("trial_intermediate_values", sqlalchemy.MetaData(), autoload_with=storage.engine)
    study = storage.get_study_id_from_name(name)
    keys = [storage.get_trial_id_from_study_id_trial_number(study, trial.number) for trial in trials]
    with storage.engine.begin() as connection:
        for key, trial in zip(keys, trials, strict=True):
            rows = [
                {
                    "trial_id": key,
                    "step": epoch,
                    "intermediate_value": None if math.isnan(value) else value,
                    "intermediate_value_type": "NAN" if math.isnan(value) else "FINITE",
                }
                for epoch, value in enumerate(trial.values, 1)
            ]
            if rows:
                connection.execute(table.insert(), rows)


def _trials(study: Analysis) -> list[FrozenTrial]:
    record, parameters = study.record, study.history.space.parameters
    distributions, spelt = {}, set()
    for name in parameter_names(record):
        taken = [trial.config[name] for trial in record.trials if name in trial.config]
        distributions[name], as_text = _distribution(parameters[name].domain if name in parameters else None, taken)
        spelt |= {name} if as_text else set()
    created = datetime.fromisoformat(record.facts["created"]).astimezone().replace(tzinfo=None)
    spans = study.jobs.groupby("trial").agg({"started": "min", "ended": "max"}).to_dict("index")

    trials = []
    for trial in record.trials:
        state = _STATES.get(trial.state, TrialState.FAIL)
        if state is TrialState.COMPLETE and trial.value is None:
            state = TrialState.FAIL
        about = {"state": trial.state.value, "best_epoch": trial.best_epoch, "cause": trial.cause}
        # A trial that outscored the winner in the search gets a broken constraint, so that `best_trial` is the winner.
        overtaken = trial.state is State.FINISHED and study.winner and trial.precedence < study.winner.precedence
        frozen = optuna.trial.create_trial(
            state=state,
            value=trial.value if state in (TrialState.COMPLETE, TrialState.PRUNED) else None,
            params={name: spell(value) if name in spelt else value for name, value in trial.config.items()},
            distributions={name: distributions[name] for name in trial.config},
            user_attrs={name: value for name, value in about.items() if value is not None},
            constraints={"did worse on fresh seeds": 1} if overtaken else None,
        )
        started, ended = (created + timedelta(seconds=at) for at in spans[trial.number].values())
        frozen.datetime_start, frozen.datetime_complete = started, ended if state.is_finished() else None
        trials.append(frozen)
    return trials


def _distribution(domain: Domain | None, taken: list[Any]) -> tuple[BaseDistribution, bool]:
    """A distribution over the domain and any hand-picked values outside it, and whether values go in as text."""
    if isinstance(domain, Range) and all(map(is_number, taken)):
        low, high = min([domain.low, *taken]), max([domain.high, *taken])
        log = domain.log and low > 0
        step = domain.step if not log and all(value in domain for value in taken) else None
        if domain.integer and all(isinstance(value, int) for value in taken):
            return IntDistribution(int(low), int(high), log, int(step or 1)), False
        return FloatDistribution(low, high, log, step), False
    listed = domain.values if isinstance(domain, Choice) else ()
    choices = list({dumps(value): value for value in [*listed, *taken]}.values())
    # Optuna stores only scalars, and takes 1, 1.0 and true for one choice.
    as_text = any(isinstance(value, list | tuple | dict) for value in choices) or len(set(choices)) < len(choices)
    return CategoricalDistribution([spell(value) for value in choices] if as_text else choices), as_text
