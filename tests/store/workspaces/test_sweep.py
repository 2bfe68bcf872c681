import asyncio
import os
import threading
from datetime import UTC, datetime, timedelta

import pytest

from app.store.workspaces import WorkspaceError, scan
from app.store.workspaces.blobs import FolderBlobs
from tests.support.trees import build, noise, read

pytestmark = pytest.mark.anyio


def an_hour_ago():
    return datetime.now(UTC) - timedelta(hours=1)


@pytest.fixture
async def old(workspaces, workspace, stored, monkeypatch):
    """A checkpoint taken long ago, all of it in the stat cache."""
    monkeypatch.setattr(scan, "TICK_NS", 0)
    build(workspace, {"d/kept": noise(3000), "e/changed": noise(3000, 1)})
    manifest = await workspaces.checkpoint("t", "s")
    for path in stored("*"):
        os.utime(path, (0, 0))
    return manifest


@pytest.fixture
def assert_whole(workspaces, workspace, prepare):
    async def check(manifest):
        copy = prepare("copy")
        await workspaces.restore("t", "copy", manifest)
        assert read(copy) == read(workspace)

    return check


async def test_only_what_no_live_or_recent_manifest_needs_is_deleted(workspaces, workspace, old, assert_whole):
    build(workspace, {"e/changed": noise(3000, 2)})
    recent = await workspaces.checkpoint("t", "s")
    assert await workspaces.collect("t", {old}, an_hour_ago()) == 0
    assert await workspaces.collect("other", set(), an_hour_ago()) == 0
    assert await workspaces.collect("t", set(), an_hour_ago()) == 3  # The manifest, `e` and its file.
    await assert_whole(recent)
    with pytest.raises(WorkspaceError, match="missing"):
        await workspaces.restore("t", "s", old)


async def test_a_checkpoint_stores_again_what_was_collected(workspaces, old, assert_whole):
    assert await workspaces.collect("t", set(), an_hour_ago()) == 5
    await assert_whole(await workspaces.checkpoint("t", "s"))


@pytest.mark.parametrize("changes", [{}, {"new": b""}])
async def test_a_sweep_in_the_middle_of_a_checkpoint_loses_nothing(
    workspaces, workspace, old, assert_whole, monkeypatch, changes
):
    deleted, renew = [], FolderBlobs.renew

    def sweep_first(*arguments):
        monkeypatch.setattr(FolderBlobs, "renew", renew)
        deleted.append(asyncio.run(workspaces.collect("t", set(), an_hour_ago())))
        renew(*arguments)

    build(workspace, changes)
    monkeypatch.setattr(FolderBlobs, "renew", sweep_first)
    await assert_whole(await workspaces.checkpoint("t", "s"))
    assert deleted == [5]


async def test_a_checkpoint_just_before_the_marker_is_spared(workspaces, old, assert_whole, monkeypatch):
    renew = FolderBlobs.renew

    def checkpoint_first(*arguments):
        monkeypatch.setattr(FolderBlobs, "renew", renew)
        asyncio.run(workspaces.checkpoint("t", "s"))
        renew(*arguments)

    monkeypatch.setattr(FolderBlobs, "renew", checkpoint_first)
    assert await workspaces.collect("t", set(), an_hour_ago()) == 0
    await assert_whole(old)


async def test_a_cancelled_sweep_stops_and_lets_checkpoints_go_on(workspaces, old, stored, assert_whole, monkeypatch):
    deleting, go_on, delete = threading.Event(), threading.Event(), FolderBlobs.delete
    monkeypatch.setattr(FolderBlobs, "delete", lambda *arguments: (deleting.set(), go_on.wait(), delete(*arguments)))
    blobs, sweep = stored(), asyncio.create_task(workspaces.collect("t", set(), an_hour_ago()))
    await asyncio.to_thread(deleting.wait)
    sweep.cancel()
    await asyncio.wait([sweep])
    go_on.set()
    await assert_whole(await workspaces.checkpoint("t", "s"))
    assert {path.stat().st_mtime for path in blobs} == {0}


async def test_a_checkpoint_waits_for_a_sweep(workspaces, old, assert_whole, monkeypatch):
    deleting, go_on, delete = threading.Event(), threading.Event(), FolderBlobs.delete
    monkeypatch.setattr(FolderBlobs, "delete", lambda *arguments: (deleting.set(), go_on.wait(), delete(*arguments)))
    sweep = asyncio.create_task(workspaces.collect("t", set(), an_hour_ago()))
    await asyncio.to_thread(deleting.wait)
    checkpoint = asyncio.create_task(workspaces.checkpoint("t", "s"))
    done, _ = await asyncio.wait([checkpoint], timeout=0.1)
    go_on.set()
    assert (done, await sweep) == (set(), 5)
    await assert_whole(await checkpoint)
