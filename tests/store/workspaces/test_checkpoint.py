import asyncio
import os
import shutil
import tempfile
import time
import traceback
from pathlib import Path

import pytest

from app.protocol.beneath import Cursor, remove_tree
from app.store.workspaces import EMPTY, WorkspaceError, Workspaces, scan
from tests.support.trees import VARIED, build, noise, read

pytestmark = pytest.mark.anyio

NOBODY = 65534


def settle():
    time.sleep(2 * scan.TICK_NS / 1e9)


async def test_another_node_restores_everything_as_it_was(tmp_path):
    nodes = [Workspaces(tmp_path / name, (tmp_path / "shared blobs").as_uri()) for name in "ab"]
    source, copy = (node.folder("s") / "workspace" for node in nodes)
    build(source, VARIED | {"raw\udcff": b"", "out": "/etc", "big": noise(9 * 2**20)})
    build(source, {f"wide/{n}": b"%d" % n for n in range(700)})
    copy.mkdir(parents=True)
    manifest = await nodes[0].checkpoint("t", "s")
    await nodes[1].restore("t", "s", manifest)
    assert read(copy) == read(source)
    assert manifest == await nodes[1].checkpoint("t", "s")


async def test_the_stored_format_is_stable(workspaces, workspace):
    build(workspace, {"a": b"a", "d/big": b"b" * 2000, "d": 0o755, "l": "a"})
    assert await workspaces.checkpoint("t", "s") == "2a29f1d631adb00297cb1d29bf6f4ca3810cfa51825ad6b77041d47d08afbc7f"


async def test_an_empty_workspace_stores_nothing(workspaces, workspace, stored):
    assert await workspaces.checkpoint("t", "s") == EMPTY
    os.mkfifo(workspace / "pipe")
    assert await workspaces.checkpoint("t", "s") == EMPTY
    assert not stored()
    build(workspace, {"a/b": b""})
    await workspaces.restore("t", "s", EMPTY)
    assert read(workspace) == {}


async def test_restoring_touches_only_what_differs(workspaces, workspace, tmp_path):
    build(tmp_path, {"outside": 0o755})
    build(workspace, VARIED | {"d/same": noise(3000), "d/other": noise(3000, 1)})
    wanted, manifest = read(workspace), await workspaces.checkpoint("t", "s")
    kept = (workspace / "d/same").stat()
    shutil.rmtree(workspace / "bin")
    (workspace / "a.txt").unlink()
    build(workspace, {"bin": str(tmp_path / "outside"), "a.txt/x": b"", "d/other": noise(3000, 2), "hollow": 0o755})
    build(workspace, {"empty": (b"", 0o600), "new/file": b""})
    await workspaces.restore("t", "s", manifest)
    assert read(workspace) == wanted
    assert (workspace / "d/same").stat().st_ctime_ns == kept.st_ctime_ns
    assert read(tmp_path / "outside") == {}


@pytest.mark.parametrize("harm", [Path.unlink, lambda blob: blob.write_bytes(b"rot")])
async def test_a_lost_blob_is_found_before_anything_changes(workspaces, workspace, stored, harm):
    build(workspace, {"a": b"old", "z": noise(3000)})
    manifest = await workspaces.checkpoint("t", "s")
    build(workspace, {"a": b"new", "z": b"new", "extra": b""})
    before = read(workspace.parent)
    harm(*stored())
    with pytest.raises(WorkspaceError) as refusal:
        await workspaces.restore("t", "s", manifest)
    assert (refusal.value.code, read(workspace.parent)) == ("workspace_lost", before)


async def test_a_tenant_cannot_restore_the_manifest_of_another(workspaces, workspace):
    build(workspace, {"a": b"a"})
    with pytest.raises(WorkspaceError, match="missing"):
        await workspaces.restore("other", "s", await workspaces.checkpoint("t", "s"))


async def test_one_change_in_a_wide_folder_reads_and_stores_little(workspaces, workspace, stored, monkeypatch):
    build(workspace, {f"wide/{n}": noise(1100, n) for n in range(1500)})
    settle()
    await workspaces.checkpoint("t", "s")
    before, opened, real_open = stored(), [], Cursor.open
    monkeypatch.setattr(Cursor, "open", lambda cursor, name: opened.append(name) or real_open(cursor, name))
    build(workspace, {"wide/7": noise(1100, 9999)})
    await workspaces.checkpoint("t", "s")
    assert opened == ["7"]
    assert len(stored() - before) == 3  # The file, its page and its folder.


