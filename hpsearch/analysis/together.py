"""Several studies side by side."""

from collections.abc import Sequence

import pandas as pd

from hpsearch.analysis.analysis import Analysis, Source, analyse
from hpsearch.analysis.wording import listing, number, setting
from hpsearch.util.text import counted


def side_by_side(*studies: Source) -> pd.DataFrame:
    return summaries(analyse(studies))


def summaries(studies: Sequence[Analysis]) -> pd.DataFrame:
    """A row for each study. `at_equal_cost` is its best score within the fewest epochs that a comparable one spent."""
    frame = pd.concat([study.summary for study in studies], ignore_index=True)
    reached = {
        study.name: _best_within(study, _common_cost(rivals))
        for rivals in comparable_groups(studies)
        for study in rivals
    }
    return frame.assign(at_equal_cost=frame.study.map(reached))


def winners(studies: Sequence[Analysis]) -> pd.DataFrame:
    """A row for each parameter, a column for each study."""
    configs = {study.name: study.winner.config if study.winner else {} for study in studies}
    return pd.DataFrame(
        {name: {key: setting(value) for key, value in config.items()} for name, config in configs.items()}
    )


def comparable_groups(studies: Sequence[Analysis]) -> list[list[Analysis]]:
    """The studies that have a score, in groups with the same metric, goal, data and kind of score."""
    alike: dict[tuple[object, ...], list[Analysis]] = {}
    for study in studies:
        if study.winner:
            settings = study.record.settings
            score = settings.score if settings.epochs > 1 else "last"
            alike.setdefault((study.metric, settings.goal, settings.fingerprint, score), []).append(study)
    return list(alike.values())


def findings(studies: Sequence[Analysis]) -> dict[str, str]:
    alike = comparable_groups(studies)
    contests = [rivals for rivals in alike if len(rivals) > 1]
    said = {
        "Best score": " ".join(map(_best, contests)),
        "At equal cost": " ".join(filter(None, map(_at_equal_cost, contests))),
        "No score": listing([study.name for study in studies if study.winner is None]),
    }
    if len(alike) > 1:
        names = "; ".join(listing([study.name for study in rivals]) for rivals in alike)
        said["Not comparable"] = (
            f"These differ in metric, goal, score or data, so their scores are kept apart: {names}."
        )
    if contests:
        said["Luck"] = (
            "Each study is a single search, and another seed could change this order. "
            "To tell strategies apart, use hpsearch compare."
        )
    return {topic: text for topic, text in said.items() if text}


def _best(rivals: list[Analysis]) -> str:
    return _leaders(rivals, [study.summary.best[0] for study in rivals]) + "."


def _at_equal_cost(rivals: list[Analysis]) -> str:
    cost = _common_cost(rivals)
    if all(study.history.spent == cost for study in rivals):
        return ""
    return f"After {counted(cost, 'epoch')} each, {_leaders(rivals, [_best_within(study, cost) for study in rivals])}."


def _leaders(rivals: list[Analysis], values: list[float]) -> str:
    scores = pd.Series(values, [study.name for study in rivals])
    best = scores.min() if rivals[0].history.sign == 1 else scores.max()
    names = list(scores.index[scores == best])
    return f"{listing(names)} {'has' if len(names) == 1 else 'share'} the best {rivals[0].metric}, {number(best)}"


def _common_cost(rivals: list[Analysis]) -> int:
    return min(study.history.spent for study in rivals)


def _best_within(study: Analysis, epochs: int) -> float:
    within = study.progress.best[study.progress.epochs <= epochs]
    return within.iloc[-1] if len(within) else float("nan")
