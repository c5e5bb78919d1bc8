"""No output replaces a file of the user's unasked."""

import os
import shutil

import optuna
import pandas as pd
import pytest

from hpsearch import InputError, Study, import_optuna, write_report
from hpsearch.cli.compare import compare
from hpsearch.cli.exchange import Rows, export
from hpsearch.cli.reports import report
from hpsearch.strategies import make_strategy
from hpsearch.study.objective_specs import PythonOnImagesSpec

GRID = {"a": list(range(6)), "b": list(range(6))}
# How release 0.3.0 began and ended a report.
OLD_REPORT = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<title>one · hpsearch</title>
<style></style>
<script>drawFigures().then(() => {
  if (document.body.dataset.version) keepFresh(document.body.dataset.version);
});</script>
</body>
</html>"""


@pytest.fixture
def study(play, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return play(GRID, lambda c: [9, c["a"] + c["b"]], "grid", epochs=2, path=tmp_path / "one").path


@pytest.fixture
def move_to_another_machine(tmp_path, monkeypatch):
    def move(folder):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another cache"))
        return folder.rename(tmp_path / f"moved {folder.name}")

    return move


def write(study, path, **options):
    if path.suffix == ".html":
        write_report(study, path, **options)
    else:
        export(study, str(path), **options)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def assert_refused(folder, command, *arguments, cause="--force", **options):
    before = contents(folder)
    with pytest.raises(InputError, match=cause):
        command(*arguments, **options)
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.html"])
def test_only_our_own_unchanged_output_is_replaced(study, play, tmp_path, name):
    other = play({"x": [1, 2]}, lambda c: c["x"], "grid", path=tmp_path / "other").path
    (folder := tmp_path / "out").mkdir()
    (path := folder / name).touch()
    write(other, path)
    first = path.read_bytes()
    write(study, path)
    ours = path.read_bytes()
    assert ours != first and list(folder.iterdir()) == [path]

    assert_refused(folder, write, other, shutil.copy(path, path.with_stem("copy")))
    for theirs in b"theirs", ours + b"\n", ours.replace(b"1", b"2", 1), ours[: ours.rindex(b"\n", 0, -1)]:
        path.write_bytes(theirs)
        assert_refused(folder, write, study, path)
    write(other, path, force=True)
    write(study, path)
    assert path.read_bytes() == ours


@pytest.mark.parametrize("name", ["a.csv", "a.html"])
def test_links_and_what_they_lead_to_are_kept(study, tmp_path, name):
    (theirs := tmp_path / "theirs").write_text("theirs")
    path = tmp_path / name
    for link, target in (os.link, theirs), (os.symlink, tmp_path / "unmounted"), (os.symlink, theirs):
        path.unlink(missing_ok=True)
        link(target, path)
        assert_refused(tmp_path, write, study, path)
        assert path.is_symlink() == (link is os.symlink)
    write(study, path, force=True)
    assert theirs.read_text() == "theirs" and not path.is_symlink()


def test_a_pipe_is_not_read_and_a_folder_is_never_replaced(study, tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    assert_refused(tmp_path, write, study, tmp_path / "pipe.csv")
    (tmp_path / "folder.csv").mkdir()
    assert_refused(tmp_path, write, study, tmp_path / "folder.csv", force=True, cause="is a folder")


def test_a_studys_data_is_kept_even_if_we_wrote_it(study, tmp_path):
    export(study, "labels.csv")
    (tmp_path / "here").symlink_to(tmp_path)
    settings = Study.open(study).settings.updated(objective=PythonOnImagesSpec(data=str(tmp_path / "labels.csv")))
    Study.from_settings(settings, make_strategy("grid")[1], tmp_path / "user").close()
    assert_refused(tmp_path, export, tmp_path / "user", "here/labels.csv", cause="the study's data")


def test_without_a_cache_outputs_are_written_and_repeated(study, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(study / "study.db"))
    for _ in range(2):
        export(study, "a.csv")
    assert len(pd.read_csv("a.csv")) == 36
    assert_refused(tmp_path, export, study, "a.csv", Rows.EPOCH)


def test_a_report_is_written_again_on_another_machine(study, move_to_another_machine):
    report([study])
    report([moved := move_to_another_machine(study)])
    assert "<title>moved one" in (moved / "report.html").read_text()


def test_an_unsealed_report_is_replaced_only_in_its_study(study, tmp_path):
    for theirs in OLD_REPORT.replace("</body>", "<p>Notes</p></body>"), "<title>one · hpsearch</title>":
        (study / "report.html").write_text(theirs)
        assert_refused(study, report, [study])
    for folder in study, tmp_path:
        (folder / "report.html").write_text(OLD_REPORT)
    assert_refused(tmp_path, report, [study], tmp_path / "report.html")
    report([study])
    assert "Trial" in (study / "report.html").read_text()


def test_the_command_refuses_in_one_line_and_can_be_forced(study, tmp_path, cli):
    (page := tmp_path / "side-by-side.html").write_text("theirs")
    [line] = cli("report", study, study, status=2).stderr.splitlines()
    assert "side-by-side.html" in line and page.read_text() == "theirs"
    cli("report", study, study, "--force")
    assert page.read_text().startswith("<!doctype html>")


def test_an_import_replaces_files_only_if_forced_and_never_a_search(study, tmp_path):
    source = optuna.create_study()
    (folder := tmp_path / "copy").mkdir()
    for name in "study.db.new", "study.db-journal", "study.db":
        (folder / name).write_text("theirs")
        assert_refused(folder, import_optuna, source, folder, cause=f"{name} is not")
        (folder / name).rename(folder / "kept")
    (folder / "study.db").symlink_to("kept")
    for trials in 1, 2:
        source.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=1)
        assert_refused(folder, import_optuna, source, folder)
        assert len(import_optuna(source, folder, force=True).trials) == trials
    assert (folder / "kept").read_text() == "theirs"
    assert_refused(study, import_optuna, source, study, force=True, cause="already holds a study")


def replay(source, out, **changes):
    compare(source, True, out=out, **{"strategies": "random,grid", "seeds": 2, "budget": 3} | changes)


def test_a_comparison_is_replaced_only_by_its_extension(study, play, tmp_path, move_to_another_machine):
    other = play(GRID, lambda c: [9, c["a"] - c["b"]], "grid", epochs=2, path=tmp_path / "other").path
    replay(study, out := tmp_path / "out")
    assert_refused(out, replay, other, out, cause="another comparison")
    for change in {"strategies": "random,asha"}, {"seeds": 1}, {"seed": 1}, {"budget": 2}, {"workers": 2}:
        assert_refused(out, replay, study, out, cause="another comparison", **change)
    assert_refused(out, report, [study], out / "report.html", cause="a comparison's results")

    (out / "report.html").unlink()
    replay(study, out, baseline="grid")
    study, out = map(move_to_another_machine, (study, out))
    replay(study, out, strategies="asha,grid,random", seeds=3, budget=4)
    assert len(pd.read_csv(out / "runs.csv")) == 9
    replay(other, out, force=True)
    assert len(pd.read_csv(out / "runs.csv")) == 4
    assert sorted(file.name for file in out.iterdir()) == ["report.html", "runs.csv", "verdict.csv"]
    (out / "runs.csv").write_text("edited")
    assert_refused(out, replay, other, out)


@pytest.mark.parametrize("name", ["verdict.csv", "grid-1/best.yaml"])
def test_a_comparison_is_refused_before_it_trains(tmp_path, name):
    (tmp_path / "rival.py").write_text("def run(config):\n    return config['x']\n")
    (file := tmp_path / "s.yaml").write_text("objective: rival.py:run\ngoal: minimize\nparameters: {x: [1, 2]}\n")
    out = tmp_path / "out"
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("theirs")
    assert_refused(out, compare, file, strategies="random,grid", seeds=2, budget=1, out=out, cause=name)
