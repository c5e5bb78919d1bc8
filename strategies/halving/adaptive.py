"""Successive halving in which the share that each rung promotes follows the learning curves."""

import math

import numpy as np

from hpsearch.history import History
from hpsearch.space.domains import Floats
from hpsearch.strategies.halving.successive import Halving, Promotion, best_waiting, rung_sizes
from hpsearch.strategies.model.trends import Trends, startup_scale, startup_trials, trends_of
from hpsearch.strategies.rungs import Mask, RungLog, RungTable

LENIENT_SHARE = 0.7  # promoted where selection is not to be trusted, or new trials have little left to find


class Adaptive(Halving):
    def prepare(self, history: History, log: RungLog) -> None:
        super().prepare(history, log)
        # The space is cut into cells: one for each name, and up to four along each number.
        domains = [parameter.domain for parameter in history.space.free]
        self._log_cells = sum(math.log(min(domain.size, 4) if domain.ordered else domain.size) for domain in domains)

    def promotions(self, history: History, table: RungTable, paused: Mask) -> list[Promotion]:
        trends, rungs = trends_of(table), table.rungs
        quotas = np.maximum(self._shares(trends, len(paused)) * rung_sizes(trends.losses)[:-1], 1)
        # Epoch e of E opens once about patience × √(eE) epochs are spent. The more that the first epoch shows of the
        # progress, the more short trials are worth, and the longer the wait.
        patience = startup_scale(history.epochs) * (1.5 + 1.75 * trends.progress[0] ** 2)
        started = len(history.results) >= startup_trials(history.epochs)
        is_open = started & (history.spent + rungs[:-1] >= patience * np.sqrt(rungs[1:] * history.epochs))
        # At a misleading rung all tie, and so go on in the order in which they started.
        ranked = np.where(np.append(trends.misleading, False) & np.isfinite(trends.losses), 0, trends.forecasts)
        promotions = best_waiting(ranked, paused, rungs.tolist(), quotas * is_open)

        # Exploring trials also compete among themselves, or a crowd of fast starters would hide every slow one.
        others = np.where(trends.exploring[:, None], trends.losses, np.nan)
        quotas = LENIENT_SHARE * rung_sizes(others) * started
        return promotions + best_waiting(others, paused, rungs[:2].tolist(), quotas)

    def _shares(self, trends: Trends, trials: int) -> Floats:
        """3^−progress × 4^−agreement ÷ ∛epoch: a rung promotes fewer the more it shows and the later it lies."""
        progress = trends.progress[:-1]
        shares = 3**-progress * 4 ** -np.minimum(trends.agreement, progress) / np.cbrt(trends.rungs[:-1])
        # With more trials than cells, another one is a near-copy, and the epochs are better spent on promotions.
        trials_per_cell = math.exp(math.log(trials + 1) - self._log_cells)
        raised = np.clip(shares * trials_per_cell**1.5, shares, np.maximum(shares, LENIENT_SHARE))
        return np.where(trends.misleading, 1, raised)
