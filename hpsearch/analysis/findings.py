"""A study's findings, in sentences."""

import numpy as np

from hpsearch.analysis.analysis import Analysis
from hpsearch.analysis.effects import covers_space, wider
from hpsearch.analysis.importance import FEWEST_TRIALS
from hpsearch.analysis.ranking import is_final
from hpsearch.analysis.score_wording import finding
from hpsearch.analysis.status import edit_lines, reuse_lines
from hpsearch.analysis.wording import apart, listing, number, setting, shortened
from hpsearch.history import State, Trial
from hpsearch.study.lifecycle import Phase, StopReason
from hpsearch.study.objective_specs import ImportedSpec
from hpsearch.study.outcome import winner_caveats
from hpsearch.util.text import counted


def findings(study: Analysis) -> dict[str, str]:
    """By topic. A topic with nothing to say is left out."""
    if study.winner is None:
        empty = "No trial has a score." if study.history.trials else "No trial has started."
        said = {"Winner": empty, "Failures": _failures(study)}
    else:
        said = {
            "Winner": _winner(study),
            "Honest score": _honest_score(study),
            "Code": " ".join(edit_lines(study.record)),
            "What mattered": _what_mattered(study),
            "Ranges": _ranges(study),
            "More budget": " ".join(filter(None, [_more_budget(study), _more_epochs(study)])),
            "Failures": _failures(study),
        }
    return {topic: text for topic, text in said.items() if text}


def _winner(study: Analysis) -> str:
    winner, history = study.winner, study.history
    assert winner
    verb = "won" if study.record.phase is Phase.FINISHED else "leads so far"
    when = f" at epoch {winner.scored_epoch} of {history.epochs}" if history.epochs > 1 else ""
    said = [
        *winner_caveats(history, study.outcome),
        f"Trial {winner.number} {verb}, with {study.metric} {number(winner.value)}{when}.",
    ]
    top = min(study.ranking, key=lambda trial: history.sign * (trial.value or 0))  # in a tie, this is the winner
    if top is not winner:
        why = _why_it_lost(top, retrained=len(study.finalists) > 0)
        said.append(f"Trial {top.number} scored {number(top.value)} in the search, but {why}.")
    elif ties := sum(trial.value == winner.value for trial in history.contenders if trial is not winner):
        said.append(f"{counted(ties, 'other trial')} reached the same score.")
    return " ".join(said)


def _why_it_lost(trial: Trial, retrained: bool) -> str:
    if trial.state is State.FINISHED:
        return "did worse on fresh seeds" if retrained else "broke a constraint in Optuna"
    return f"{trial.state} later" if trial.broken else "has not run to its end"


def _honest_score(study: Analysis) -> str:
    test, said = study.outcome["test"] if study.outcome else {}, []
    if "test_accuracy_low" in test:
        images = counted(int(test["test_images"]), "test image")
        said.append(finding(test, f"{images} that the search never saw" if study.record.test_scorings == 1 else images))
    elif test:
        said.append(f"On the test split: {listing([f'{name} {number(value)}' for name, value in test.items()])}.")
    said += reuse_lines(study.record)
    if len(study.finalists) and not study.finalists.seeds[0]:
        said.append("Trained again on fresh seeds, no finalist gave a score.")
    elif len(study.finalists):
        best = study.finalists.iloc[0]
        spread = f" (standard deviation {number(best.deviation, 2)})" if best.deviation >= 0 else ""
        said.append(
            f"Trained again on {counted(int(best.seeds), 'fresh seed')}, it averages {number(best['mean'])}{spread}."
        )
    if said:
        return " ".join(said)
    if len(study.ranking) == 1:
        return "That is one training; nothing here shows how much it varies from seed to seed."
    return (
        f"That is the best of {counted(len(study.ranking), 'trial')}, so any noise in the score flatters it. "
        "It has not been checked on fresh seeds or test data."
    )


def _what_mattered(study: Analysis) -> str:
    told = int(study.standing.standing.count())
    if not study.parameters:
        return ""
    if told < FEWEST_TRIALS:
        return f"It takes at least {FEWEST_TRIALS} trials with a score to tell, and there {_are(told)}."
    if study.importance.empty:
        return f"No parameter predicts the order of these {told:,} trials clearly better than chance."
    table = study.importance
    strong = table[(table.share >= 0.1) | (table.index == 0)].head(3)
    first, *others = strong.itertuples()
    text = f"{first.parameter} mattered most: it accounts for about {first.share:.0%} of how the trials rank"
    text += f", followed by {listing([f'{row.parameter} ({row.share:.0%})' for row in others])}." if others else "."
    if len(table) > 1 and table.high[1] >= first.low:
        text += f" Its lead over {table.parameter[1]} is within the uncertainty."
    interacts = len(study.interactions) and study.interactions.share[0] >= 0.05
    if not (interacts and first.parameter in study.pair_names):
        text += _best_values(study, first.parameter)
    if interacts:
        text += f" The effect of {study.pair_names[0]} depends on {study.pair_names[1]}."
    if (study.trials.state == "paused").mean() > 0.5:
        text += " Most trials were stopped early, so this is mostly about the first epochs."
    return text


