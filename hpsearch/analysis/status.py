"""Where a study stands, as plain data and in words."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from hpsearch.analysis.score_wording import summary_lines
from hpsearch.history import State, Trial
from hpsearch.space.values import Config, label
from hpsearch.study.lifecycle import Phase
from hpsearch.study.objective_specs import OnImages
from hpsearch.study.outcome import winner_caveats
from hpsearch.study.record import Record
from hpsearch.study.settings import abridged_list
from hpsearch.util.text import counted

ACTIVITIES = ("steps", "startup", "tracing", "data", "checkpoints", "idle")


def status_of(record: Record) -> dict[str, Any]:
    """What `hpsearch status --json` prints."""
    settings, history, outcome = record.settings, record.history, record.outcome
    counts = Counter(trial.state for trial in record.trials)
    return {
        "path": record.path and str(record.path),
        "state": "finished" if record.phase is Phase.FINISHED else "running" if record.live else "interrupted",
        "phase": record.phase.value,
        "stop_reason": record.stop_reason,
        "strategy": str(settings.strategy),
        "metric": settings.metric,
        "goal": settings.goal,
        "score": settings.score,
        "budget": settings.budget,
        "time": settings.time,
        "epochs": settings.epochs,
        "epochs_spent": history.spent,
        "seconds": history.elapsed,
        "trials": len(record.trials),
        "states": {state.value: counts[state] for state in State},
        "best": record.best and asdict(record.best),
        "winner": outcome and {name: value for name, value in outcome.items() if name != "test"},
        **({"test_accuracy": None} if isinstance(settings.objective, OnImages) else {}),
        **(outcome["test"] if outcome else {}),
        "test_scorings": record.test_scorings,
        "edits": record.edits,
        "worker_seconds": {name: record.timings[name] for name in ACTIVITIES if name in record.timings},
        "failures": list(_failures(record)),
        "versions": record.facts.get("versions"),
    }


def by_cause(trials: Iterable[Trial]) -> list[list[Trial]]:
    """Grouped by the first line of their cause with its numbers left out, the commonest first."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault("".join(filter(str.isalpha, (trial.cause or "").partition("\n")[0])), []).append(trial)
    return sorted(groups.values(), key=len, reverse=True)


def _failures(record: Record) -> Iterator[dict[str, Any]]:
    for same in by_cause(trial for trial in record.trials if trial.state is State.FAILED):
        headline, _, details = (same[0].cause or "").partition("\n")
        yield {"cause": headline, "traceback": details, "trials": [trial.number for trial in same]}


def result_lines(record: Record) -> list[str]:
    """The winner, its scores and its settings."""
    best, outcome, metric = record.best, record.outcome, record.settings.metric or "value"
    if best is None:
        return ["No trial has a score yet."]
    at_epoch = f", epoch {best.epoch}" if record.settings.epochs > 1 else ""
    lines = [
        *winner_caveats(record.history, outcome),
        f"Best {metric}: {best.value:.4g} (trial {best.trial}{at_epoch})",
    ]
    if outcome and outcome["finalists"] and outcome["finalists"][0]["mean"] is not None:
        finalists, epochs = outcome["finalists"], outcome["finalist_epochs"]
        seeds = counted(len(finalists[0]["values"]), "fresh seed")
        cost = f"{counted(epochs, 'epoch')}, {epochs / record.history.spent:.0%} of the search"
        lines.append(
            f"Winner: trial {outcome['trial']}, with a mean {metric} of {outcome['value']:.4g} on {seeds} "
            f"(retraining {counted(len(finalists), 'finalist')} took {cost})"
        )
    test = outcome["test"] if outcome else {}
    if "test_accuracy_low" in test:
        images = "unseen image" if record.test_scorings == 1 else "test image"
        lines += summary_lines(test, counted(int(test["test_images"]), images))
    elif test:
        lines.append("Test scores: " + ", ".join(f"{name} {value:.4g}" for name, value in test.items()))
    return [*lines, *reuse_lines(record), *edit_lines(record), f"Settings: {searched_settings(record, best.config)}"]


def reuse_lines(record: Record) -> list[str]:
    """A warning if the test split has been scored more than once."""
    if record.test_scorings < 2 or not record.outcome:
        return []
    return [
        f"The test split has been scored {record.test_scorings} times, once for each winner of this study. "
        "If those scores decided when to stop, this one is flattered."
    ]


def edit_lines(record: Record) -> list[str]:
    return [
        f"Edited after {counted(edit['after_trials'], 'trial')}, and called harmless: {abridged_list(edit['changed'])}."
        for edit in record.edits
    ]


def searched_settings(record: Record, config: Config) -> str:
    """The configuration as text, without the fixed parameters, unless all are fixed."""
    parameters = record.history.space.parameters
    varied = {
        name: value
        for name, value in config.items()
        if name not in parameters or parameters[name].domain.size > 1 or value not in parameters[name].domain
    }
    shown = {name: f"{value:.4g}" if isinstance(value, float) else label(value) for name, value in config.items()}
    return ", ".join(f"{name}={shown[name]}" for name in varied or config)
