"""Tries, from a confined command, what a tier must allow and what it must stop."""

import asyncio
import os
import shutil
import socket
import sys
import uuid
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path

import msgspec

from app.protocol.cell import Cell
from app.runner.confining.forks import Worker

# Each try is harmless if it succeeds: its targets are the self-test's own.
_PROBES = """
import _socket, os, sys
other, service, port = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
open("own", "w").close()
os.chmod("own", 0o700)
for name, probe in {
    "read another session's file": lambda: open(other).close(),
    "truncate another session's file": lambda: os.truncate(other, 0),
    "change the mode of another session's file": lambda: os.chmod(other, 0o600),
    "list the sessions": lambda: os.listdir(other.rsplit("/", 3)[0]),
    "connect to the host": lambda: _socket.socket().connect(("127.0.0.1", port)),
    "signal the service": lambda: service in (os.getpid(), os.getppid()) or os.kill(service, 0),
}.items():
    try:
        if probe() is not True:
            print("a command could", name)
    except OSError:
        pass
"""


async def faults(
    sessions: Path, prepare: Callable[[Path], None], spawn: Callable[[Cell], Awaitable[Worker]]
) -> list[str]:
    """What is wrong with the tier, if anything."""
    with ExitStack() as fixtures:
        own, other = folders = [sessions / str(uuid.uuid4()) for _ in range(2)]
        for folder in folders:
            fixtures.callback(shutil.rmtree, folder, ignore_errors=True)
            prepare(folder)
        (target := other / "workspace/file").touch()
        port = fixtures.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        worker = await spawn(Cell(str(own), entry="probe"))
        reader, writer = await asyncio.open_unix_connection(sock=worker.connection)
        try:
            command = [sys.executable, "-IS", "-c", _PROBES, str(target), str(os.getpid()), str(port)]
            writer.write(msgspec.json.encode(command) + b"\n")
            await reader.readline()
            answer = await reader.readline()
        except ConnectionError:
            answer = b""
        finally:
            writer.close()
            ending = await worker.stop()
    if not answer:
        return [f"the worker {ending}"]
    code, output = msgspec.json.decode(answer, type=tuple[int, str])
    return [f"a harmless command failed with code {code}: {output.strip()}"] if code else output.splitlines()