async def test_an_edit_that_restores_size_and_time_is_seen(workspaces, workspace):
    build(workspace, {"d/a": noise(3000)})
    settle()
    first, status = await workspaces.checkpoint("t", "s"), (workspace / "d/a").stat()
    build(workspace, {"d/a": noise(3000, 1)})
    os.utime(workspace / "d/a", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert await workspaces.checkpoint("t", "s") != first


async def test_an_edit_within_the_clock_tick_is_seen(workspaces, workspace, monkeypatch):
    monkeypatch.setattr(scan, "TICK_NS", 10**12)
    monkeypatch.setattr(scan, "stamp", lambda status: b"the clock stands still")
    build(workspace, {"d/a": noise(3000)})
    first = await workspaces.checkpoint("t", "s")
    build(workspace, {"d/a": noise(3000, 1)})
    assert await workspaces.checkpoint("t", "s") != first


async def test_a_torn_stat_cache_is_ignored(workspaces, workspace, tmp_path):
    build(workspace, VARIED)
    manifest = await workspaces.checkpoint("t", "s")
    os.truncate(tmp_path / "data/stat-caches/s.workspace", 100)
    assert await workspaces.checkpoint("t", "s") == manifest


async def test_a_huge_sparse_file_is_refused_and_can_be_rewound(workspaces, workspace):
    build(workspace, {"a": b""})
    manifest = await workspaces.checkpoint("t", "s")
    os.truncate(workspace / "a", 2**40)
    with pytest.raises(WorkspaceError) as refusal:
        await workspaces.checkpoint("t", "s")
    await workspaces.restore("t", "s", manifest)
    assert (refusal.value.code, read(workspace)) == ("too_large", {"a": (b"", 0o644)})


async def test_a_tree_deeper_than_any_path_survives(workspaces, workspace, prepare):
    with Cursor(workspace) as cursor:
        for _ in range(1200):
            os.mkdir("deep", dir_fd=cursor.fd)
            cursor.down("deep")
        os.symlink("bottom", "link", dir_fd=cursor.fd)
    prepare("copy")
    try:
        manifest = await workspaces.checkpoint("t", "s")
        await workspaces.restore("t", "copy", manifest)
        assert workspaces.list("copy", after=None, limit=2000)[-1].path == "deep/" * 1200 + "link"
        assert b"+bottom" in b"".join([chunk async for chunk in workspaces.diff("t", EMPTY, manifest)])
    finally:
        await workspaces.remove("s")
        await workspaces.remove("copy")


async def test_new_files_get_the_owner_of_the_workspace(workspaces, workspace, prepare):
    build(workspace, VARIED)
    copy = prepare("copy")
    owner = (os.geteuid(), os.getegid()) if os.geteuid() else (NOBODY, NOBODY)
    os.chown(copy, *owner)
    await workspaces.restore("t", "copy", await workspaces.checkpoint("t", "s"))
    workspaces.write_files("copy", {"new/file": b""})
    assert {(path.lstat().st_uid, path.lstat().st_gid) for path in copy.rglob("*")} == {owner}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_modes_that_shut_the_owner_out_survive_without_root():
    async def scenario(data):
        workspaces = Workspaces(data, None)
        source, copy = (workspaces.folder(name) / "workspace" for name in ("s", "copy"))
        build(source, {"shut/file": (noise(3000), 0), "shut": 0, "blind/file": b"", "blind": 0o400})
        build(copy, {"shut/extra/file": b"", "shut/extra": 0, "shut": 0o500})
        manifest = await workspaces.checkpoint("t", "s")
        await workspaces.restore("t", "copy", manifest)
        assert await workspaces.checkpoint("t", "copy") == manifest
        for name in ("s", "copy"):
            with workspaces.open(name, "shut/file") as file:
                assert file.read() == noise(3000)
            modes = {info.path: info.mode for info in workspaces.list(name, after=None, limit=9)}
            assert modes == {"blind": 0o400, "blind/file": 0o644, "shut": 0, "shut/file": 0}
        remove_tree(data)

    asyncio.run(asyncio.to_thread(int))  # Loads modules that the other user may not be able to read.
    if (child := os.fork()) == 0:
        try:
            if os.geteuid() == 0:
                os.setgid(NOBODY)
                os.setuid(NOBODY)
            asyncio.run(scenario(Path(tempfile.mkdtemp())))
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


async def test_a_broken_store_is_reported_as_unavailable(workspaces, workspace, tmp_path):
    build(workspace, {"a": b"a"})
    (tmp_path / "data/blobs").write_text("not a folder")
    with pytest.raises(WorkspaceError) as refusal:
        await workspaces.checkpoint("t", "s")
    assert refusal.value.code == "blobs_unavailable"
