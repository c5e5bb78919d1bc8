"""A comparison's results: each search's progress, and each strategy's speed-up over the baseline."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from hpsearch.analysis.frames import jobs_frame, progress_frame
from hpsearch.analysis.wording import apart, listing, number
from hpsearch.comparison.speedup import FEWEST_SEEDS, LEVEL, Speedup, Steps, speedup
from hpsearch.study.record import Record
from hpsearch.study.settings import Settings
from hpsearch.util.text import counted

Run = dict[str, Steps]  # by the kind of cost: epochs and seconds


def run_of(record: Record) -> Run:
    """The search's best loss against each kind of cost. Time counts from its first job, to leave start-up out."""
    progress = progress_frame(record)
    losses = progress.best.to_numpy(float) * record.history.sign
    seconds = progress.seconds.to_numpy(float) - jobs_frame(record).started.min()
    return {"epochs": Steps(progress.epochs.to_numpy(float), losses), "seconds": Steps(seconds, losses)}


@dataclass
class Comparison:
    name: str
    settings: Settings  # that all its searches share
    searches: dict[str, list[Run]]  # by strategy, one for each seed
    baseline: str
    how: str  # a phrase such as "replayed on 4 simulated workers"
    clock: str | None = "seconds"  # the unit of time; None where it would say no more than epochs do
    given_target: float | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def sign(self) -> int:
        return 1 if self.settings.goal == "minimize" else -1

    @property
    def costs(self) -> list[str]:
        return ["epochs", "seconds"] if self.clock else ["epochs"]

    @cached_property
    def target(self) -> float:
        """By default, the score that half of the baseline's searches end with or beat."""
        if self.given_target is not None:
            return self.given_target
        ends = [run["epochs"].losses.min(initial=math.inf) for run in self.searches[self.baseline]]
        return self.sign * float(np.quantile(ends, 0.5, method="lower"))

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each search. A cost to the target is infinite if it never got there."""
        rows = []
        for strategy, runs in self.searches.items():
            for seed, run in enumerate(runs):
                best = self.sign * run["epochs"].losses.min(initial=math.inf)
                spent = {cost: run[cost].costs.max(initial=0) for cost in self.costs}
                needed = {f"{cost}_to_target": run[cost].cost_of(self.sign * self.target) for cost in self.costs}
                rows.append({"strategy": strategy, "run": seed, "best": best} | spent | needed)
        return pd.DataFrame(rows)

    @cached_property
    def verdict(self) -> pd.DataFrame:
        """A row for each strategy, the fastest first. Scores and costs are medians over its searches."""
        rows = []
        for strategy, runs in self.runs.groupby("strategy", sort=False):
            row = {
                "strategy": strategy,
                "best": self.sign * np.quantile(self.sign * runs.best, 0.5, method="lower"),
                "reached": np.isfinite(runs.epochs_to_target).mean(),
            }
            for cost, prefix in zip(self.costs, ("", "time_"), strict=False):
                row[f"{cost}_to_target"] = np.quantile(runs[f"{cost}_to_target"], 0.5, method="lower")
                found = Speedup(1, math.nan, math.nan)
                if strategy != self.baseline:
                    found = speedup(*([run[cost] for run in self.searches[name]] for name in (strategy, self.baseline)))
                verdict = "baseline" if strategy == self.baseline else found.verdict
                names = (prefix + name for name in ("speedup", "low", "high", "verdict"))
                row |= dict(zip(names, (*found, verdict), strict=True))
            rows.append(row)
        return pd.DataFrame(rows).sort_values("speedup", ascending=False, kind="stable", ignore_index=True)

    def bands(self, cost: str = "epochs") -> pd.DataFrame:
        """Quartiles of the best so far, over each strategy's searches, until half of them have ended."""
        frames = []
        for strategy, runs in self.searches.items():
            end = np.median([run[cost].costs.max(initial=0) for run in runs])
            costs = np.linspace(0, end, 201)[1:]
            costs = np.unique(np.ceil(costs)) if cost == "epochs" else costs
            ranked = np.sort([run[cost].at(costs) for run in runs], axis=0)
            last = len(runs) - 1
            losses = ranked[[last // 4, last // 2, last - last // 4]]  # the lower median, as in `verdict`
            better, median, worse = self.sign * np.where(np.isfinite(losses), losses, math.nan)
            frames.append(
                pd.DataFrame({"strategy": strategy, cost: costs, "better": better, "median": median, "worse": worse})
            )
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def findings(self) -> dict[str, str]:
        table, seeds = self.verdict, len(self.searches[self.baseline])
        unsure = list(table.strategy[(table.verdict == "cannot tell") & table.speedup.notna()])
        scoreless = listing(list(table.strategy[~np.isfinite(table.best)]))
        said = {
            "Faster": " ".join(map(self._difference, table[table.verdict == "faster"].itertuples())),
            "Slower": " ".join(map(self._difference, table[table.verdict == "slower"].itertuples())),
            "Cannot tell": "",
            "In time": self._in_time(),
            "No score": scoreless and f"Most searches of {scoreless} gave no score, which leaves nothing to compare.",
            "Limits": " ".join(self.notes),
        }
        if unsure:
            why = "the interval includes 1" if seeds >= FEWEST_SEEDS else f"it takes at least {FEWEST_SEEDS} seeds"
            said["Cannot tell"] = (
                f"On {counted(seeds, 'seed')}, {listing(unsure)} cannot be told from {self.baseline}: {why}."
            )
        return {topic: text for topic, text in said.items() if text}

    @property
    def about(self) -> str:
        budget, epochs = self.settings.budget or 0, self.settings.epochs
        cost = f"{counted(budget, 'full training')} of {epochs} epochs" if epochs > 1 else counted(budget, "trial")
        return (
            f"{counted(len(self.searches[self.baseline]), 'seed')} of each strategy, at a budget of {cost}, {self.how}"
        )

    def _difference(self, row: pd.Series) -> str:
        faster = row.verdict == "faster"
        ratio, low, high = (row.speedup, row.low, row.high) if faster else (1 / row.speedup, 1 / row.high, 1 / row.low)
        text = (
            f"{row.strategy} needs {times(ratio)} {'less' if faster else 'more'} training than {self.baseline} for the "
            f"same result ({LEVEL:.0%} interval {times(low)} to {times(high)})"
        )
        theirs = self.verdict.set_index("strategy").best[self.baseline]
        if faster and self.sign * row.best > self.sign * theirs:
            text += ", but ends behind it, at {} against {}".format(*apart(row.best, theirs))
        return f"{text}."

    def _in_time(self) -> str:
        """Where the verdict in time differs: checkpoints, a slow sampler or costly settings can undo a gain."""
        table = self.verdict
        differing = table[table.time_verdict != table.verdict].itertuples() if self.clock else ()
        words = {"faster": "is faster than", "slower": "is slower than", "cannot tell": "cannot be told from"}
        said = [f"{row.strategy} {words[row.time_verdict]} {self.baseline}" for row in differing]
        return f"By the clock the verdict differs: {listing(said)}." if said else ""

    def __str__(self) -> str:
        return "\n".join([self.about, *self.findings.values()])


def times(ratio: float) -> str:
    """A ratio as text, such as 3.2×. It has a second decimal near 1, where that decides the verdict."""
    if not 0.1 <= ratio < 10:
        return f"{number(ratio, 2) if ratio < 0.1 else f'{ratio:,.0f}'}×" if math.isfinite(ratio) else "–"
    return f"{ratio:.2f}×" if ratio < 1.1 else f"{ratio:.1f}×"
