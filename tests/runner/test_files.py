"""A session's folder and its rows, with real stores and no service."""

import asyncio
from datetime import timedelta
from types import SimpleNamespace

import pytest

from app.protocol.problems import Problem
from app.runner import control, files
from app.store import admission, engines, nodes, retention, runs, session_files, sessions
from app.store.database import Database
from app.store.migrate import migrate
from app.store.tables import now
from app.store.workspaces import Workspaces

pytestmark = pytest.mark.anyio


@pytest.fixture
async def node(database_url, tmp_path):
    def prepare(folder):
        for place in ("workspace", "outputs"):
            (folder / place).mkdir(parents=True, exist_ok=True)

    database, lock = Database(engines.database_url(database_url, tmp_path)), asyncio.Lock()
    await database.write(migrate)
    await database.write(lambda t: sessions.create(t, "s", "default", None, created_at=now() - timedelta(days=9)))
    parts = {"workspaces": Workspaces(tmp_path, None), "workers": SimpleNamespace(prepare=prepare)}
    yield SimpleNamespace(id="here", database=database, folder_lock=lambda _: lock, **parts)
    await database.close()


def session(transaction):
    return sessions.get(transaction, "s", "default")


def start_run(transaction, on, **values):
    nodes.beat(transaction, on, 1, {}, 60)
    about = {"model": "m", "priority": 0, "first_seq": 1, "metadata": {}, "warnings": [], "plan": {}, "prompt": ""}
    times = {"created_at": now(), "ready_at": now()}
    runs.create(transaction, id="r", tenant="default", session_id="s", status="queued", **about, **times, **values)
    admission.admit(transaction)
    sessions.update(transaction, "s", home=on)


async def test_an_upload_never_takes_the_home_from_a_run_that_began_on_another_node(node):
    restore = node.workspaces.restore

    async def overtaken(*arguments):
        await node.database.write(lambda t: start_run(t, on="there"))
        await restore(*arguments)

    node.workspaces.restore = overtaken
    with pytest.raises(Problem, match="Another node"):
        async with files.editing(node, "default", "s"):
            pass
    assert (await node.database.read(session)).home == "there"


async def test_a_run_cancelled_in_the_queue_after_a_crash_has_its_whole_diff(node):
    folder = await files.bring_home(node, await node.database.read(session))
    start = await files.checkpoint(node, "default", "s")
    await node.database.write(lambda t: start_run(t, on=node.id, start_manifest=start))
    (folder / "workspace/a").write_text("made\n")
    await node.database.write(lambda t: nodes.retire(t, node.id))
    await files.salvage(node, "r")
    await control.cancel(node, "default", "r")
    run = await node.database.read(lambda t: runs.get(t, "r"))
    assert b"+made" in await anext(node.workspaces.diff("default", run.start_manifest, run.end_manifest))


async def test_an_upload_keeps_a_session_from_expiring(node):
    yesterday = now() - timedelta(days=1)
    assert await node.database.read(lambda t: retention.idle_sessions(t, "default", yesterday)) == ["s"]
    async with files.editing(node, "default", "s"):
        node.workspaces.write_files("s", {"a": b"new"})
    assert not await node.database.write(lambda t: retention.expire(t, "s", yesterday))
    assert await node.database.write(lambda t: retention.expire(t, "s", now()))


async def test_kept_output_outlives_its_folder_and_a_collection_and_its_loss_spares_the_session(node):
    async with files.editing(node, "default", "s") as folder:
        (folder / "outputs/long").write_text("long" * 1000)
    outputs = await node.workspaces.checkpoint("default", "s", "outputs")
    await node.database.write(lambda t: session_files.keep_outputs(t, "s", outputs))
    live = await node.database.read(lambda t: retention.live_manifests(t, "default"))

    for spared, expected in ((live, ["long"]), (live - {outputs}, [])):
        await files.give_up(node, "s")
        await node.workspaces.collect("default", spared, now() + timedelta(days=1))
        await files.readable(node, "default", "s")
        assert [path.name for path in (folder / "outputs").iterdir()] == expected
