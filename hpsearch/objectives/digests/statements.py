"""A Python file's top-level statements, indexed by the names that they bind or change. Runs none of them."""

import ast
import copy
import inspect
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from hpsearch.objectives.digests.references import Dotted, Use, dotted, references

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LOGGING = ("debug", "info", "warning", "error", "exception", "critical")
_first_search_lines: dict[bytes, int] = {}  # by a script's text: the line at which it first called `search`


@dataclass(frozen=True)
class Statement:
    """A top-level statement. `headers` are the `if`, `for`, `while` and `with` statements around it, bodies removed."""

    node: ast.stmt
    headers: tuple[ast.stmt, ...]

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @cached_property
    def normalised(self) -> list[object]:
        """The syntax tree as a list, without layout, comments or docstrings."""
        return [_dump(node) for node in (*self.headers, self.node)]

    def uses(self, path: Dotted) -> list[Use]:
        """The globals and imports that this statement needs to give `path` its value."""
        if isinstance(self.node, ast.Import | ast.ImportFrom):
            return [*_uses(self.headers), (getattr(self.node, "level", 0), _imported(self.node, path))]
        return _uses((*self.headers, self.node))


def read_statements(file: Path, is_main: bool) -> dict[str, list[Statement]]:
    """The statements that give each name its value. Those that give none are under the empty name."""
    text = file.read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
        body = _WithoutSearching(tree).visit(tree).body
    except (SyntaxError, ValueError):  # it may be meant for another Python, so its raw text counts instead
        body = ast.parse(repr(text)).body
    # A script that is searching right now has run only as far as that call.
    running = _running_line(file) or sys.maxsize
    first_search = _first_search_lines.setdefault(text, running) if running < sys.maxsize else running
    statements = [each for each in _flatten(body, (), is_main) if each.node.lineno <= running]
    modules = {_bound_by(each.node) for each in statements if isinstance(each.node, ast.Import)}
    functions = {each.node.name: each.node for each in statements if isinstance(each.node, ast.FunctionDef)}
    by_name = defaultdict(list)
    for statement in statements:
        names = set().union(*map(_assigned, (*statement.headers, statement.node)))
        # What is called between two searches, to log or to tidy up, must not look like an edit to the second.
        if statement.node.lineno <= first_search:
            names |= _changed_by_calls(statement.node, functions) - modules
        for name in names or {""}:
            by_name[name].append(statement)
    return dict(by_name)


class _WithoutSearching(ast.NodeTransformer):
    """Replaces `search(...)` and `add_argument("--budget")` with None, so that a higher budget is not an edit."""

    def __init__(self, tree: ast.AST) -> None:
        self._names = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                self._names |= {f"{it.asname or it.name}.search" for it in node.names if it.name == "hpsearch"}
            elif isinstance(node, ast.ImportFrom) and node.module == "hpsearch":
                self._names |= {it.asname or it.name for it in node.names if it.name == "search"}

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name, first = ast.unparse(node.func), ast.unparse(node.args[0]) if node.args else ""
        if name in self._names or (name.endswith(".add_argument") and first == "'--budget'"):
            return ast.copy_location(ast.Constant(None), node)
        return self.generic_visit(node)


def _running_line(file: Path) -> int | None:
    """The top-level line of `file` that is on the call stack, if any."""
    frame = inspect.currentframe()
    while frame and not (frame.f_code.co_name == "<module>" and Path(frame.f_code.co_filename).resolve() == file):
        frame = frame.f_back
    return frame.f_lineno if frame else None


def _flatten(body: list[ast.stmt], headers: tuple[ast.stmt, ...], is_main: bool) -> Iterator[Statement]:
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                yield Statement(_with(node, names=[alias]), headers)
        elif isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            yield from _flatten(node.body if is_main else node.orelse, headers, is_main)
        elif isinstance(node, ast.If | ast.For | ast.While | ast.With | ast.Try):
            empty = [ast.copy_location(ast.Pass(), node)]
            header = () if isinstance(node, ast.Try) else (_with(node, body=empty, orelse=[]),)
            blocks = [node.body, *(handler.body for handler in getattr(node, "handlers", []))]
            for block in (*blocks, getattr(node, "orelse", []), getattr(node, "finalbody", [])):
                yield from _flatten(block or [], (*headers, *header), is_main)
        elif not _is_docstring(node):
            yield Statement(node, headers)


