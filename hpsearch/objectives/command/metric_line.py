"""Parses one printed line, without regard to the lines around it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

_NUMBER = r"(?>[-+]?(?:(?:\d+(?:\.\d+|\.(?!\.))?|\.\d+)(?:e[-+]?\d+)?|nan(?:\(ind\))?|inf(?:inity)?|∞))"
_WRAPPER = r"(?:tf\.)?tensor\(|(?:device)?array\(|(?:np|numpy)\.\w+\("
_CONTINUATION = (  # text after a number that makes it part of something longer
    r"[\w#]|[^\w\s±+;|()\]}]+\d"  # 12k  0,5  1'234  1:30
    r"|\s*(?:/|-+>|=>|→|(?:out )?of )\s*[-+.]?\d|\s*[x×*·]\s*10\b"  # 45 / 50  2 -> 1  3 x 10^2
)
# A number that can be read: in a wrapper such as `tensor(...)`, alone in brackets, or bare.
_VALUE = re.compile(
    rf"(?:{_WRAPPER})\[*({_NUMBER})\]*(?=\)|, *\w+=)|\[({_NUMBER})\]"
    rf"""|["']?(?![-+]?\d{{1,3}}[^\S\t]\d{{3}}\b)({_NUMBER})(?!{_CONTINUATION})""",  # not digit groups, as in 1 234
    re.I,
)
# The start of anything that is meant as a number, whether or not `_VALUE` can read it.
_LIKE_A_NUMBER = re.compile(
    rf"""{_WRAPPER}|<tf\.Tensor|["'\[($~]*(?:[-+]?\s*\.?\d|[-+.]*(?:(?:nan|inf(?:inity)?)\b|∞))""", re.I
)
_NO_VALUE = re.compile(r"""["']?(?:none|null|nil|n/?a|undefined|-+)(?!\w)""", re.I)

_BEFORE_NAME, _SEPARATOR = r"(?<!\w)(?<!\w[./@-])", r"""["']?\s*[=:](?![=>])\s*"""
_PAIR = re.compile(rf"{_BEFORE_NAME}([^\W\d][\w./@-]*+){_SEPARATOR}")
_WITHOUT_SEPARATOR = r"\s+(?:(?:is|was|of|-|->|=>|==)\s+)?"

_EPOCH = re.compile(
    r"(?:(?<![\w/-])|(?<=train/))(?<!per )(?<!best )epoch"  # not `time/epoch: 1.5` or `best epoch: 3`
    r"""[\s:=#\[("']{0,6}(\d+(?:\.\d+)?)(?![\d.]*(?:[a-z]| (?:m?s|secs?|seconds|min)\b))"""
    r"|^\[(\d+)\]\t",  # a round of XGBoost or LightGBM
    re.I,
)
_HEADING = re.compile(
    r"(?:^\W*|[:|\]] *|- |\d:\d\d\S* +|\b(?:info|starting|training) +)epoch[ :#\[]{1,4}(\d+)(?!\w|\.\d)"
    r"(?: of |[\W\d_])*",
    re.I,
)


@dataclass(frozen=True)
class MetricLine:
    """A line that gives the metric a value, which may turn out not to be a number."""

    text: str
    label: str  # the word before the metric's name, which tells `train loss` from `val loss`; "{" for JSON
    epoch: float | None = None
    value: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    problem: str = ""  # why it has no value, with the fix
    loose: bool = False  # not of the form `name=number`, as in `loss 0.3` or `loss: None`
    setting: bool = False  # loose, and probably not meant as a result, as in `loss: mse` or a bare `50%`

    def __str__(self) -> str:
        return quote(self.text)


def metric_line(text: str, metric: str) -> MetricLine | None:
    name = _BEFORE_NAME + re.escape(metric)
    if metric in (printed := json_object(text)):
        given = json.dumps(printed[metric])
        return _with_value(MetricLine(text, "{", _epoch(text), metrics=printed), metric, given, separated=True)
    mentions = list(re.finditer(name + _SEPARATOR, text))
    numeric = [mention for mention in mentions if _LIKE_A_NUMBER.match(text, mention.end())]
    spaced = (each for each in re.finditer(name + _WITHOUT_SEPARATOR, text) if _LIKE_A_NUMBER.match(text, each.end()))
    if not (mention := next(iter(numeric or mentions), None) or next(spaced, None)):
        return None
    line = MetricLine(text, "".join(words(text[: mention.start()])[-1:]), _epoch(text), metrics=readable(pairs(text)))
    if len(numeric) > 1:
        longer = " ".join([*text[: numeric[-1].start()].split()[-1:], metric])
        fix = f"give each its own name, or take the word before it into the metric's name, as in `{longer}`"
        return replace(line, problem=f"{metric} is twice on the line {line}; {fix}")
    return _with_value(line, metric, text[mention.end() :], separated=bool(mentions))


