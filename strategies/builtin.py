"""The built-in names. A class is imported on first use, since some bring heavy libraries."""

from typing import Any

SAMPLERS = {
    "bayes": "hpsearch.strategies.samplers.bayes:Bayes",
    "random": "hpsearch.strategies.samplers.random:Random",
    "sobol": "hpsearch.strategies.samplers.sobol:Sobol",
    "grid": "hpsearch.strategies.samplers.grid:Grid",
    "manual": "hpsearch.strategies.samplers.manual:Manual",
    "tpe": "hpsearch.strategies.samplers.tpe:Tpe",
    "skopt": "hpsearch.strategies.samplers.skopt:Skopt",
}
SCHEDULERS = {
    "full": "hpsearch.strategies.full:Full",
    "asha": "hpsearch.strategies.halving.asha:Asha",
    "adaptive": "hpsearch.strategies.halving.adaptive:Adaptive",
}

# A name for a sampler, a scheduler, and the arguments that differ from their defaults.
PAIRS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "auto": ("bayes", "adaptive", {"cost_aware": True}),
    "asha": ("sobol", "asha", {}),
}

# What completes a sampler or a scheduler that is given alone.
DEFAULT_PARTS = {"sampler": "sobol", "scheduler": "full"}

NON_ADAPTIVE_SAMPLERS = ("random", "sobol", "grid", "manual")  # their choices do not depend on results

NAMES = (*PAIRS, *SAMPLERS)
