"""The one model behind the study file, Python's arguments, the flags, the schema and storage."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

import hpsearch
from hpsearch.space.parameters import _KEYS
from hpsearch.study.schema import OPTIONS, json_schema
from hpsearch.study.studyfile import read_yaml

ROOT = Path(__file__).parents[2]
NEW_FIELD = '    repeats: Annotated[int, Option("Trainings of each trial.", _RUN, int, "N", fixed=True)] = 1\n'
USE_IT = """
import hpsearch, pytest

def made(**options):
    return hpsearch.Study({"x": [1, 2]}, goal="minimize", path="asked", **options)

study = made(repeats=2)
study.tell(study.ask().trial, 1, 0.5)
with pytest.raises(hpsearch.InputError, match="its repeats changed"):
    made(repeats=3)
with pytest.raises(hpsearch.InputError, match="repeats: .*integer.*'many'"):
    made(repeats="many")
assert hpsearch.search(lambda config: 0, {"x": [1]}, goal="minimize", repeats=6, workers=0).settings.repeats == 6
assert [hpsearch.Study.open(name).settings.repeats for name in ("filed", "flagged", "old")] == [4, 5, 1]
"""


def test_a_new_option_is_one_field(tmp_path):
    shutil.copytree(Path(hpsearch.__file__).parent, tmp_path / "hpsearch", ignore=shutil.ignore_patterns("sample"))
    settings, marker = tmp_path / "hpsearch/study/settings.py", "    pausable:"
    settings.write_text(settings.read_text().replace(marker, NEW_FIELD + marker))
    shutil.copytree(Path(__file__).with_name("formats") / "2", tmp_path / "old")
    (tmp_path / "study.yaml").write_text("command: [sh, -c, 'echo 1']\ngoal: minimize\ntrials: [{x: 1}]\nrepeats: 4\n")

    def python(*arguments):
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    python("-m", "hpsearch", "run", "study.yaml", "--workers", "0", "--out", "filed")
    python("-m", "hpsearch", "run", "study.yaml", "--workers", "0", "--out", "flagged", "--repeats", "5")
    python("-c", USE_IT)
    assert json.loads(python("-m", "hpsearch", "schema"))["properties"]["repeats"]["type"] == "integer"


def mistakes(study):
    return [error.message for error in Draft7Validator(json_schema()).iter_errors(study)]


def test_the_schema_takes_every_example(cli, tmp_path):
    Draft7Validator.check_schema(json.loads(cli("schema").stdout))
    files = [*ROOT.glob("experiments/**/*.yaml"), *ROOT.glob(".ci/*.yaml")]
    for page in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        for number, block in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)):
            files.append(tmp_path / f"{page.stem}-{number}.yaml")
            files[-1].write_text(block)
    assert len(files) > 10
    assert {file.name: found for file in files if (found := mistakes(read_yaml(file)))} == {}


@pytest.mark.parametrize(
    "study",
    [
        {"budgte": 3},
        {"budget": 0},
        {"workers": -1},
        {"goal": "maximise"},
        {"metric": {"name": "loss", "mode": "min"}},
        {"command": "python train.py"},
        {"parameters": {"x": {"min": 0, "maximum": 1}}},
        {"strategy": {"samplr": "tpe"}},
    ],
)
def test_the_schema_finds_mistakes(study):
    assert mistakes(study)


def test_the_schema_and_the_docs_have_every_key():
    assert set(json_schema()["properties"]["parameters"]["additionalProperties"]["properties"]) == set(_KEYS)
    table = (ROOT / "docs/studies.md").read_text().partition("## Keys")[2].partition("\n## ")[0]
    assert [key for key in OPTIONS if f"`{key}`" not in table] == []


def test_a_type_checker_sees_each_lazy_name():
    imported = re.findall(r"^    from (\S+) import (\w+) as \2$", Path(hpsearch.__file__).read_text(), re.MULTILINE)
    assert {name: module for module, name in imported} == hpsearch._LAZY
