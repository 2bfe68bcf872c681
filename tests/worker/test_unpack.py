import io
import tarfile

import pytest

from app.protocol.chores import WorkspaceError
from app.worker import unpack


def test_folders_that_a_path_implies_count_towards_the_limit_of_entries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(unpack, "MAX_ENTRIES", 3)
    archive = io.BytesIO(tarfile.TarInfo("a/b/c/d").tobuf() + bytes(1024))
    with pytest.raises(WorkspaceError, match="more than 3 entries"):
        unpack.unpack(archive, tmp_path / "new")