def _best_values(study: Analysis, name: str) -> str:
    """Names the winner's own value too if it differs, since what does best on average or early often does not win."""
    values = study.effects[(study.effects.parameter == name) & (study.effects.trials >= 2)]
    if len(values) < 2 or study.winner is None:
        return ""
    best, groups = values["values"][values.standing.idxmax()], study.groups(name)
    where = f"{name} {'from' if not groups.exact and ' to ' in best else 'at'} {best}"
    if groups.codes[study.winner.number] == groups.labels.index(best):
        return f" Trials did best with {where}."
    own = f"has {setting(study.winner.config[name])}" if name in study.winner.config else "does not use it"
    return f" On average trials did best with {where}, but the winner {own}."


def _are(amount: int) -> str:
    return "is 1" if amount == 1 else f"are {amount}"


def _ranges(study: Analysis) -> str:
    said = [
        f"The best {name}, {setting(value)}, lies at the {end} edge of its range. Try {name}: {spec}."
        for name, value, end, spec in study.edges.head(3).itertuples(index=False)
    ]
    if said or len(study.ranking) < FEWEST_TRIALS or not any(p.domain.ordered for p in study.parameters.values()):
        return " ".join(said)
    domains = {name: study.parameters[name].domain for name in study.varied}
    ends = {name: end for name, domain in domains.items() if domain.size > 2 and (end := study.winning_end(name))}
    natural = [name for name, end in ends.items() if wider(domains[name], end == "top") is None]
    if others := [name for name in ends if name not in natural]:
        said.append(f"The winner is at an edge in {listing(others[:5])}, but nothing else calls for a wider range.")
    if natural:
        said.append(f"In {listing(natural[:5])} the winner is at an edge that looks like a natural limit.")
    return " ".join(said) or "Nothing suggests that a wider range would do better."


def _more_budget(study: Analysis) -> str:
    history, progress = study.history, study.progress
    if covers_space(history.space, len({history.space.key(t.config) for t in history.trials if is_final(t)})):
        return "More would change nothing: every configuration has been tried."
    if (ending := study.record.ending) and ending.reason is StopReason.EXHAUSTED:
        return f"More would change nothing with this strategy: {ending.words}."
    if len(study.ranking) < FEWEST_TRIALS:
        return f"With only {counted(len(study.ranking), 'trial')} scored, more are likely to help."
    by_half = progress.best[progress.epochs <= history.spent / 2]
    if by_half.empty:
        return "Likely to help: every score came in the second half of the search."
    then, now = by_half.iloc[-1], progress.best.iloc[-1]
    # A lack of progress means little until there are a few trials for each parameter.
    few = len(study.ranking) < min(4 * len(study.parameters), 60)
    no = "Too few trials to tell" if few else "Unlikely to help much"
    if then == now:
        found = progress.epochs.iloc[progress.best.tolist().index(now)] / history.spent
        return f"{no}: the best score came {found:.0%} of the way in, and nothing has beaten it since."
    # A gain counts if it is large beside the best's lead over a typical full training, and beside the noise.
    finished = [trial.loss for trial in study.ranking if trial.state is State.FINISHED] or [history.sign * then]
    enough = max(0.1 * abs(float(np.median(finished)) - history.sign * now), _noise(study))
    change = "the second half of the search took the best score from {} to {}".format(*apart(then, now))
    return f"Likely to help: {change}." if abs(now - then) > enough else f"{no}: {change}, a small gain."


def _noise(study: Analysis) -> float:
    """A score's standard deviation: between seeds if that is known, or else between the best trials' late epochs."""
    if study.finalists.deviation.notna().any():
        return study.finalists.deviation.mean()
    # The second difference removes the trend, and has 6 times the noise's variance. MAD / 0.6745 is a robust deviation.
    differences = np.concatenate([np.diff(trial.values[trial.reached // 2 :], 2) for trial in study.ranking[:10]])
    differences = differences[np.isfinite(differences)]
    return float(np.median(np.abs(differences))) / (0.6745 * 6**0.5) if len(differences) >= 2 else 0.0


def _more_epochs(study: Analysis) -> str:
    if isinstance(study.record.settings.objective, ImportedSpec):  # a last epoch may be only the trial's final value
        return ""
    epochs, best = study.history.epochs, study.ranking[:3]
    rising = epochs >= 3 and all((trial.best_epoch or 0) > epochs * 0.95 for trial in best)
    return "The best trials were still improving at the last epoch, so more epochs may help." if rising else ""


def _failures(study: Analysis) -> str:
    if study.failures.empty:
        return ""
    common, lost = study.failures.iloc[0], study.failures["count"].sum()
    kinds = " or ".join(sorted(set(study.failures.state), reverse=True))
    cause = "The cause" if len(study.failures) == 1 else f"The commonest cause ({common['count']:,})"
    return f"{lost:,} of {counted(len(study.trials), 'trial')} {kinds}. {cause}: {shortened(common.cause, 160)}"
