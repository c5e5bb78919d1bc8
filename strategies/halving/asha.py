"""ASHA, the asynchronous successive halving algorithm."""

from typing import Annotated

from pydantic import Field, PositiveInt

from hpsearch.history import History
from hpsearch.strategies.base import checked
from hpsearch.strategies.halving.successive import Halving, Promotion, best_waiting, rung_sizes
from hpsearch.strategies.rungs import Mask, RungTable, geometric_rungs


class Asha(Halving):
    """Rungs at the epochs first_rung × factorᵏ, each of which promotes its best 1 ÷ factor."""

    @checked
    def __init__(self, *, factor: Annotated[int, Field(ge=2)] = 3, first_rung: PositiveInt = 1) -> None:
        self.factor, self.first_rung = factor, first_rung

    def rungs(self, epochs: int) -> list[int]:
        return geometric_rungs(epochs, self.factor, self.first_rung, margin=1.5)

    def promotions(self, history: History, table: RungTable, paused: Mask) -> list[Promotion]:
        losses = table.at_rungs()
        return best_waiting(losses, paused, table.rungs.tolist(), rung_sizes(losses) / self.factor)
