"""Reads a study file: YAML 1.2, so `1e-3` is a number and `no` is text."""

import warnings
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import ReaderError

from hpsearch.errors import InputError

MAX_BYTES = 2 * 10**6
MAX_VALUES = 10**6  # once aliases are written out


class _Constructor(SafeConstructor):
    """Leaves dates as text, as YAML 1.2's core schema does."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_yaml(file: Path) -> dict[Any, Any]:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        hint = "; give images with --data, or go on with a study by `hpsearch resume`" if file.is_dir() else ""
        raise InputError(f"{file}: {error.strerror}{hint}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{file}: larger than the limit of {MAX_BYTES // 10**6} MB for a study file")
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _Constructor
    try:
        with warnings.catch_warnings(action="ignore"):
            root = reader.compose(content)
            if root is not None and _count(root, {}) > MAX_VALUES:
                raise InputError(f"its aliases stand for more than the limit of {MAX_VALUES:,} values")
            document = None if root is None else reader.constructor.construct_document(root)
    except MarkedYAMLError as error:
        problem = str(error.problem).partition(" with value ")[0].splitlines()[0]
        raise InputError(f"{file}, line {error.problem_mark.line + 1}: {problem}") from None
    except ReaderError as error:
        raise InputError(f"{file}: not UTF-8 text ({error.reason} at byte {error.position})") from None
    except RecursionError:
        raise InputError(f"{file}: nested too deeply, or an alias contains itself") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{file}: {error}".splitlines()[0]) from None
    if not isinstance(document, dict | None):
        raise InputError(f"{file}: expected lines of `key: value`, such as `budget: 20`")
    return document or {}


def _count(node: Node, counted: dict[int, int]) -> int:
    if isinstance(node, ScalarNode):
        return 1
    if id(node) not in counted:
        children = [each for pair in node.value for each in pair] if isinstance(node, MappingNode) else node.value
        counted[id(node)] = 1 + sum(_count(child, counted) for child in children)
    return counted[id(node)]
