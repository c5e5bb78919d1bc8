"""How a field of the settings is declared as an option, and the kinds of value that options take."""

import math
import numbers
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WithJsonSchema

from hpsearch.errors import InputError, SettingError, unknown
from hpsearch.space.values import is_number

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_SPAN = r"(\d+(?:\.\d+)?) *(d|days?|h|hours?|hrs?|m|mins?|minutes?|s|secs?|seconds?) *"


@dataclass(frozen=True)
class Option:
    """Marks a field that users set. It is then a key of the study file and of its schema, and a Python argument."""

    help: str
    commands: tuple[str, ...] = ()  # those that take it as a flag
    type: type = str  # of the flag's value. A Path starts from the folder of the study file that gives it
    metavar: str | None = None
    inline_mapping: bool = False  # its flag also takes a mapping in braces, as in a study file
    fixed: bool = False  # a study does not go on if it has changed, since old and new trials would not compare


class Validated(BaseModel):
    """Immutable, and checked whenever it is made. A mistake raises one InputError, which names the first wrong key."""

    # Building the validators is put off, since `--help` needs only the fields.
    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, defer_build=True)

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as errors:
            first = errors.errors()[0]
            if isinstance(ours := first.get("ctx", {}).get("error"), InputError):
                raise ours from None
            raise SettingError(
                ".".join(map(str, first["loc"])), f"{first['msg']}, not {first['input']!r:.80}"
            ) from None

    @classmethod
    def options(cls) -> dict[str, Option]:
        """By their keys in a study file."""
        fields = cls.model_fields.items()
        return {field.alias or name: it for name, field in fields for it in field.metadata if isinstance(it, Option)}

    def updated(self, **changes: Any) -> Self:
        return self.read(dict(self) | changes)


def flag_of(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def read_by(reader: Callable[[Any, str], Any]) -> BeforeValidator:
    """`reader(value, key)` converts what the user wrote, or raises SettingError in better words than pydantic's."""
    return BeforeValidator(lambda value, info: reader(value, info.field_name))


def one_of(*names: str) -> BeforeValidator:
    def read(value: Any, key: str) -> str:
        if value not in names:
            raise SettingError(key, unknown(key, value, names))
        return value

    return read_by(read)


def whole_number(value: Any, key: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise SettingError(key, f"expected a whole number of at least {least}, not {value!r}")
    return int(value)


def _seconds(value: Any, key: str) -> float:
    seconds = value if is_number(value) else 0
    if isinstance(value, str) and re.fullmatch(f"(?:{_SPAN})+", value.strip().lower()):
        seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(r"([\d.]+) *(\w)", value.lower()))
    if not 0 < seconds < math.inf:
        raise SettingError(key, f"expected a time with its unit, such as 90s, 45m or 1h30m, not {value!r}")
    return float(seconds)


def _bytes(value: Any, key: str) -> int:
    if isinstance(value, str) and (match := re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt]?)b", value.strip().lower())):
        return int(float(match[1]) * 1000 ** " kmgt".index(match[2] or " "))
    if not is_number(value) or not 0 <= value < math.inf:
        raise SettingError(key, f"expected a size such as 500MB or 20GB, not {value!r}")
    return int(value)


Positive = Annotated[int, Field(ge=1), read_by(whole_number)]
NonNegative = Annotated[int, Field(ge=0), read_by(lambda value, key: whole_number(value, key, least=0))]
Seconds = Annotated[float, read_by(_seconds), WithJsonSchema({"type": ["string", "number"]})]
Bytes = Annotated[int, read_by(_bytes), WithJsonSchema({"type": ["string", "number"]})]