def _with(node: ast.stmt, **fields: Any) -> ast.stmt:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _bound_by(node: ast.Import | ast.ImportFrom) -> str:
    return node.names[0].asname or node.names[0].name.partition(".")[0]


def _imported(node: ast.Import | ast.ImportFrom, path: Dotted) -> Dotted:
    """The full dotted name of `path`, whose first part is the name that this import binds."""
    [alias] = node.names
    if isinstance(node, ast.Import):
        return (*dotted(alias.name), *path[1:]) if alias.asname else path
    if alias.name == "*":
        return dotted(node.module, *(() if path == ("*",) else path))
    return dotted(node.module, alias.name, *path[1:])


def _assigned(node: ast.stmt) -> set[str]:
    """The module-level names that the statement binds, or sets an item or attribute of."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {_bound_by(node)}
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    inner = list(ast.walk(node))
    own = {id(part) for each in inner if isinstance(each, ast.comprehension) for part in ast.walk(each.target)}
    return set().union(*(_root(each) for each in inner if _is_target(each) and id(each) not in own))


def _changed_by_calls(node: ast.stmt, functions: dict[str, ast.FunctionDef]) -> set[str]:
    """The module-level names that the statement may mutate, by a method call or through the module's functions."""
    names, pending = _called_on(node), list[ast.AST]()
    if isinstance(node, _DEFINITIONS):
        pending += [each for decorator in node.decorator_list for each in ast.walk(decorator)]
    else:
        pending += [each.func for each in ast.walk(node) if isinstance(each, ast.Call)]
    waiting = dict(functions)
    for callee in pending:
        if isinstance(callee, ast.Name) and callee.id in waiting:
            inner = list(ast.walk(waiting.pop(callee.id)))
            declared = {name for each in inner if isinstance(each, ast.Global) for name in each.names}
            local = {each.id for each in inner if isinstance(each, ast.Name) and _is_target(each)}
            local |= {each.arg for each in inner if isinstance(each, ast.arg)}
            changed = set().union(*(_root(each) if _is_target(each) else _called_on(each) for each in inner))
            names |= declared | (changed - local)
            pending += [each.func for each in inner if isinstance(each, ast.Call)]
    return names


def _called_on(node: ast.AST) -> set[str]:
    """The names that a call statement may mutate: its receiver, as in `layers.append(...)`, and NumPy's `out=`."""
    match node:
        case ast.Expr(ast.Call(function, keywords=keywords)):
            names = _root(function) if isinstance(function, ast.Attribute) and function.attr not in _LOGGING else set()
            return names.union(*(_root(keyword.value) for keyword in keywords if keyword.arg == "out"))
    return set()


def _is_target(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)


def _root(node: ast.AST) -> set[str]:
    """The `a` of `a.b[0].c`, if there is such a name."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()


def _uses(nodes: tuple[ast.stmt, ...]) -> list[Use]:
    """Compiles the statements, since bytecode tells global names from local ones."""
    used: list[Use] = []
    for node in nodes:
        with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):  # a `break` without its loop
            used += references(compile(ast.Module([node], []), "", "exec", dont_inherit=True))
    return used


def _dump(tree: ast.AST) -> list[object]:
    """A breadth-first listing of the tree. Unlike `ast.dump`, it is the same under each version of Python."""
    tokens: list[object] = []
    nodes = [tree]
    for node in nodes:
        tokens.append(type(node).__name__)
        for name, value in ast.iter_fields(node):
            for item in value if isinstance(value, list) else [value]:
                if not isinstance(item, ast.AST):
                    tokens += [] if item is None else [name, item]
                elif not _is_docstring(item):
                    tokens.append(name)
                    nodes.append(item)
    return tokens


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