def _with_value(line: MetricLine, metric: str, given: str, separated: bool) -> MetricLine:
    """`given` is the text after the metric's name; `separated` says whether a `=` or `:` stood between them."""
    value, numeric = _value(given, 0), bool(_LIKE_A_NUMBER.match(given))
    if separated and value is not None:
        return replace(line, value=value, metrics=line.metrics | {metric: value})
    problem = cannot_read(metric, line.text)
    if separated and numeric:
        return replace(line, problem=f"{problem}, with no comma, fraction or unit in it")
    return replace(line, value=value, problem=problem, loose=True, setting=not (numeric or _NO_VALUE.match(given)))


def bare_number(text: str) -> MetricLine | None:
    """For a study that names no metric: a line that is nothing but a number, or what may be meant as one."""
    text = text.strip()
    if re.fullmatch(rf"{_NUMBER}|(?:{_WRAPPER}).*\)", text, re.I) and (value := _value(text, 0)) is not None:
        return MetricLine(text, "", None, value, {"value": value})
    if re.fullmatch(rf"[-+]?\.?\d[\d\s.,/%'_]*(?:e[-+]?\d+)?|(?:{_WRAPPER}).*\)", text, re.I):
        problem = f"cannot read the line {quote(text)}; print one plain number, as in 1234.5, or name the metric"
        if re.fullmatch(r"[-+]?[\d.]+(?:[,'_][\d.]+)+(?:e[-+]?\d+)?", text, re.I):  # one number, in another spelling
            return MetricLine(text, "", problem=problem)
        return MetricLine(text, "?", problem=problem, loose=True, setting=True)
    return None


def pairs(text: str) -> dict[str, float | None]:
    """The line's `name=number` pairs. The value is None if it cannot be read, or if the name comes twice."""
    numbers: dict[str, float | None] = {}
    for pair in _PAIR.finditer(text):
        if _LIKE_A_NUMBER.match(text, pair.end()):
            numbers[pair[1]] = None if pair[1] in numbers else _value(text, pair.end())
    return numbers


def readable(numbers: dict[str, float | None]) -> dict[str, float]:
    return {name: number for name, number in numbers.items() if number is not None}


def json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if text.lstrip().startswith("{"):
            return dict(json.loads(text))
    return {}


def heading(text: str) -> tuple[int, bool] | None:
    """The epoch that a line such as `Epoch 3/20` names, and whether words follow, as in `Epoch 3: saving`."""
    return (int(match[1]), match.end() < len(text)) if (match := _HEADING.search(text)) else None


def words(text: str) -> list[str]:
    """The line's words, without numbers and the units joined to them, so that lines of one format give equal lists."""
    return [word for word in re.findall(r"(?<!\w)[^\W\d]\w*", text) if not re.fullmatch(_NUMBER, word, re.I)]


def cannot_read(metric: str, text: str) -> str:
    return f"cannot read {metric} on the line {quote(text)}; print one plain number, as in {metric}=1234.5"


def quote(text: str) -> str:
    text = text.strip()
    return repr(text if len(text) <= 200 else f"{text[:100]}…{text[-100:]}")


def _value(text: str, start: int) -> float | None:
    if not (match := _VALUE.match(text, start)):
        return None
    return float((match[1] or match[2] or match[3]).replace("∞", "inf").partition("(")[0])


def _epoch(text: str) -> float | None:
    """The epoch number on the line, but not one in a nested object, as in `{"best": {"epoch": 1}}`."""
    depth = 0
    for part in re.split(r"([{}])", text):
        depth += (part == "{") - (part == "}")
        if depth < 2 and (match := _EPOCH.search(part)):
            return float(match[1] or match[2])
    return None
