"""Keeps a session's folder on this node in step with its log."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import sqlalchemy as sa
import structlog

from app.protocol.log import Checkpointed
from app.protocol.problems import Problem, conflict
from app.runner.node import Node
from app.store import log, runs, session_files, sessions, tables
from app.store.branches import NO_RUN
from app.store.database import Row, Transaction
from app.store.workspaces import EMPTY, WorkspaceError

_AT_HOME = sa.select(tables.sessions.c.tenant).filter_by(id=sa.bindparam("id"), home=sa.bindparam("home"))
_logger = structlog.get_logger()


def require_idle(transaction: Transaction, session_id: str) -> None:
    if active := runs.unfinished(transaction, session_id):
        raise conflict("session_busy", f"The session is busy with the run {active[0].id}. Wait for it, or cancel it.")


def _moved() -> Problem:
    return conflict("session_busy", "Another node took the session over, so nothing was changed. Try again.")


async def bring_home(node: Node, session: Row) -> Path:
    """Makes this node's disk the truth about the session's files. Hold the folder's lock."""
    folder = node.workspaces.folder(session.id)
    if session.home == node.id and (session.manifest is None or folder.exists()):
        node.workers.prepare(folder)
        return folder

    def claim(transaction: Transaction) -> str:
        """Returns the manifest. Taking the home from under a run would have a stale disk pass for the truth."""
        current = sessions.get(transaction, session.id, session.tenant, lock=True)
        if current.lease and runs.unfinished(transaction, session.id)[0].node != node.id:
            raise _moved()
        return current.manifest or EMPTY

    def leave_home(transaction: Transaction) -> str:
        """No node's disk counts until this one's is whole, so a crash half way loses nothing."""
        manifest = claim(transaction)
        sessions.update(transaction, session.id, home=None)
        return manifest

    def come_home(manifest: str, transaction: Transaction) -> bool:
        """A rewind may have come in the meantime."""
        if same := claim(transaction) == manifest:
            sessions.update(transaction, session.id, home=node.id)
        return same

    while True:
        await _restore(node, session, manifest := await node.database.write(leave_home))
        if await node.database.write(partial(come_home, manifest)):
            return folder


async def give_up(node: Node, session_id: str) -> None:
    """Removes the session's folder from this node, after a last checkpoint if it is at home. Hold the folder's lock."""

    def leave_home(transaction: Transaction, tenant: str, manifest: str) -> None:
        if sessions.get(transaction, session_id, tenant, lock=True).home == node.id:
            sessions.update(transaction, session_id, home=None, manifest=manifest)

    if session := await node.database.read(lambda t: t.execute(_AT_HOME, {"id": session_id, "home": node.id}).first()):
        manifest = await node.workspaces.checkpoint(session.tenant, session_id)
        await node.database.write(partial(leave_home, tenant=session.tenant, manifest=manifest))
    await node.workspaces.remove(session_id)


async def forget(node: Node, session_id: str) -> None:
    """Ends a deleted session's streams on this node, and removes its folder."""
    node.feeds.close(session_id)
    async with node.folder_lock(session_id):
        await node.workspaces.remove(session_id)


async def salvage(node: Node, run_id: str) -> None:
    """Checkpoints a run that this node's crash left queued, since a cancel ends it without a look at the disk."""

    def stranded(transaction: Transaction) -> Row | None:
        run = runs.locked(transaction, run_id)
        at_home = sessions.get(transaction, run.session_id, run.tenant).home == node.id
        return run if at_home and run.status == "queued" and run.start_manifest else None

    def record(manifest: str, transaction: Transaction) -> None:
        if run := stranded(transaction):
            log.append(transaction, run.session_id, run.id, [Checkpointed(manifest)])
            sessions.update(transaction, run.session_id, manifest=manifest)
            runs.update(transaction, run.id, end_manifest=manifest)

    # In a cluster each change was checkpointed with its result.
    if not node.workspaces.shared and (run := await node.database.write(stranded)):
        with suppress(WorkspaceError):  # Its next attempt reports that.
            await node.database.write(partial(record, await checkpoint(node, run.tenant, run.session_id)))


async def _restore(node: Node, session: Row, manifest: str) -> None:
    folder = node.workspaces.folder(session.id)
    new = not folder.exists()
    node.workers.prepare(folder)
    try:
        await node.workspaces.restore(session.tenant, session.id, manifest)
    except WorkspaceError:
        if new:  # An empty folder must not pass for the session's files.
            await node.workspaces.remove(session.id)
        raise
    # A session without a checkpoint has had no run, and so has no tool output.
    if session.manifest and (outputs := await node.database.read(lambda t: session_files.outputs(t, session.id))):
        try:
            await node.workspaces.restore(session.tenant, session.id, outputs, "outputs")
        except WorkspaceError as error:
            if error.code == "blobs_unavailable":
                raise
            # No rewind would get a session past this, and it can do without them.
            _logger.warning("kept tool output is lost", session_id=session.id, reason=str(error))
    folder.touch()


async def checkpoint(node: Node, tenant: str, session_id: str) -> str:
    manifest = await node.workspaces.checkpoint(tenant, session_id)
    node.workspaces.folder(session_id).touch()
    return manifest


async def readable(node: Node, tenant: str, session_id: str) -> Path:
    """The session's folder: as it is now where the session is at home, and elsewhere as of its last checkpoint."""
    read = partial(sessions.get, session_id=session_id, tenant=tenant)
    folder = node.workspaces.folder((await node.database.read(read)).id)
    while (session := await node.database.read(read)).home != node.id or not folder.exists():
        lock = node.folder_lock(session_id)
        if lock.locked():
            # Whoever holds it is bringing the session home, and may then keep the lock for a whole run.
            await asyncio.sleep(0.02)
            continue
        async with lock:
            if (session := await node.database.read(read)).home == node.id:
                await bring_home(node, session)
            else:
                await _restore(node, session, session.manifest or EMPTY)
        break
    return folder


@asynccontextmanager
async def editing(node: Node, tenant: str, session_id: str) -> AsyncIterator[Path]:
    """Lends an idle session's folder, then checkpoints it. A run that is accepted meanwhile waits for the change."""

    def idle(transaction: Transaction) -> Row:
        session = sessions.get(transaction, session_id, tenant)
        require_idle(transaction, session_id)
        return session

    def record(transaction: Transaction, manifest: str) -> None:
        if sessions.get(transaction, session_id, tenant, lock=True).home != node.id:
            raise _moved()
        log.append(transaction, session_id, NO_RUN, [Checkpointed(manifest)])
        sessions.update(transaction, session_id, manifest=manifest)
        session_files.note_edit(transaction, session_id)

    await node.database.read(idle)
    async with node.folder_lock(session_id):
        yield await bring_home(node, await node.database.read(idle))
        manifest = await checkpoint(node, tenant, session_id)
        await node.database.write(partial(record, manifest=manifest))
