"""Reads a study file: YAML 1.2, so `1e-3` is a number and `no` is text."""

import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import ReaderError

from hpsearch.errors import InputError, likely_meant, unknown
from hpsearch.study.slips import explain, find_slips, keep_words_as_typed

MAX_BYTES = 2 * 10**6
MAX_VALUES = 10**6  # with aliases expanded, since a small file can nest them to stand for billions

# Keys that users know from other tools, separated by spaces, and what to write here instead.
_OTHER_TOOLS_KEYS = {
    "target target_score threshold stop stop_at": "a search stops at no score, only at `budget` or `time`; "
    "what it improves is named by `metric`",
    "patience early_stopping early_stop": "`strategy: auto` stops weak trials early, and a search ends at `budget` or "
    "`time`; the built-in VGG's `patience` goes under `parameters`",
    "mode direction": "`goal` says whether to minimize or maximize",
    "n_trials num_trials max_trials num_samples n_iter max_evals": "`budget` is the number of full trainings",
    "timeout max_time time_limit": "`time` limits the search, and `epoch_timeout` one epoch",
    "space search_space param_space params hyperparameters": "the space goes under `parameters`",
    "method algorithm sampler scheduler pruner": "`strategy` chooses and stops trials, as in `strategy: tpe+asha`",
    "scoring monitor": "`metric` names what is searched on",
}


class _Slip(Exception):
    """A typing slip that `slips.py` found. Its arguments are the line's number and the message."""


class _Constructor(SafeConstructor):
    """Leaves dates as text, as YAML 1.2's core schema does."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_yaml(file: Path, strict: bool = True) -> dict[Any, Any]:
    """If `strict`, likely typing slips are refused. Another tool's file is read without that check."""
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        hint = "; give images with --data, or go on with a study by `hpsearch resume`" if file.is_dir() else ""
        raise InputError(f"{file}: {error.strerror}{hint}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{file}: larger than the limit of {MAX_BYTES // 10**6} MB for a study file")
    document = parse_yaml(content, str(file), strict)
    if not isinstance(document, dict | None):
        raise InputError(f"{file}: expected lines of `key: value`, such as `budget: 20`")
    return document or {}


def parse_yaml(content: bytes, place: str, strict: bool = True) -> Any:
    """`place` opens each error message: the file's name, or the flag whose value this is."""
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _Constructor
    try:
        with warnings.catch_warnings(action="ignore"):
            root = reader.compose(content)
            if root is not None and _count(root, {}) > MAX_VALUES:
                raise InputError(f"its aliases stand for more than the limit of {MAX_VALUES:,} values")
            if strict and root is not None:
                for node, cause in find_slips(root):
                    raise _Slip(node.start_mark.line + 1, cause)
                keep_words_as_typed(root)
            return None if root is None else reader.constructor.construct_document(root)
    except (_Slip, MarkedYAMLError) as error:
        line, cause = error.args if isinstance(error, _Slip) else explain(error)
        raise InputError(f"{place}, line {line}: {cause}") from None
    except ReaderError as error:
        raise InputError(f"{place}: not UTF-8 text ({error.reason} at byte {error.position})") from None
    except RecursionError:
        raise InputError(f"{place}: nested too deeply, or an alias contains itself") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{place}: {error}".splitlines()[0]) from None


def unknown_key(key: object, value: object, keys: Collection[str]) -> str:
    """The error message for an unknown top-level key."""
    for names, instead in _OTHER_TOOLS_KEYS.items():
        if key in names.split():
            return f"unknown key {key!r}; {instead}"
    if isinstance(value, list | dict) and not likely_meant(key, keys):
        return f"unknown key {key!r}; if it is a parameter, indent it under `parameters`"
    return unknown("key", key, keys)


def _count(node: Node, counted: dict[int, int]) -> int:
    """How many values the node stands for, without expanding its aliases. `counted` caches them by the node's id."""
    if isinstance(node, ScalarNode):
        return 1
    if id(node) not in counted:
        children = [each for pair in node.value for each in pair] if isinstance(node, MappingNode) else node.value
        counted[id(node)] = 1 + sum(_count(child, counted) for child in children)
    return counted[id(node)]
