"""A strategy as plain data, as a study file gives it and a study stores it. Reading it runs no plug-in."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_serializer, model_validator

from hpsearch.errors import InputError, SettingError, likely_meant
from hpsearch.space.values import plain
from hpsearch.strategies.builtin import DEFAULT_PARTS, NAMES, PAIRS, SAMPLERS, SCHEDULERS

ROLES = ("sampler", "scheduler")

# A folder's name may hold a plus too, so the sampler must be a bare name or a whole `file.py:Class`, and the
# plus must be single, unlike in `c++/file.py:Class`.
_PAIR = re.compile(r"([\w.-]*|.*?\.py:\w+)\s*\+(?!\+)\s*(.*)")


@dataclass(frozen=True)
class Part:
    """A name or a `file.py:Class`, and the arguments of its constructor."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def file(self) -> str | None:
        file = self.name.rpartition(":")[0]
        return file if file.endswith(".py") else None

    def with_path(self, move: Callable[[str], str]) -> Self:
        return replace(self, name=move(self.file) + self.name.removeprefix(self.file)) if self.file else self

    def as_data(self) -> str | dict[str, Any]:
        return {"name": self.name, **self.arguments} if self.arguments else self.name

    def __str__(self) -> str:
        name = PurePath(self.name).name if self.file else self.name
        arguments = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in sorted(self.arguments.items()))
        return f"{name}({', '.join(arguments)})" if self.arguments else name


class StrategySpec(BaseModel):
    """One name for the whole strategy, or a sampler and a scheduler. Equal labels, by `str`, mean the same strategy."""

    model_config = ConfigDict(frozen=True)

    strategy: Part | None = None
    sampler: Part | None = None
    scheduler: Part | None = None

    @property
    def parts(self) -> dict[str, Part]:
        return {role: part for role, part in self if part}

    @property
    def sampler_name(self) -> str:
        """What chooses its configurations. A plug-in that is given alone keeps its own name, whatever its role."""
        if self.strategy is None:
            return self.sampler.name if self.sampler else DEFAULT_PARTS["sampler"]
        name = self.strategy.name
        return PAIRS[name][0] if name in PAIRS else DEFAULT_PARTS["sampler"] if name in SCHEDULERS else name

    @property
    def manual(self) -> bool:
        """Whether it runs the hand-picked trials and no others."""
        return self.sampler_name == "manual"

    def with_paths(self, move: Callable[[str], str]) -> Self:
        """With `move` applied to the file of each `file.py:Class`."""
        return self.model_copy(update={role: part.with_path(move) for role, part in self.parts.items()})

    def __str__(self) -> str:
        return "+".join(map(str, self.parts.values()))

    def __hash__(self) -> int:
        return hash(str(self))

    @model_validator(mode="before")
    @classmethod
    def _read(cls, given: object) -> dict[str, Part]:
        return read_parts(given, written_name)

    @model_serializer
    def _write(self) -> str | dict[str, Any]:
        data = {role: part.as_data() for role, part in self.parts.items()}
        return data.get("strategy", data)

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: Any) -> dict[str, Any]:
        pairs = [f"{sampler}+{scheduler}" for sampler in SAMPLERS for scheduler in SCHEDULERS]
        roles = {"sampler": _part_schema([*SAMPLERS]), "scheduler": _part_schema([*SCHEDULERS])}
        pair = {"type": "object", "properties": roles, "minProperties": 1, "additionalProperties": False}
        return {
            "description": "What to try and how far: a name, sampler+scheduler, file.py:Class, or these with arguments",
            "anyOf": [*_part_schema([*NAMES, *pairs])["anyOf"], pair],
        }


def read_parts(given: object, name_of: Callable[[object, str], str]) -> dict[str, Part]:
    """The fields of a spec. `name_of(value, role)` reads what stands where a name belongs."""
    if isinstance(given, StrategySpec):
        return given.parts
    if isinstance(given, Mapping) and "name" not in given:
        if strange := [key for key in given if key not in ROLES]:
            forms = "write {name: asha, factor: 2}, or {sampler: tpe, scheduler: {name: asha, factor: 2}}"
            hint = f"did you mean {meant!r}?" if (meant := likely_meant(strange[0], ["name", *ROLES])) else forms
            raise SettingError("strategy", f"unknown key {strange[0]!r}; {hint}")
        if not given:
            raise SettingError("strategy", "expected a `name`, or a `sampler` and a `scheduler`")
        return {role: _read_part(given[role], role, name_of) for role in ROLES if role in given}
    whole = _read_part(given, "strategy", name_of)
    if not (pair := _PAIR.fullmatch(whole.name)):
        return {"strategy": whole}
    if whole.arguments:
        example = "{sampler: tpe, scheduler: {name: asha, factor: 2}}"
        raise SettingError("strategy", f"give each of {whole.name} its own arguments, as in {example}")
    return read_parts(dict(zip(ROLES, pair.groups(), strict=True)), name_of)


def written_name(given: object, role: str) -> str:
    if not isinstance(given, str) or not given.strip():
        raise SettingError("strategy", f"expected a name for the {role}, not {given!r}")
    return given.strip()


def _read_part(given: object, role: str, name_of: Callable[[object, str], str]) -> Part:
    if not isinstance(given, Mapping):
        return Part(name_of(given, role))
    if "name" not in given:
        raise SettingError("strategy", f"the {role} needs a `name` beside its arguments")
    name = name_of(given["name"], role)
    try:
        return Part(name, {str(key): plain(value, str(key)) for key, value in given.items() if key != "name"})
    except InputError as error:
        raise SettingError("strategy", str(error)) from None


def _part_schema(names: list[str]) -> dict[str, Any]:
    name = {"anyOf": [{"enum": names}, {"type": "string", "minLength": 1}]}  # editors suggest the first kind
    return {"anyOf": [name, {"type": "object", "properties": {"name": name}, "required": ["name"]}]}
