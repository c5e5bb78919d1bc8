"""Optuna's tree-structured Parzen estimator."""

import numpy as np
from optuna.samplers import TPESampler
from pydantic import NonNegativeInt, PositiveInt

from hpsearch.strategies.base import checked
from hpsearch.strategies.samplers.optuna import OptunaSampler


class Tpe(OptunaSampler):
    """Takes the arguments of `TPESampler` that are not deprecated. None leaves one at Optuna's default."""

    @checked
    def __init__(
        self,
        *,
        n_startup_trials: NonNegativeInt | None = None,
        n_ei_candidates: PositiveInt | None = None,
        multivariate: bool | None = None,
        group: bool | None = None,
        constant_liar: bool | None = None,
    ) -> None:
        given = {
            "n_startup_trials": n_startup_trials,
            "n_ei_candidates": n_ei_candidates,
            "multivariate": multivariate,
            "group": group,
            "constant_liar": constant_liar,
        }
        self._arguments: dict = {name: value for name, value in given.items() if value is not None}
        super().__init__(TPESampler(**self._arguments))

    def sampler_for_job(self, rng: np.random.Generator) -> TPESampler:
        """Seeded by the job, so that a reopened study chooses as an unbroken one would."""
        return TPESampler(**self._arguments, seed=int(rng.integers(2**31)))
