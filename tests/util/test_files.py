import errno
import os
import stat

from hpsearch.util.files import write_whole


def test_the_file_is_synced_and_then_each_folder_that_gained_an_entry(tmp_path, monkeypatch):
    path, synced = tmp_path / "new" / "state", []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, path.exists())))
    write_whole(path, b"content")
    assert synced == [(each.stat().st_ino, each != path) for each in (path, path.parent, tmp_path)]


def test_a_file_system_that_cannot_sync_folders_still_takes_the_file(tmp_path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    write_whole(tmp_path / "state", b"content")
    assert (tmp_path / "state").read_bytes() == b"content"
