"""Finds Python habits and typing slips in a study file, which YAML would read as something that was not meant.

Quoted text is always taken as written.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise

from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

Slip = tuple[Node, str]  # where it is, and a message with the cause and the fix

_TEXT, _NUMBERS = "tag:yaml.org,2002:str", ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
_QUOTE_IT = "if it is text, put it in quotes"
_CURLY = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb\u00b4"
_DASHES = "\u2010-\u2015\u2212"
_NUMBER = r"[-+]?\.?\d[\d.]*(?:[eE][-+]?\d+)?"
_COMMA_IN_A_NUMBER = r"[-+]?(?:\d+,\d{3}(?:\.\d*)?|\d+,0\d*|0,\d+)(?:[eE][-+]?\d+)?"  # 1,500  1,05  0,5
_RANGE = "a range is written {min: 1, max: 5}"

# Patterns that match a whole unquoted value, each with its advice. The user sees the first match.
_HABITS = [
    (r"None|NONE", "for no value write null"),
    (r"(?i)[-+]?(?:(?:np|numpy|math)\.)?(?:inf|infinity|nan)|float\(.*", "infinity is written .inf, and NaN .nan"),
    (r"\(.*|[^(]*\)", "YAML has no tuples, so write a list in square brackets, such as [64, 32]"),
    (r"[\w.]+\(.*", f"code is not run here, so list the values; {_RANGE}"),
    (r"(?:min|max|log|step|values?|default) *[:=].*", f"{_RANGE}, with a space after each colon"),
    (rf"{_NUMBER} *(?:\.\.+|…|[-:~{_DASHES}]|to) *{_NUMBER}.*", _RANGE),
    (r"\.\.\.?|…", "list every value, or write {min: 1, max: 9, step: 2}"),
    (r"[-+]?\d+(?:,\d+)+(?:\.\d+)?", "write a number with a decimal point and no commas, or choices as [1, 2]"),
    (r".*(?:[,;\u3001\uff0c]| \| ).*|[^\[]*\]", "choices go in square brackets with commas between them, as in [1, 2]"),
    (rf"(?:{_NUMBER}|(?i:true|false|null))(?:\s|#).*", "write one value, or choices with commas, as in [1, 2]"),
    (r"(?=.*\d)(?:[\W\d_]|(?<=[\d.])[eE])+", "write one plain number, such as 0.25 or 1e-3"),
]
_DATE = r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?"

_QUOTED_OR_COMMENT = re.compile(r"""(?<!\w)(?:"(?:[^"\\]|\\.)*"|'[^']*')|(?:^| )#.*""")


def find_slips(root: Node) -> Iterator[Slip]:
    for node in filter(_is_plain, _within(root)):
        yield from ((node, cause) for cause in _odd_characters(node.value))
    seen: set[int] = set()
    for key, section in root.value if isinstance(root, MappingNode) else []:
        if key.value == "command":
            yield from _in_command(section)
            continue
        if key.value in ("parameters", "trials") and not isinstance(section, ScalarNode):
            for node in _within(section):
                yield from _in_values(node)
        if key.value == "parameters" and isinstance(section, MappingNode):
            yield from _run_together(value for _, value in section.value)
        for node in _within(section, seen):
            yield from _missing_colons(node)


def keep_words_as_typed(root: Node) -> None:
    """A command's words are text: `1.10` and `007` must not reach the program as 1.1 and 7."""
    for key, section in root.value if isinstance(root, MappingNode) else []:
        if key.value == "command" and isinstance(section, SequenceNode):
            section.value = [ScalarNode(_TEXT, word.value) if _is_plain(word) else word for word in section.value]


def explain(error: MarkedYAMLError) -> tuple[int, str]:
    """A syntax error's line number and cause. The parser's own message is the fallback."""
    number, mark = error.problem_mark.line, error.problem_mark
    lines = [_QUOTED_OR_COMMENT.sub("''", line) for line in str(mark.buffer or "").split("\n")] + [""] * (number + 1)
    if "\t" in lines[number]:
        return number + 1, "there is a tab, which YAML does not take for a space; use spaces"
    if lines[number].startswith("```"):
        return number + 1, "the ``` around a block of code is no part of the file; remove those lines"
    for index, line in enumerate(lines):
        for cause in _odd_characters(line):
            return index + 1, cause
    problem = str(error.problem).partition(" with value ")[0].splitlines()[0]
    if problem.startswith(("mapping values", "could not find expected ':'")):
        for index in range(number, max(number - 3, -1), -1):
            if slip := re.match(r"[ -]*(\w+)(?::(?=\S)| *=)", lines[index]):
                return index + 1, f"write `{slip[1]}: `, with a colon and a space, before its value"
    if problem.startswith("mapping values") and lines[number].count(": ") > 1:
        return number + 1, "`name: value` needs a line of its own, or braces, as in {min: 1, max: 5}"
    if problem.startswith("expected ',' or"):
        start = error.context_mark.line
        return start + 1, f"a comma or the closing {problem.split()[3].rstrip(',')} is missing"
    return number + 1, problem


def _within(node: Node, seen: set[int] | None = None) -> Iterator[Node]:
    """The node and its descendants, each once, however many aliases it has."""
    seen = set() if seen is None else seen
    if id(node) not in seen:
        seen.add(id(node))
        yield node
        if not isinstance(node, ScalarNode):
            for child in (
                (each for pair in node.value for each in pair) if isinstance(node, MappingNode) else node.value
            ):
                yield from _within(child, seen)


def _is_plain(node: Node) -> bool:
    """A plain scalar, in YAML's sense: without quotes, and not a block."""
    return isinstance(node, ScalarNode) and not node.style


