"""Which changes to the user's code a study takes for an edit."""

import shutil
import subprocess
import sys

import pytest

from hpsearch.objectives.digests.commands import command_code
from hpsearch.objectives.digests.functions import objective_code
from hpsearch.objectives.function import FunctionObjective
from hpsearch.study.settings import Settings

# Stands in for `search`, which would start Ray. tests/execution/test_edits.py runs the real one.
SEARCH = """
import hpsearch
from hpsearch.objectives.digests.functions import objective_code
from hpsearch.objectives.function import FunctionObjective

def search(objective, budget):
    print(objective_code(FunctionObjective(objective, True)))

hpsearch.search = search
"""
PROJECT = {
    "tool.py": SEARCH,
    "settings.py": "SCALE = 2\nBUDGET = 10\n",
    "nets/__init__.py": "from .blocks import *\n",
    "nets/blocks.py": "def depth():\n    return 3\n\ndef unused():\n    return 4\n",
    "late.py": "def offset():\n    return 5\n",
    "train.py": '''
import logging, time
import nets
import settings
import tool
from hpsearch import search

STARTED = time.time()
layers = [6]
layers.append(7)
weights = {}
weights["a"] = 8
FAST = True
if FAST:
    STEPS = 9
else:
    STEPS = 90

class Model:
    def score(self):
        return 11

def unrelated():
    return 12

def objective(config):
    """Says what it does."""
    from late import offset
    logging.info(STARTED)
    study = 13  # a comment
    return study + settings.SCALE + nets.depth() + offset() + sum(layers) + weights["a"] + STEPS + Model().score()

if __name__ == "__main__":
    logging.info(settings.BUDGET)
    study = search(objective, budget=settings.BUDGET + 14)
    layers.clear()
    search(objective, budget=15)
    STEPS = 16
''',
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def edits(old, new):
    return Settings(goal="minimize", code=new).edits_from(Settings(goal="minimize", code=old))


def printed_codes(folder, *arguments):
    done = subprocess.run([sys.executable, "-B", *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return list(map(eval, done.stdout.splitlines()))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    first, second = printed_codes(write(tmp_path_factory.mktemp("project"), PROJECT), "train.py")
    assert first == second
    return first


def edited(files, changes):
    for old, new in changes.items():
        assert sum(text.count(old) for text in files.values()) == 1
        files = {name: text.replace(old, new) for name, text in files.items()}
    return files


def test_each_edit_to_what_the_objective_uses_is_named(tmp_path, original):
    changes = {"SCALE = 2": "SCALE = 20", "return 3": "return 30", "return 5": "return 50", "(7)": "(70)"}
    changes |= {"= 8": "= 80", "FAST = True": "FAST = False", "return 11": "return 110", "= 13": "= 130"}
    code, _ = printed_codes(write(tmp_path, edited(PROJECT, changes)), "train.py")
    own = [f"{name} in train.py" for name in ("FAST", "Model", "layers", "objective", "weights")]
    assert set(edits(original, code)) == {*own, "SCALE in settings.py", "depth in nets/blocks.py", "offset in late.py"}


def test_moving_the_project_raising_the_budget_and_editing_the_rest_are_no_edits(tmp_path, original):
    changes = {"BUDGET = 10": "BUDGET = 100", "+ 14": "+ 140", "=15": "=150", "= 16": "= 160", "return 12": "return 0"}
    changes |= {"return 4": "return 40", "a comment": "another", "Says what": "Tells what", "[6]": "[\n    6,\n]"}
    assert printed_codes(write(tmp_path, edited(PROJECT, changes)), "train.py") == [original, original]


def test_a_script_that_redefines_its_objective_between_searches_has_edited_it(tmp_path):
    script = "import tool, hpsearch\n" + "".join(f"def f(c): return {n}\nhpsearch.search(f, 1)\n" for n in (1, 2))
    assert edits(*printed_codes(write(tmp_path, {"tool.py": SEARCH, "two.py": script}), "two.py")) == ["f in two.py"]


INDIRECT = """
import argparse, logging
import tool
from hpsearch import search

log, parser, CONFIG, NETS = logging.getLogger(), argparse.ArgumentParser(), {}, {}
parser.add_argument("--budget", default=10)
parser.add_argument("--depth", default=1)
arguments = parser.parse_args()
log.info("at most %d", 20)

def register(net):
    NETS[net.__name__] = net

@register
def small():
    return 3

def set_up(scale):
    global SCALE
    SCALE = scale

set_up(4)

class Experiment:
    def objective(self, config):
        log.info(arguments.depth, CONFIG, NETS, SCALE)

    def run(self):
        search(self.objective, budget=50)

def main():
    CONFIG["width"] = 6
    Experiment().run()

main()
"""


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"=10": "=100", "20": "200", "=50": "=500"}, set()),
        (
            {"=1)": "=11)", "return 3": "return 30", "(4)": "(40)", "= 6": "= 60"},
            {"parser", "NETS", "SCALE", "main"},
        ),
    ],
)
def test_what_a_script_sets_through_calls_counts_and_its_budget_does_not(tmp_path, changes, named):
    files = {"tool.py": SEARCH, "a.py": INDIRECT}
    [old] = printed_codes(write(tmp_path, files), "a.py")
    [new] = printed_codes(write(tmp_path, edited(files, changes)), "a.py")
    assert {name.removesuffix(" in a.py") for name in edits(old, new)} == named


