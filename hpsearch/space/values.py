"""Parameter values as plain data that keep their types through storage."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from hpsearch.errors import InputError

Config = dict[str, Any]

_TUPLE, _MAPPING = "$tuple", "$mapping"


def plain(value: Any, place: str) -> Any:
    """A copy of `value` made of built-in types only."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, list | tuple):
        items = [plain(item, place) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, Mapping):
        return {plain(key, place): plain(item, place) for key, item in value.items()}
    raise InputError(f"{place}: a {type(value).__name__} cannot be stored; use a name, and look the object up by it")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def dumps(value: Any) -> str:
    """JSON that also keeps tuples, and mappings whose keys are not text."""
    return json.dumps(_tagged(value), separators=(",", ":"))


def loads(text: str) -> Any:
    return json.loads(text, object_hook=_untagged)


def label(value: Any) -> str:
    """A value as it would be typed in a study file, with text left bare."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _tagged(value: Any) -> Any:
    if isinstance(value, dict):
        if all(isinstance(key, str) and key not in (_TUPLE, _MAPPING) for key in value):
            return {key: _tagged(item) for key, item in value.items()}
        return {_MAPPING: [[_tagged(key), _tagged(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [_tagged(item) for item in value]
        return items if isinstance(value, list) else {_TUPLE: items}
    return value


def _untagged(mapping: dict[str, Any]) -> Any:
    if _TUPLE in mapping:
        return tuple(mapping[_TUPLE])
    return dict(mapping[_MAPPING]) if _MAPPING in mapping else mapping
