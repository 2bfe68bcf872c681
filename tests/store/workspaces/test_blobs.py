import time

import pytest
from obstore.store import MemoryStore

from app.store.workspaces.blobs import open_blobs


@pytest.mark.parametrize("url", [None, "s3://bucket/prefix"])
def test_blobs_are_added_read_in_order_listed_and_deleted(url, tmp_path, monkeypatch):
    monkeypatch.setattr("obstore.store.S3Store.from_url", lambda *_, **__: MemoryStore())
    blobs, names, start = open_blobs(url, tmp_path), [str(n) for n in range(40)], time.time() - 2
    blobs.add("t/g", ((name, name.encode()) for name in names * 2))
    blobs.renew("t/other", "0", b"apart")
    blobs.delete("t/g", ["0"])
    assert list(blobs.get("t/g", names)) == [None, *(name.encode() for name in names[1:])]
    assert {name for name, date in blobs.dates("t/g") if date > start} == set(names[1:])
    assert (blobs.has("t/g", "0"), blobs.has("t/other", "0")) == (False, True)


@pytest.mark.parametrize("url", ["ftp://host/x", "file://relative/x", "/folder"])
def test_an_unknown_kind_of_url_is_refused(url, tmp_path):
    with pytest.raises(ValueError, match="must be s3"):
        open_blobs(url, tmp_path)
