import io
import os
import random
import tarfile
import zipfile

import pytest

from app.protocol.chores import WorkspaceError
from app.worker import unpack

SEEDS = 150


def test_folders_that_a_path_implies_count_towards_the_limit_of_entries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(unpack, "MAX_ENTRIES", 3)
    archive = io.BytesIO(tarfile.TarInfo("a/b/c/d").tobuf() + bytes(1024))
    with pytest.raises(WorkspaceError, match="more than 3 entries"):
        unpack.unpack(archive, tmp_path / "new")


def sound(kind):
    output, names = io.BytesIO(), ["a.txt", "d/é.txt", "d/" + "long" * 30]
    if isinstance(kind, int):
        with zipfile.ZipFile(output, "w") as archive:
            for name in names:
                archive.writestr(zipfile.ZipInfo(name), name * 9, kind)
    else:
        with tarfile.open(fileobj=output, mode=kind) as archive:
            for name in names:
                info = tarfile.TarInfo(name)
                info.size = 9
                archive.addfile(info, io.BytesIO(b"x" * 9))
    return output.getvalue()


def damaged(rng):
    kinds = ["w", "w:bz2", "w:xz", zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
    data = bytearray(sound(rng.choice(kinds)))
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(min(len(data), 4096))
        data[at : at + 4] = rng.choice([b"\xff" * 4, bytes(4), rng.randbytes(4), rng.randbytes(1)])
    return bytes(data)


def odd(rng):
    """A tar whose checksums are right, and whose entries are not."""
    names = ["a", "a/b", "a/b/c", "b", ".", "..", "../out", "a/../..", "", "a/", "x" * 300, "\udcff"]
    types = [tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.GNUTYPE_SPARSE, b"?"]
    keys = ["size", "path", "mtime", "GNU.sparse.map", "GNU.sparse.size", "GNU.sparse.realsize", "GNU.sparse.major"]
    data = b""
    for _ in range(rng.randint(1, 4)):
        info = tarfile.TarInfo(rng.choice(names[: rng.choice([4, 12])]))
        info.type, info.linkname = rng.choice(types), rng.choice(names)
        values = ["-512", "-1", "1", "0,1", "5,-3", "9" * 30, "nan", "a\0"]
        info.pax_headers = {key: rng.choice(values) for key in rng.sample(keys, rng.choice([0, 0, 1, 2]))}
        data += info.tobuf()
    return data + bytes(rng.choice([0, 1024, 1024]))


@pytest.mark.parametrize("make", [damaged, odd])
def test_any_archive_is_unpacked_within_its_folder_or_refused_with_a_cause(tmp_path, monkeypatch, make):
    monkeypatch.chdir(tmp_path)
    outcomes = set()
    for seed in range(SEEDS):
        folder = tmp_path / str(seed)
        try:
            unpack.unpack(io.BytesIO(make(random.Random(seed))), folder)
        except (WorkspaceError, OSError) as error:  # The two that a chore reports.
            outcomes.add("refused")
            assert str(error)
        else:
            outcomes.add("unpacked")
            assert all(path.resolve().is_relative_to(folder) for path in folder.rglob("*") if path.exists())
    assert outcomes == {"refused", "unpacked"} and len(os.listdir(tmp_path)) == SEEDS


def test_an_archive_that_asks_for_more_memory_than_there_is_is_too_large(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise MemoryError

    data = sound(zipfile.ZIP_LZMA)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lzma.LZMADecompressor", refuse)
    with pytest.raises(WorkspaceError, match="too much memory"):
        unpack.unpack(io.BytesIO(data), tmp_path / "new")
