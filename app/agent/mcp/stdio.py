"""An MCP server as a child process.

The `mcp` package has a transport for this. This one starts the server while that package is still being imported,
bounds a message, notices an exit although a grandchild holds the pipe, and keeps stderr to say why a server died.
"""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

from app.mcp_connection import MAX_MESSAGE_BYTES, TOO_LARGE, Lost, McpError, load_mcp, mended

STDERR_BYTES = 1000
DRAIN_S = 0.05
"""How long output may still arrive after the exit, or the exit after the end of the output."""
GRACE_S = 0.5
"""How long a server has to save its state, after its input ends and again after SIGTERM."""


class _Process(asyncio.SubprocessProtocol):
    def __init__(self, lost: Lost) -> None:
        self.lines: asyncio.Queue[bytes | None] = asyncio.Queue()
        self.exited = asyncio.Event()
        self._lost = lost
        self._pending = bytearray()
        self._stderr = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-STDERR_BYTES:]
            return
        self._pending += data
        if len(self._pending) > MAX_MESSAGE_BYTES:
            self._pending.clear()
            self._end(TOO_LARGE)
        elif b"\n" in data:
            *lines, self._pending = self._pending.split(b"\n")
            for line in lines:
                self.lines.put_nowait(bytes(line))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            asyncio.get_running_loop().call_later(DRAIN_S, self._gone)

    def signal_group(self, number: int) -> None:
        """The command is often only a launcher."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._transport.get_pid(), number)

    def process_exited(self) -> None:
        self.signal_group(signal.SIGKILL)  # Where the start is cancelled, asyncio kills only the launcher.
        self.exited.set()
        asyncio.get_running_loop().call_later(DRAIN_S, self._gone)

    def _gone(self) -> None:
        code, stderr = self._transport.get_returncode(), self._stderr.decode(errors="replace").strip()
        what = "it closed its output" if code is None else f"it exited with code {code}"
        self._end(f"{what}, and its stderr ends: {stderr}" if stderr else what)

    def _end(self, reason: str) -> None:
        self._lost(McpError(reason))
        self.lines.put_nowait(None)


@asynccontextmanager
async def open_stdio(argv: Sequence[str], cwd: str, env: dict[str, str], lost: Lost) -> AsyncIterator[Any]:
    try:
        transport, process = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Process(lost), *argv, cwd=cwd, env=env, start_new_session=True
        )
    except (OSError, ValueError) as error:
        raise McpError(f"its command could not be started: {error}") from None
    stdin = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
    try:
        await load_mcp()
        async with _streams(process, stdin) as streams:
            yield streams
        for ask_to_stop in (stdin.close, lambda: process.signal_group(signal.SIGTERM)):
            ask_to_stop()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.exited.wait(), GRACE_S)
    finally:
        process.signal_group(signal.SIGKILL)
        try:
            await process.exited.wait()
        finally:
            transport.close()


@asynccontextmanager
async def _streams(process: _Process, stdin: asyncio.WriteTransport) -> AsyncIterator[Any]:
    import anyio
    from mcp.shared.message import SessionMessage
    from mcp.types import jsonrpc_message_adapter

    received, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, unsent = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with received, suppress(anyio.BrokenResourceError):
            while (line := await process.lines.get()) is not None:
                with suppress(ValueError):  # Many servers print a banner or a log line to stdout.
                    message = jsonrpc_message_adapter.validate_json(mended(line), by_name=False)
                    await received.send(SessionMessage(message))

    async def write() -> None:
        async for item in unsent:
            if not stdin.is_closing():
                stdin.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    with incoming, outgoing, unsent:
        async with anyio.create_task_group() as pumps:
            pumps.start_soon(read)
            pumps.start_soon(write)
            yield incoming, outgoing
            pumps.cancel_scope.cancel()
