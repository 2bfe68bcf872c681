"""Keeps a session's folder on this node in step with its log."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from app.protocol.log import Checkpointed
from app.protocol.problems import conflict
from app.protocol.runs import GitSource
from app.runner import chores
from app.runner.journal import Journal
from app.runner.node import Node
from app.store import audit, log, runs, sessions
from app.store.branches import NO_RUN
from app.store.database import Row, Transaction
from app.store.workspaces import EMPTY

INLINE_WRITE_BYTES = 64 * 1024


def require_idle(transaction: Transaction, session_id: str) -> None:
    if active := runs.unfinished(transaction, session_id):
        raise conflict("session_busy", f"The session is busy with the run {active[0].id}. Wait for it, or cancel it.")


async def bring_home(node: Node, session: Row) -> Path:
    """Makes this node's disk the truth about the session's files. Hold the folder's lock."""
    folder = node.workspaces.folder(session.id)
    here = session.home == node.id and (session.manifest is None or folder.exists())
    node.workers.prepare(folder)
    if here:
        return folder

    def leave_home(transaction: Transaction) -> str:
        """No node's disk counts until this one's is whole, so a crash half way loses nothing."""
        sessions.update(transaction, session.id, home=None)
        return sessions.get(transaction, session.id, session.tenant).manifest or EMPTY

    await node.workspaces.restore(session.tenant, session.id, await node.database.write(leave_home))
    await node.database.write(lambda transaction: sessions.update(transaction, session.id, home=node.id))
    return folder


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
            node.workers.prepare(folder)
            if (session := await node.database.read(read)).home != node.id or session.manifest:
                await node.workspaces.restore(tenant, session_id, session.manifest or EMPTY)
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
        manifest = await node.workspaces.checkpoint(tenant, session_id)
        await node.database.write(partial(record, manifest=manifest))


class RunFiles:
    """A run's workspace during one attempt, with a checkpoint before its first change and after its last."""

    def __init__(self, node: Node, run: Row, journal: Journal) -> None:
        self._node, self._run, self._journal = node, run, journal
        self._first: asyncio.Task[str] | None = None
        self._ready = False
        self._touched = run.start_manifest is not None

    async def prepare(self, session: Row, git: GitSource | None, uploads: list[dict[str, bytes]]) -> Path:
        node, run = self._node, self._run
        folder = await bring_home(node, session)
        if run.start_manifest is None:
            if git:
                await self._clone(folder, git)
            for files in uploads:
                write = partial(node.workspaces.write_files, run.session_id, files)
                if len(files) < 8 and sum(map(len, files.values())) < INLINE_WRITE_BYTES:
                    write()
                else:
                    await asyncio.to_thread(write)
        self._ready = True
        return folder

    def begin_checkpoint(self) -> None:
        """It is taken beside the first model request, off the way of the run's start."""
        if self._first is None and self._run.start_manifest is None:
            self._first = asyncio.create_task(self._checkpoint_start())

    async def before_change(self) -> None:
        self.begin_checkpoint()
        if self._first:
            await asyncio.shield(self._first)
        self._touched = True

    async def final_checkpoint(self) -> str | None:
        """Call it once the worker is gone. None where the folder was never made ready."""
        if not self._ready:
            return None
        self.begin_checkpoint()
        first = await self._first if self._first else None
        return await self._checkpoint() if self._touched else first

    async def _checkpoint(self) -> str:
        return await self._node.workspaces.checkpoint(self._run.tenant, self._run.session_id)

    async def _checkpoint_start(self) -> str:
        run, manifest = self._run, await self._checkpoint()

        def record(transaction: Transaction) -> None:
            runs.update(transaction, run.id, start_manifest=manifest)
            sessions.update(transaction, run.session_id, manifest=manifest)
            sessions.drop_uploads(transaction, run.session_id, run.first_seq)

        self._journal.add(Checkpointed(manifest))
        self._journal.do(record)
        return manifest

    async def _clone(self, folder: Path, git: GitSource) -> None:
        async def serve(connection: socket.socket) -> None:
            await self._node.outbound.proxy(connection, [urlsplit(git.url).hostname or ""], self.audit_egress)

        authorization = await self._node.credentials(self._run.tenant).git_authorization(git)
        await chores.clone(self._node.workers, folder, git.url, git.ref, authorization, serve)

    async def audit_egress(self, host: str, port: int, allowed: bool, reason: str) -> None:
        self._journal.do(lambda transaction: audit.record_egress(transaction, self._run, host, port, allowed, reason))
        await self._journal.commit()
