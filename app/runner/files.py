"""Keeps a session's folder on this node in step with its log."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from app.protocol.log import Checkpointed
from app.protocol.problems import conflict
from app.runner.node import Node
from app.store import log, runs, sessions, tables
from app.store.branches import NO_RUN
from app.store.database import Row, Transaction
from app.store.workspaces import EMPTY, WorkspaceError

_AT_HOME = sa.select(tables.sessions.c.tenant).filter_by(id=sa.bindparam("id"), home=sa.bindparam("home"))


def require_idle(transaction: Transaction, session_id: str) -> None:
    if active := runs.unfinished(transaction, session_id):
        raise conflict("session_busy", f"The session is busy with the run {active[0].id}. Wait for it, or cancel it.")


async def bring_home(node: Node, session: Row) -> Path:
    """Makes this node's disk the truth about the session's files. Hold the folder's lock."""
    folder = node.workspaces.folder(session.id)
    if session.home == node.id and (session.manifest is None or folder.exists()):
        node.workers.prepare(folder)
        return folder

    def leave_home(transaction: Transaction) -> str:
        """No node's disk counts until this one's is whole, so a crash half way loses nothing."""
        sessions.update(transaction, session.id, home=None)
        return sessions.get(transaction, session.id, session.tenant).manifest or EMPTY

    def come_home(manifest: str, transaction: Transaction) -> bool:
        """A rewind may have come in the meantime."""
        if same := (sessions.get(transaction, session.id, session.tenant, lock=True).manifest or EMPTY) == manifest:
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
            raise conflict("session_busy", "Another node took the session over, so nothing was changed. Try again.")
        log.append(transaction, session_id, NO_RUN, [Checkpointed(manifest)])
        sessions.update(transaction, session_id, manifest=manifest)

    await node.database.read(idle)
    async with node.folder_lock(session_id):
        yield await bring_home(node, await node.database.read(idle))
        manifest = await checkpoint(node, tenant, session_id)
        await node.database.write(partial(record, manifest=manifest))
