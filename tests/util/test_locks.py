import fcntl

import pytest

from hpsearch.util.locks import is_locked, lock


def test_a_lock_excludes_others_until_it_is_closed(tmp_path):
    path = tmp_path / "a.lock"
    with lock(path):
        assert is_locked(path)
        with pytest.raises(BlockingIOError):
            lock(path, wait=False)
    assert not is_locked(path)


def test_looking_creates_no_file(tmp_path):
    assert not is_locked(tmp_path / "a.lock")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("kind", "locked"), [(fcntl.LOCK_EX, True), (fcntl.LOCK_SH, False)], ids=["writer", "reader"])
def test_a_plain_flock_counts_only_if_it_is_exclusive(tmp_path, kind, locked):
    with (tmp_path / "a.lock").open("ab") as file:
        fcntl.flock(file, kind)
        assert is_locked(tmp_path / "a.lock") is locked