def _is_plain_text(node: Node) -> bool:
    return _is_plain(node) and node.tag == _TEXT


def _odd_characters(text: str) -> Iterator[str]:
    """Messages on the invisible characters, curly quotes and dashes that come with pasted text."""
    if text.isascii():
        return
    for character in text:
        if not character.isascii() and unicodedata.category(character) in ("Zs", "Zl", "Zp", "Cf"):
            name = f"{unicodedata.name(character, 'invisible character').lower()} (U+{ord(character):04X})"
            yield f"there is a {name} where it cannot be seen; delete it, or type an ordinary space"
    if quote := re.search(rf"(?<!\w)[{_CURLY}]|[{_CURLY}](?!\w)", text):
        yield f"{quote[0]} is a curly quote, which YAML takes for a part of the text; use straight quotes"
    if dash := re.search(rf"(?:^|(?<=\d[eE]))[{_DASHES}]", text):
        yield f"{dash[0]} is a typographic dash; type - for a minus sign, and -- before an option"


def _missing_colons(mapping: Node) -> Iterator[Slip]:
    """In braces, YAML takes whatever has no colon and space after it for a key without a value."""
    for key, value in mapping.value if isinstance(mapping, MappingNode) and mapping.flow_style else []:
        if isinstance(key, ScalarNode) and _is_plain(value) and not value.value:
            if key.tag in _NUMBERS:
                fix = "write numbers with a decimal point and no commas, and choices in square brackets"
            elif re.search("[:=]", key.value):
                fix = "write `name: value`, with a colon and a space"
            else:
                fix = "write `name: value`, and choices in square brackets"
            yield key, f"{key.value!r:.60} has no value; {fix}"


def _in_values(node: Node) -> Iterator[Slip]:
    if isinstance(node, MappingNode):
        for key, value in node.value:
            if _is_plain(value) and not value.value and not node.flow_style:
                yield key, f"{key.value!r:.60} has no value; indent what belongs to it, or write null"
            yield from _in_scalar(value)
    elif isinstance(node, SequenceNode):
        yield from _split_numbers(node)
        has_numbers = any(item.tag in _NUMBERS for item in node.value)
        for item in node.value:
            yield from _in_scalar(item)
            if _is_plain(item) and not item.value:
                yield item, "an item of this list is empty; remove it, or write null"
            elif _is_plain_text(item) and has_numbers and re.match(_NUMBER, item.value):
                yield item, f"{item.value!r:.60} is no number, unlike others in its list; {_QUOTE_IT}"
        yield from _run_together(node.value if node.flow_style else [])
        names = [
            item.value[0][0].value for item in node.value if isinstance(item, MappingNode) and len(item.value) == 1
        ]
        last = node.value[2] if has_numbers and len(node.value) == 3 else node
        if ("min" in names and "max" in names) or (_is_plain(last) and last.value in ("log", "log-uniform", "uniform")):
            yield node, "a list is a choice; a range has braces, as in {min: 0.001, max: 0.1, log: true}"


def _run_together(values: Iterable[Node]) -> Iterator[Slip]:
    """Unquoted text with spaces, such as `adam sgd`, which is probably a list without its commas."""
    for value in values:
        if _is_plain_text(value) and len(words := value.value.split()) > 1:
            yield value, f"{value.value!r:.60} may be several choices, as in [{', '.join(words):.60}]; {_QUOTE_IT}"


def _in_scalar(node: Node) -> Iterator[Slip]:
    if node.tag in _NUMBERS and re.match(r"[-+]?0\d", node.value):
        yield node, f"{node.value:.60} has a leading zero; write a number without one, and without commas; {_QUOTE_IT}"
    if not _is_plain_text(node) or re.fullmatch(_DATE, node.value):
        return
    for pattern, fix in _HABITS:
        if re.fullmatch(pattern, node.value[:200]):
            yield node, f"{node.value!r:.60} would be read as text; {fix}; {_QUOTE_IT}"
    if node.start_mark.line != node.end_mark.line:
        yield node, f"{node.value!r:.60} runs over several lines; start each choice with `- `; {_QUOTE_IT}"


def _tight_pairs(items: SequenceNode) -> list[tuple[Node, Node]]:
    """Unquoted neighbours with a bare comma between them, in a list whose other commas have a space."""
    pairs = list(pairwise(items.value)) if items.flow_style else []
    tight = [(left, right) for left, right in pairs if right.start_mark.index == left.end_mark.index + 1]
    return [pair for pair in tight if all(map(_is_plain, pair))] if len(tight) < len(pairs) else []


def _split_numbers(items: SequenceNode) -> Iterator[Slip]:
    """Numbers such as `0,5` or `1,500`, which YAML reads as two items of a list."""
    for left, right in _tight_pairs(items):
        if re.fullmatch(_COMMA_IN_A_NUMBER, typed := f"{left.value},{right.value}"):
            fix = "write one with a decimal point and no commas, or put a space after the comma"
            yield left, f"{typed:.60} may be one number or two; {fix}"


def _in_command(words: Node) -> Iterator[Slip]:
    if not isinstance(words, SequenceNode):
        return
    for left, right in _tight_pairs(words):
        typed = f"{left.value},{right.value}"
        yield left, f"{typed:.60} may be one word or two; put one in quotes, or a space after the comma"
    for word in filter(_is_plain, words.value):
        if len(word.value.split()) != 1:
            yield word, f"{word.value!r:.60} is not one word; list each by itself, or put it in quotes"
        elif word.value.count("(") != word.value.count(")"):
            yield word, f"a comma has cut {word.value!r:.60} off; put the whole word in quotes"
