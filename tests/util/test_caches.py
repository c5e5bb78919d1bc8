import os

import pytest

from hpsearch.util.caches import build_once, remove_unused


def fill(folder):
    (folder / "new").touch()


def test_a_failed_build_leaves_no_folder(tmp_path):
    def fail(draft):
        fill(draft)
        raise ValueError

    with pytest.raises(ValueError):
        build_once(tmp_path / "entry", fail)
    assert [path.name for path in tmp_path.iterdir()] == ["entry.lock"]


def test_a_killed_builds_files_are_not_kept(tmp_path):
    (tmp_path / "entry.partial").mkdir()
    (tmp_path / "entry.partial" / "old").touch()
    assert [path.name for path in build_once(tmp_path / "entry", fill).iterdir()] == ["new"]


def test_pruning_spares_recent_entries_and_a_draft_being_built(tmp_path):
    for name in ("old", "used again"):
        os.utime(build_once(tmp_path / name, fill), (0, 0))
    build_once(tmp_path / "used again", fill)
    (tmp_path / "killed.partial").mkdir()
    build_once(tmp_path / "building", lambda draft: remove_unused(tmp_path, days=1))
    assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == {"used again", "building"}
