"""Python habits and typing slips in a study file get a message, and are never read as something else."""

import pytest

from hpsearch import InputError
from hpsearch.api.plan import read_plan
from hpsearch.errors import unknown
from hpsearch.space.parameters import long_form
from hpsearch.study.schema import OPTIONS
from hpsearch.study.studyfile import read_yaml


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "study.yaml").write_text(text, encoding="utf-8")
        return tmp_path / "study.yaml"

    return write


PLACES = [
    "parameters:\n  x: VALUE",
    "parameters:\n  x:\n    values: VALUE",
    "parameters:\n  x:\n    default: VALUE",
    "parameters:\n  x:\n    when:\n      y: VALUE",
    "trials:\n- x: VALUE",
]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("[(64, 32), (32, 16)]", "no tuples"),
        ("(64, 32)", "no tuples"),
        ("{a: (1, 2)}", "no tuples"),
        ("[500, 1,000]", "1,000 may be one number or two"),
        ("[0,1, 0,25]", "0,1 may be one number or two"),
        *((f"[{typed}, 2]", "one number or two") for typed in ("1,500", "1,234.5", "1,05", "-0,5", "0,5e-3")),
        ("[10,000]", "without commas"),
        ("0,5", "decimal point"),
        ("{min: 0,1, max: 2}", "decimal point"),
        ("[None, 5]", "write null"),
        ("[1, inf]", r"written \.inf"),
        ("0.1, 0.01", "square brackets"),
        ("sgd, adam", "square brackets"),
        ("[0.1; 0.01]", "commas between"),
        ("{sgd, adam}", "square brackets"),
        ("[0.1 0.01]", "with commas"),
        ("[sgd adam, rmsprop]", r"as in \[sgd, adam\]"),
        ("['sgd' 'adam']", "a comma or the closing ']' is missing"),
        ("[1, 2", "a comma or the closing ']' is missing"),
        ("{min:1,max:5}", "a colon and a space"),
        ("min: 1, max: 5", "braces"),
        ("[min: 1, max: 5]", "braces"),
        ("[1e-4, 1e-1, log]", "braces"),
        *((written, "a range is written") for written in ("1..5", "1e-4 - 1e-2", "[1-5]", "1 to 5", "range(1, 5)")),
        *((written, "one plain number") for written in ("10**-3", "[1/3, 2/3]", "50%")),
        ("[1, 2, ..., 9]", "list every value"),
        ("[500, 1k]", "'1k' is no number"),
        ("[007]", "leading zero"),
        ("", "has no value"),
        ("[\u201csgd\u201d, \u201cadam\u201d]", "curly quote"),
        ("[\u22120.1, 0.1]", "typographic dash"),
        ("[1,\u00a02]", "no-break space"),
        ("1\u202f000", "narrow no-break space"),
        ("\u200b1", "zero width space"),
    ],
)
def test_a_slip_is_named_wherever_a_value_may_stand(file, written, message):
    for place in PLACES:
        with pytest.raises(InputError, match=rf"study.yaml, line {len(place.splitlines())}: .*{message}"):
            read_yaml(file(place.replace("VALUE", written)))


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("""["1,2", 'None', "(1, 2)", "a b", "1..5", "007"]""", ["1,2", "None", "(1, 2)", "a b", "1..5", "007"]),
        ('"\u201ca\u00a0b\u201d\t" # \u201c\u00a0\t', "\u201ca\u00a0b\u201d\t"),
        (
            "[none, no, 3x3, 8-bit, l2, e5, ../a.csv, it’s]",
            ["none", "no", "3x3", "8-bit", "l2", "e5", "../a.csv", "it’s"],
        ),
        ("[auto, 0.5, null, True, .inf, 1_000]", ["auto", 0.5, None, True, float("inf"), 1000]),
        ("[64,128,256]", [64, 128, 256]),
        ("[16,32, 64]", [16, 32, 64]),
        ("[0,0.5, 512,1024]", [0, 0.5, 512, 1024]),
        ("[0.1,0.2, 0.3]", [0.1, 0.2, 0.3]),
        ("[[64,32], [32,16]]", [[64, 32], [32, 16]]),
    ],
)
def test_what_has_one_reading_is_kept(file, written, value):
    assert read_yaml(file(f"parameters:\n  x: {written}")) == {"parameters": {"x": value}}


def test_values_from_python_are_not_doubted():
    texts = ["None", "(64", "0.1, 0.01", "1..5", "\u00a0"]
    assert long_form({"x": texts}) == {"x": {"values": texts}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("parameters:\n\tx: 1", "line 2: there is a tab"),
        ("seed: 1\nbudget:\t3", "line 2: there is a tab"),
        ("budget:\u00a03", "line 1: there is a no-break space"),
        ("budget:\u00a03\nseed: 1", "line 1: there is a no-break space"),
        ("parameters:\n\u00a0\u00a0x: 1", "line 2: there is a no-break space"),
        ("```yaml\nbudget: 3\n```", "line 1: the ``` around"),
        ("budget:3\nseed: 1", "line 1: write `budget: `"),
        ("seed: 1\nbudget = 3", "line 2: write `budget: `"),
        ("metric: \u2018loss\u2019", "curly quote"),
        ("metric: {name:loss}", "a colon and a space"),
        ("parameters:\n  x: sgd adam", "may be several choices"),
        ("parameters:\n  x:\n    -a\n    -b", "start each choice with `- `"),
        ("command: [python train.py]", "not one word"),
        ("command: [python, train.py, --gpus=0,1]", "--gpus=0,1 may be one word or two"),
        ("command: [python, train.py, (64, 32)]", "whole word in quotes"),
        ("command: [python, train.py, \u2013fast]", "typographic dash"),
    ],
)
def test_a_slip_in_the_layout_is_named(file, text, message):
    with pytest.raises(InputError, match=message):
        read_plan(file(text), {})


def test_a_commands_words_arrive_as_they_were_typed(file):
    text = "command: [echo, 1.10, 007, 1e3, True, None, ~, 'a b']\ngoal: minimize\nparameters: {x: [1, 2]}"
    assert read_plan(file(text), {}).settings.objective.command[1:] == [
        "1.10",
        "007",
        "1e3",
        "True",
        "None",
        "~",
        "a b",
    ]


def test_another_tools_file_is_taken_as_it_is(file):
    text = "setup: echo \u201ca\u201d\nenv: {A}\ncommand: [a b, 1]"
    assert read_yaml(file(text), strict=False) == {
        "setup": "echo \u201ca\u201d",
        "env": {"A": None},
        "command": ["a b", 1],
    }


@pytest.mark.parametrize("key", ["target", "patience", "name", "output", "optimizer", "verbose", "storage"])
def test_an_unrelated_key_is_not_suggested(key):
    assert "did you mean" not in unknown("key", key, OPTIONS)


@pytest.mark.parametrize(
    ("key", "meant"),
    [("tiem", "time"), ("param", "parameters"), ("max_epochs", "epochs"), ("Image-Size", "image_size")],
)
def test_a_misspelt_key_is(key, meant):
    assert unknown("key", key, OPTIONS).endswith(f"did you mean {meant!r}?")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("target: 0.9", "'target'; a search stops at no score"),
        ("patience: 5", "`patience` goes under `parameters`"),
        ("mode: min", "`goal` says"),
        ("n_trials: 5", "`budget` is"),
        ("rate: [0.1, 0.01]", "indent it under `parameters`"),
    ],
)
def test_a_key_from_elsewhere_is_told_what_does_its_job(file, text, message):
    with pytest.raises(InputError, match=message):
        read_plan(file(text), {})