CELLS = {
    "imports": "import functools, numpy as np, pandas as pd\nfrom sklearn.svm import SVC",
    "values": "SCALE = 2\nBUDGET = 10\ndata = np.arange(3)\ntable = pd.DataFrame({'a': [4, 'b']})\nmodel = SVC(C=5)",
    "extras": "import pathlib, tempfile, time, sklearn.model_selection as selection\n"
    "extras = [np.sin, selection.KFold(3), pathlib.Path('v1/a.csv')]\n"
    "extras += [time.time(), tempfile.mktemp(), pd.DataFrame([['t']]).to_records()]",
    "class": "class Net:\n    @staticmethod\n    def size():\n        return 6",
    "helper": "@functools.cache\ndef helper(n):\n    return 7 if n in {'a', 'b'} else helper(n - 1)",
    "objective": "def make(k):\n"
    "    return lambda c, j: (SCALE, data, table, model, Net.size(), helper(n=1), extras, k, j)",
    "search": "objective = functools.partial(make(8), j=9)",
}


def notebook_code(cells):
    names = {"__name__": "__main__"}
    for cell in cells.values():
        exec(cell, names)
    return objective_code(FunctionObjective(names["objective"], True))


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("BUDGET = 10", "BUDGET = 20", []),
        ("def make(k):", "\n\ndef make(k):  # moved down", []),
        ("SCALE = 2", "SCALE = 3", ["SCALE"]),
        ("arange(3)", "arange(1, 4)", ["data"]),
        ("[4, ", "[40, ", ["table"]),
        ("C=5", "C=50", ["model"]),
        ("return 6", "return 60", ["size"]),
        ("return 7", "return 70", ["helper"]),
        ("make(8)", "make(80)", ["k"]),
        ("j=9", "j=90", ["the objective"]),
        ("k, j)", "j, k)", ["<lambda>"]),
        ("helper(n=1)", "helper(m=1)", ["<lambda>"]),
        ("{'a':", "{'z':", ["table"]),
        ("np.sin", "np.cos", ["extras"]),
        ("KFold(3)", "KFold(30)", ["extras"]),
        ("v1/", "v2/", ["extras"]),
    ],
)
def test_a_notebooks_code_is_read_from_memory(old, new, named):
    assert edits(notebook_code(CELLS), notebook_code(edited(CELLS, {old: new}))) == named


PROGRAM = {
    "run.sh": 'python train.py "$@" # 1\n',
    "train.py": "import helper\nif __name__ == '__main__':\n    print(helper.loss(), 2)\n",
    "helper.py": "def loss():\n    return 3\n",
    "result.json": "4",
}


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (["python", "train.py", "--out", "result.json", "x" * 5000], set()),
        (["python", "-m", "train"], set()),
        (["sh", "-c", "python train.py --rate={rate}"], set()),
        (["./run.sh"], {"run.sh"}),
    ],
)
def test_a_commands_code_is_its_scripts_and_not_its_output(tmp_path, command, named):
    old = command_code(command, write(tmp_path / "old", PROGRAM))
    assert old == command_code(command, shutil.copytree(tmp_path / "old", tmp_path / "copy"))
    new = command_code(command, write(tmp_path / "new", edited(PROGRAM, {n: f"{n}0" for n in "1234"})))
    assert set(edits(old, new)) == {"train.py", "loss in helper.py", *named}


def test_a_library_that_is_installed_among_the_users_files_is_not_their_code(tmp_path):
    files = {"train.py": "import library, own", "own.py": "A = 1", "library/__init__.py": "B = 2"}
    write(tmp_path, files | {"library-1.0.dist-info/RECORD": "library/__init__.py,,"})
    assert {name.rpartition(" ")[2] for name in command_code(["python", "train.py"], tmp_path)} == {
        "command",
        "train.py",
        "own.py",
    }


def test_star_imports_of_a_package_from_itself_come_to_an_end(tmp_path):
    parts = {f"kit/part{n}.py": f"from kit import *\ndef tool{n}(): return tool{n + 1}()" for n in range(12)}
    stars = "".join(f"from kit.{name}{n} import *\n" for name in ("part", "compiled") for n in range(12))
    write(tmp_path, parts | {"kit/__init__.py": stars, "train.py": "import kit\nkit.tool9()"})
    assert "tool11 in kit/part11.py" in command_code(["python", "train.py"], tmp_path)


def test_a_function_of_the_users_that_is_called_search_is_code_like_any_other(tmp_path):
    script = "def search(width): return width\nprint(search(3))"
    old = command_code(["python", "beam.py"], write(tmp_path, {"beam.py": script}))
    new = command_code(["python", "beam.py"], write(tmp_path, {"beam.py": script.replace("3", "4")}))
    assert edits(old, new) == ["beam.py"]
