import os

import pytest

from app.store.workspaces import WorkspaceError
from tests.support.trees import build, read, stream

pytestmark = pytest.mark.anyio


@pytest.fixture
def outside(tmp_path, workspace):
    build(tmp_path, {"outside/secret": b"secret"})
    build(workspace, {"out": str(tmp_path / "outside"), "leak": str(tmp_path / "outside/secret"), "d/f": b"f"})
    os.mkfifo(workspace / "pipe")
    return tmp_path / "outside"


async def test_a_file_goes_in_and_out_and_keeps_its_mode(workspaces, workspace):
    build(workspace, {"bin/run": (b"old", 0o755)})
    await workspaces.put("s", "bin/run", stream(b"ne", b"w"))
    workspaces.write_files("s", {"bin/more/a": b"a"})
    with workspaces.open("s", "bin/run") as file:
        assert file.read() == b"new"
    assert read(workspace / "bin") == {"run": (b"new", 0o755), "more": 0o755, "more/a": (b"a", 0o644)}
    workspaces.delete("s", "bin")
    assert read(workspace.parent).keys() == {"workspace"}


@pytest.mark.parametrize("path", ["../x", "/x", "out/secret", "leak", "d", "d/f/x", "pipe", "./good", "good/x"])
def test_files_are_refused_whole_for_one_bad_path(workspaces, workspace, outside, path):
    before = read(workspace.parent), read(outside)
    with pytest.raises(WorkspaceError) as refusal:
        workspaces.write_files("s", {"good": b"", "d/f": b"changed", path: b"x"})
    assert refusal.value.code == "bad_path"
    assert (read(workspace.parent), read(outside)) == before


@pytest.mark.parametrize(
    ("path", "code"),
    [(path, "bad_path") for path in ("out/secret", "leak", "pipe", "d", "../x")]
    + [(path, "not_found") for path in ("none", "none/x", "d/f/x", "pipe/x")],
)
def test_only_regular_files_are_opened(workspaces, outside, path, code):
    with pytest.raises(WorkspaceError) as refusal:
        workspaces.open("s", path)
    assert refusal.value.code == code


async def test_deleting_never_follows_a_symlink(workspaces, workspace, outside):
    with pytest.raises(WorkspaceError, match="symlink"):
        workspaces.delete("s", "out/secret")
    workspaces.delete("s", "leak")
    await workspaces.remove("s")
    assert not workspace.parent.exists()
    assert read(outside) == {"secret": (b"secret", 0o644)}


async def test_an_upload_past_the_limit_leaves_the_old_file(workspaces, workspace, monkeypatch):
    monkeypatch.setattr("app.store.workspaces.MAX_UPLOAD_BYTES", 5)
    build(workspace, {"a": b"old"})
    before = read(workspace.parent)
    with pytest.raises(WorkspaceError, match="over the limit"):
        await workspaces.put("s", "a", stream(b"123", b"456"))
    assert read(workspace.parent) == before


@pytest.mark.parametrize("limit", [1, 2, 100])
def test_pages_of_a_listing_are_sorted_by_path_and_complete(workspaces, workspace, limit):
    build(workspace, {"a/b/c": b"123", "a.txt": b"", "a0": "a", "a/b-": b"", "z\udcff/x": b""})
    listed = []
    while page := workspaces.list("s", after=listed[-1].path if listed else None, limit=limit):
        listed += page
    assert [info.path for info in listed] == ["a", "a.txt", "a/b", "a/b-", "a/b/c", "a0", "z\\xff", "z\\xff/x"]
    assert [(info.kind, info.size) for info in listed[4:7]] == [("file", 3), ("symlink", 1), ("folder", 0)]


def test_a_session_id_cannot_name_another_folder(workspaces):
    with pytest.raises(WorkspaceError, match="no session"):
        workspaces.folder("..")
