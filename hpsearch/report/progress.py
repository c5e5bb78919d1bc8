"""Shows a run as it goes: a live display on a terminal, and plain lines anywhere else."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from hpsearch.analysis.status import searched_settings
from hpsearch.execution.pool import Watcher
from hpsearch.execution.stages import Stage, Trials
from hpsearch.history import State
from hpsearch.study.settings import RunOptions
from hpsearch.study.study import Study
from hpsearch.util.text import counted, printable, span

_SHOWN_TRIALS = 8


@contextmanager
def progress_display(options: RunOptions, wanted: bool = True) -> Iterator[Watcher | None]:
    if not wanted:
        yield None
    elif sys.stdout.isatty() and options.workers != 0:  # it would draw over a trial's prints and a debugger's prompt
        with Live(Text("Starting Ray"), console=Console(), transient=True, auto_refresh=False) as live:
            live.refresh()
            yield _Progress(live)
    else:
        yield _Progress(None)


class _Progress:
    def __init__(self, live: Live | None) -> None:
        self._live = live
        self._stage: Stage | None = None
        self._due = 0.0
        self._began = 0.0
        self._pace_from: tuple[float, float] | None = None  # a time and the share done by then

    def __call__(self, stage: Stage, workers: int) -> None:
        now = time.monotonic()
        if stage is not self._stage:
            self._stage, self._due, self._began, self._pace_from = stage, now, now, None
        if workers and self._pace_from is None:
            self._pace_from = now, _spent(stage.study)[0]
        if now < self._due:
            return
        line = self._line(stage, workers, now)
        if self._live:
            self._live.update(self._panel(stage, line), refresh=True)
            self._due = now + 0.25
        else:
            with suppress(BrokenPipeError):  # the search matters more than whoever stopped reading
                print(line, flush=True)
            self._due = now + min(max(5, (now - self._began) / 10), 300)

    def _line(self, stage: Stage, workers: int, now: float) -> str:
        if not isinstance(stage, Trials):
            return stage.title
        study = stage.study
        share, spent = _spent(study)
        parts = [spent]
        if (left := self._seconds_left(study, share, now)) < math.inf:
            parts.append(f"about {span(left)} left")
        parts.append(f"{len(study.history.pending)} running" if workers else "waiting for workers")
        if best := study.best:
            parts.append(f"best {study.settings.metric or 'value'} {best.value:.4g}")
        return printable(f"{stage.title}: {', '.join(parts)}")

    def _seconds_left(self, study: Study, share: float, now: float) -> float:
        left = max(study.history.seconds_left, 0)
        if self._pace_from and share > self._pace_from[1]:
            left = min(left, (now - self._pace_from[0]) / (share - self._pace_from[1]) * (1 - share))
        return left

    def _panel(self, stage: Stage, line: str) -> Group:
        if not isinstance(stage, Trials):
            return Group(Text(line, "bold"))
        study, rows = stage.study, []
        running = [trial for trial in study.history.pending.values() if trial.state is State.RUNNING]
        for trial in running[:_SHOWN_TRIALS]:
            score = "" if trial.value is None else f"{trial.value:.4g}"
            epochs = f"{trial.reached}/{trial.target}"
            rows.append(
                f"  trial {trial.number:<4} epoch {epochs:<7} {score:<8} {searched_settings(study, trial.config)}"
            )
        if len(running) > _SHOWN_TRIALS:
            rows.append(f"  and {counted(len(running) - _SHOWN_TRIALS, 'more trial')}")
        return Group(
            Text(line, "bold"),
            Group(ProgressBar(total=1, completed=_spent(study)[0], width=60), Text()),
            *(Text(printable(row), no_wrap=True, overflow="ellipsis") for row in rows),
        )


def _spent(study: Study) -> tuple[float, str]:
    """The share of the budget that is spent, and that in words."""
    history = study.history
    by_time = min(history.elapsed / (history.time_limit or math.inf), 1)
    if history.budget is None:
        return by_time, f"{counted(len(history.trials), 'trial')} in {span(history.elapsed)}"
    if study.strategy.stops_early and history.epochs > 1:
        total = history.budget * history.epochs
        return max(by_time, history.spent / total), f"{history.spent:,} of {total:,} epochs"
    ended = len(history.trials) - len(history.pending)
    under_way = sum(trial.reached for trial in history.pending.values()) / history.epochs
    return max(by_time, (ended + under_way) / history.budget), f"{ended:,} of {counted(history.budget, 'trial')}"
