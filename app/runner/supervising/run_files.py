"""A run's workspace during one attempt, with a checkpoint before its first change and after its last."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from app.protocol.log import Checkpointed, Decided, Returned, Step, WorkerEntry
from app.protocol.runs import GitSource
from app.runner import files
from app.runner.confining import chores
from app.runner.node import Node
from app.runner.supervising.journal import Journal
from app.store import audit, runs, session_files, sessions
from app.store.database import Row, Transaction
from app.store.workspaces import WorkspaceError

T = TypeVar("T")

INLINE_WRITE_BYTES = 64 * 1024
INLINE_WRITE_FILES = 8
OUTAGE_RETRY_S = 1


class RunFiles:
    def __init__(self, node: Node, run: Row, journal: Journal) -> None:
        self._node, self._run, self._journal = node, run, journal
        self._first: asyncio.Task[str] | None = None
        self._ready = False
        self._touched = run.start_manifest is not None
        self._changing: set[str] = set()
        self._outputs_stamp: int | None = None

    async def prepare(self, session: Row, git: GitSource | None, uploads: list[dict[str, bytes]]) -> Path:
        node, run = self._node, self._run
        folder = await self._patiently(partial(files.bring_home, node, session))
        if run.start_manifest is None:
            if git:
                await self._clone(folder, git)
            for upload in uploads:
                write = partial(node.workspaces.write_files, run.session_id, upload)
                if len(upload) < INLINE_WRITE_FILES and sum(map(len, upload.values())) < INLINE_WRITE_BYTES:
                    write()
                else:
                    await asyncio.to_thread(write)
        self._ready, self._outputs_stamp = True, node.workspaces.outputs_stamp(run.session_id)
        return folder

    def begin_checkpoint(self) -> None:
        """It is taken beside the first model request, off the way of the run's start."""
        if self._first is None and self._run.start_manifest is None:
            self._first = asyncio.create_task(self._checkpoint_start())

    async def before_change(self) -> None:
        await self._first_checkpoint()
        self._touched = True

    async def back(self, entries: Sequence[WorkerEntry]) -> None:
        """In a cluster the log must never claim an edit that another node cannot restore. So where `entries` hold a
        changing call's outcome, this checkpoints. Add the entries straight after, so that the two share a commit.
        The same goes for new tool output, whose path a result may name."""
        if not self._node.workspaces.shared:
            return
        if any(isinstance(entry, Returned) for entry in entries):
            await self._keep_outputs(final=False)
        self._changing |= {entry.call_id for entry in entries if isinstance(entry, Decided) and entry.changes}
        returned = self._changing & {entry.call_id for entry in entries if isinstance(entry, Returned)}
        self._changing -= returned
        if returned or (self._changing and self._touched and any(isinstance(entry, Step) for entry in entries)):
            await self.before_change()
            self._record(await self._checkpoint())

    async def final_checkpoint(self) -> str | None:
        """Call it once the worker is gone. None where the folder was never made ready."""
        if not self._ready:
            return None
        first = await self._first_checkpoint()
        await self._keep_outputs(final=True)
        return await self._checkpoint() if self._touched else first

    async def audit_egress(self, host: str, port: int, allowed: bool, reason: str) -> None:
        await self._journal.result_of(lambda t: audit.record_egress(t, self._run, host, port, allowed, reason))

    async def _first_checkpoint(self) -> str | None:
        """None where an earlier attempt took it."""
        self.begin_checkpoint()
        return await asyncio.shield(self._first) if self._first else None

    async def _checkpoint(self) -> str:
        return await self._patiently(partial(files.checkpoint, self._node, self._run.tenant, self._run.session_id))

    async def _keep_outputs(self, *, final: bool) -> None:
        """A file that only grew, as a background command's does, waits for the end of the attempt."""
        run, workspaces = self._run, self._node.workspaces
        stamp = workspaces.outputs_stamp(run.session_id)
        if stamp != self._outputs_stamp or (final and stamp):
            await self._first_checkpoint()
            manifest = await self._patiently(partial(workspaces.checkpoint, run.tenant, run.session_id, "outputs"))
            self._journal.do(partial(session_files.keep_outputs, session_id=run.session_id, manifest=manifest))
            self._outputs_stamp = stamp

    async def _checkpoint_start(self) -> str:
        run, manifest = self._run, await self._checkpoint()

        def began(transaction: Transaction) -> None:
            runs.update(transaction, run.id, start_manifest=manifest)
            sessions.drop_uploads(transaction, run.session_id, run.first_seq)

        self._record(manifest)
        self._journal.do(began)
        return manifest

    def _record(self, manifest: str) -> None:
        self._journal.add(Checkpointed(manifest))
        self._journal.do(lambda transaction: sessions.update(transaction, self._run.session_id, manifest=manifest))

    async def _patiently(self, work: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await work()
            except WorkspaceError as error:
                if not self._is_outage(error):
                    raise
            await asyncio.sleep(OUTAGE_RETRY_S)

    def _is_outage(self, error: WorkspaceError) -> bool:
        """A shared store comes back. A fault of the local one, such as a full disk, does not pass by waiting."""
        return error.code == "blobs_unavailable" and self._node.workspaces.shared

    async def _clone(self, folder: Path, git: GitSource) -> None:
        async def serve(connection: socket.socket) -> None:
            await self._node.outbound.proxy(connection, [urlsplit(git.url).hostname or ""], self.audit_egress)

        authorization = await self._node.credentials(self._run.tenant).git_authorization(git)
        await chores.clone(self._node.workers, folder, git.url, git.ref, authorization, serve)
