"""Sessions' files: on this node's disk, and as checkpoints in the blob store."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, Literal, TypeVar, get_args
from weakref import WeakValueDictionary

from app.protocol.beneath import remove_tree
from app.protocol.chores import CHUNK_BYTES, MAX_UPLOAD_BYTES, WorkspaceError
from app.store.workspaces import files as local
from app.store.workspaces.blobs import open_blobs
from app.store.workspaces.cache import CacheFile
from app.store.workspaces.checkpoint import checkpoint
from app.store.workspaces.files import FileInfo
from app.store.workspaces.manifest import EMPTY, Shelf
from app.store.workspaces.patch import patch
from app.store.workspaces.restore import restore
from app.store.workspaces.sweep import collect

__all__ = ["EMPTY", "FileInfo", "WorkspaceError", "Workspaces"]

SWEEP_POLL_S = 0.1

Place = Literal["workspace", "outputs"]
Result = TypeVar("Result")


class Workspaces:
    def __init__(self, data_dir: Path, blob_url: str | None) -> None:
        self.shared = blob_url is not None
        self._sessions, self._caches = data_dir / "sessions", data_dir / "stat-caches"
        self._caches.mkdir(0o700, parents=True, exist_ok=True)
        self._blobs = open_blobs(blob_url, data_dir / "blobs")
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def folder(self, session_id: str) -> Path:
        if session_id in ("", ".", "..") or "/" in session_id or "\0" in session_id:
            raise WorkspaceError("not_found", f"there is no session {session_id!r}")
        return self._sessions / session_id

    def write_files(self, session_id: str, files: dict[str, bytes]) -> None:
        """Writes all of the files, or none if one of the paths cannot be written."""
        if not files:
            return
        workspace = self._workspace(session_id)
        staging = local.Staging(workspace)
        try:
            for path, content in files.items():
                with staging.create(path) as file:
                    file.write(content)
            local.merge(staging.folder, workspace, content_only=True)
        finally:
            staging.discard()

    async def put(self, session_id: str, path: str, chunks: AsyncIterator[bytes]) -> None:
        """Writes one file, which appears whole or not at all."""
        workspace = self._workspace(session_id)
        staging = local.Staging(workspace)
        try:
            with staging.create(path) as file:
                size = 0
                async for chunk in chunks:
                    if (size := size + len(chunk)) > MAX_UPLOAD_BYTES:
                        raise WorkspaceError("too_large", f"the file is over the limit of {MAX_UPLOAD_BYTES} bytes")
                    await asyncio.to_thread(file.write, chunk)
            await self._alone(session_id, lambda: local.merge(staging.folder, workspace, content_only=True))
        finally:
            await asyncio.to_thread(staging.discard)

    def open(self, session_id: str, path: str, place: Place = "workspace") -> BinaryIO:
        return local.open_file(self.folder(session_id) / place, path)

    def delete(self, session_id: str, path: str) -> None:
        """Deletes a file, a symlink, or a folder with all that is in it."""
        local.delete(self._workspace(session_id), path)

    def list(self, session_id: str, *, after: str | None, limit: int, place: Place = "workspace") -> list[FileInfo]:
        return local.listing(self.folder(session_id) / place, after, limit)

    async def checkpoint(self, tenant: str, session_id: str, place: Place = "workspace") -> str:
        """The id of a manifest of the place, whose blobs are durable. The same content gives the same id."""
        root, cache, shelf = self.folder(session_id) / place, self._cache(session_id, place), Shelf(self._blobs, tenant)
        while (manifest := await self._alone(session_id, lambda: checkpoint(root, cache, shelf))) is None:
            await asyncio.sleep(SWEEP_POLL_S)
        return manifest

    async def restore(self, tenant: str, session_id: str, manifest: str, place: Place = "workspace") -> None:
        """Makes the place equal the manifest. If a blob cannot be had, nothing is changed."""
        root, cache, shelf = self.folder(session_id) / place, self._cache(session_id, place), Shelf(self._blobs, tenant)
        await self._alone(session_id, lambda: restore(root, cache, shelf, manifest))

    def outputs_stamp(self, session_id: str) -> int | None:
        """Changes when a file of kept tool output comes or goes. None where there is none. It takes microseconds."""
        outputs = self.folder(session_id) / "outputs"
        return None if local.is_empty(outputs) else outputs.stat().st_ctime_ns

    async def diff(self, tenant: str, old: str, new: str) -> AsyncIterator[bytes]:
        """A patch that `git apply` takes, without anything named `.git`."""
        pieces = patch(Shelf(self._blobs, tenant), old, new)
        while chunk := await asyncio.to_thread(_gather, pieces):
            yield chunk

    async def remove(self, session_id: str) -> None:
        """Deletes the session's folder from this node. Its checkpoints stay until they are collected."""

        def remove() -> None:
            for place in get_args(Place):
                self._cache(session_id, place).forget()
            remove_tree(self.folder(session_id))

        await self._alone(session_id, remove)

    async def collect(self, tenant: str, live: set[str], older_than: datetime) -> int:
        """Deletes what is needed neither by a live manifest nor by a checkpoint taken since `older_than`.

        That time must lie well before `live` was read, to spare checkpoints that were taken but not yet recorded.
        """
        shelf, unwanted = Shelf(self._blobs, tenant), threading.Event()
        try:
            return await asyncio.to_thread(collect, shelf, live, older_than.timestamp(), unwanted)
        finally:
            unwanted.set()  # The process's exit waits for the thread.

    def _workspace(self, session_id: str) -> Path:
        return self.folder(session_id) / "workspace"

    def _cache(self, session_id: str, place: Place) -> CacheFile:
        return CacheFile(self._caches / f"{self.folder(session_id).name}.{place}")

    async def _alone(self, session_id: str, work: Callable[[], Result]) -> Result:
        """The lock is the thread's, because the work goes on when its caller is cancelled."""
        lock = self._locks.setdefault(session_id, threading.Lock())

        def locked() -> Result:
            with lock:
                return work()

        return await asyncio.to_thread(locked)


def _gather(pieces: Iterator[bytes]) -> bytes:
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= CHUNK_BYTES:
            break
    return bytes(chunk)
