"""Archives and git, handled by a confined worker. What it builds enters the workspace only once it is whole."""

import asyncio
import hashlib
import os
import re
import socket
import stat
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from app.protocol.beneath import change_mode, remove_tree
from app.protocol.cell import Cell
from app.protocol.channel import BadFrameError, Channel
from app.protocol.chores import (
    CHUNK_BYTES,
    INCOMING,
    MAX_UPLOAD_BYTES,
    ArchiveFormat,
    Chore,
    Clone,
    Data,
    Done,
    ErrorCode,
    Failed,
    FromWorker,
    Pack,
    Unpack,
    WorkspaceError,
)
from app.runner.confining.workers import Worker, Workers
from app.store.workspaces.files import is_empty, merge

Serve = Callable[[socket.socket], Awaitable[None]]

_decoder = msgspec.json.Decoder(FromWorker)


async def unpack(workers: Workers, folder: Path, chunks: AsyncIterator[bytes]) -> None:
    """Lays a tar or zip archive over the workspace: whole, or not at all."""
    async with _incoming(folder) as incoming:
        async with _start(workers, Cell(str(folder), entry="chores"), Unpack()) as (_, channel):
            await _upload(channel, chunks)
            await _receive(channel, "bad_archive")
        await asyncio.to_thread(merge, incoming, folder / "workspace")


async def pack(workers: Workers, folder: Path, format: ArchiveFormat) -> AsyncGenerator[bytes]:
    async with _start(workers, Cell(str(folder), entry="chores"), Pack(format)) as (_, channel):
        while isinstance(frame := await _receive(channel, "bad_archive"), Data):
            yield frame.chunk


async def clone(
    workers: Workers, folder: Path, url: str, ref: str | None, authorization: str | None, serve: Serve
) -> None:
    """Fills an empty workspace with a repository. If it already holds this very clone, there is nothing to do."""
    chore = Clone(url, ref, authorization)
    _check(chore)
    workspace, receipt = folder / "workspace", folder / "cloned"
    if not is_empty(workspace):
        if receipt.exists() and receipt.read_bytes() == _receipt(chore, workspace):
            return
        raise WorkspaceError("clone_failed", "the workspace is not empty, so nothing can be cloned into it")
    async with _incoming(folder) as incoming:
        async with _start(workers, Cell(str(folder), entry="chores", egress=True), chore) as (worker, channel):
            proxy = asyncio.create_task(_proxy(worker, serve))
            proxy.add_done_callback(lambda _: worker.kill())  # Git would wait long for a proxy that has failed.
            try:
                await _receive(channel, "clone_failed")
            finally:
                proxy.cancel()
                await asyncio.wait([proxy])
                if not proxy.cancelled():
                    proxy.result()
        try:
            receipt.write_bytes(_receipt(chore, incoming))
            change_mode(str(incoming), stat.S_IMODE(workspace.stat().st_mode), None)
            os.rename(incoming, workspace)  # One step, and only a folder can replace a folder, and only an empty one.
        except OSError as error:
            raise WorkspaceError("clone_failed", f"the clone cannot replace the workspace: {error.strerror}") from error


def _check(chore: Clone) -> None:
    try:
        url = urlsplit(chore.url)
    except ValueError:
        raise WorkspaceError("clone_failed", "the repository's URL is not valid") from None
    if not re.fullmatch(r"https?://[^\0- \x7f]+", chore.url) or not url.hostname:
        raise WorkspaceError("clone_failed", "the repository's URL must be an http:// or https:// URL without spaces")
    if "@" in url.netloc:
        raise WorkspaceError("clone_failed", "git would save a credential in the URL to disk; give it as a secret")
    if chore.ref is not None and not re.fullmatch(r"(?![-+])[^\0- \x7f:?*\[\\]+", chore.ref):
        raise WorkspaceError("clone_failed", f"{chore.ref!r} is not the name of a branch, tag or commit")
    if chore.authorization and not chore.authorization.isprintable():
        raise WorkspaceError("clone_failed", "the credential holds a line break or another control character")


def _receipt(chore: Clone, tree: Path) -> bytes:
    """Written before the clone moves in, so that a repeat after a crash knows it, by an inode that the move keeps."""
    return hashlib.sha256(msgspec.json.encode([chore.url, chore.ref, tree.lstat().st_ino])).digest()


@asynccontextmanager
async def _incoming(folder: Path) -> AsyncIterator[Path]:
    incoming = folder / "home" / INCOMING
    await asyncio.to_thread(remove_tree, incoming)
    try:
        yield incoming
    finally:
        await asyncio.to_thread(remove_tree, incoming)


@asynccontextmanager
async def _start(workers: Workers, cell: Cell, chore: Chore) -> AsyncIterator[tuple[Worker, Channel[FromWorker]]]:
    worker = await workers.spawn(cell)
    try:
        channel = await Channel.open(worker.connection, _decoder)
        try:
            channel.send(chore)
            yield worker, channel
        finally:
            channel.close()
    except WorkspaceError as error:
        await worker.stop()  # a kill by the kernel is known only once the tree is gone
        if worker.breach:
            raise WorkspaceError("too_large", worker.breach.message) from error
        raise
    finally:
        await worker.stop()


async def _upload(channel: Channel[FromWorker], chunks: AsyncIterator[bytes]) -> None:
    size = 0
    async for chunk in chunks:
        if (size := size + len(chunk)) > MAX_UPLOAD_BYTES:
            raise WorkspaceError("too_large", f"the archive is over the limit of {MAX_UPLOAD_BYTES} bytes")
        for start in range(0, len(chunk), CHUNK_BYTES):
            channel.send(Data(chunk[start : start + CHUNK_BYTES]))
            try:
                await channel.drain()
            except ConnectionError:
                return  # A worker that gave up has left its reason.
    channel.send(Done())


async def _receive(channel: Channel[FromWorker], code: ErrorCode) -> Data | Done:
    try:
        frame = await channel.receive()
    except BadFrameError:
        frame = None
    if frame is None:
        raise WorkspaceError(code, "the worker stopped before it was done")
    if isinstance(frame, Failed):
        raise WorkspaceError(frame.code, frame.message)
    return frame


async def _proxy(worker: Worker, serve: Serve) -> None:
    async def relay(connection: socket.socket) -> None:
        await serve(connection)

    async with asyncio.TaskGroup() as relays:
        while True:
            relays.create_task(relay(await worker.accept_egress()))
