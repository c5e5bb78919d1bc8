"""Checks a study of the built-in VGG, and fills in what it leaves out."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from hpsearch.errors import InputError, unknown
from hpsearch.images.balance import BALANCED_METRIC, UNBALANCED_FROM, imbalance
from hpsearch.models.builtin.parameters import DEFAULTS, METRICS, REAL, check, default_space
from hpsearch.space.domains import Choice
from hpsearch.space.parameters import Specs, long_form, read_space
from hpsearch.space.space import NO_DEFAULT
from hpsearch.space.values import Config

if TYPE_CHECKING:
    from hpsearch.images.data import ImageData


def vgg_space(
    parameters: Any, trials: list[Config], manual: bool, gpu: bool, image_size: int | None
) -> tuple[Specs, list[Config]]:
    """The space and the hand-picked trials, with every built-in parameter in them."""
    for index, trial in enumerate(trials):
        for name, value in trial.items():
            _check(f"trials[{index}]", name, [value])
    if not parameters and manual:
        return {}, [DEFAULTS | trial for trial in trials or [{}]]

    specs = long_form(parameters or default_space(gpu, image_size))
    for name, spec in specs.items():
        _check("parameters", name, [])
        if name in REAL and "min" in spec:
            spec.setdefault("type", "float")
    specs |= {name: {"value": value} for name, value in DEFAULTS.items() if name not in specs}
    usual = {}
    for name, parameter in read_space(specs).parameters.items():
        domain = parameter.domain
        # The ends are checked first, so that an error quotes a bound that the user wrote.
        samples = [domain.value(position / 16) for position in range(17)]
        _check("parameters", name, domain.values if isinstance(domain, Choice) else [*samples[::16], *samples])
        if parameter.default is NO_DEFAULT and DEFAULTS[name] in domain:
            usual[name] = DEFAULTS[name]
    return specs, [usual | trial for trial in trials]


def vgg_metric(name: Any, goal: Any) -> tuple[str, Any]:
    name = name or "val_accuracy"
    if name not in METRICS:
        raise InputError(f"metric: {unknown('metric', name, METRICS)}")
    return name, goal or ("maximize" if "accuracy" in name else "minimize")


def default_metric(images: "ImageData") -> str:
    """For a study that names none. Where classes are unbalanced, plain accuracy rewards ignoring the rare ones."""
    return BALANCED_METRIC if imbalance(images.split("train")[1]) >= UNBALANCED_FROM else "val_accuracy"


def _check(place: str, name: str, values: Iterable[Any]) -> None:
    if name not in DEFAULTS:
        raise InputError(f"{place}: {unknown('parameter', name, DEFAULTS)}")
    for value in values:
        try:
            check(name, value)
        except InputError as error:
            raise InputError(f"{place}.{name}: {error}") from None
