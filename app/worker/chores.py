"""A worker that does one chore on untrusted data: unpack an archive, pack one, or clone a repository."""

import io
import os
import socket
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import msgspec

from app.protocol.cell import Places
from app.protocol.channel import encode
from app.protocol.chores import (
    CHUNK_BYTES,
    INCOMING,
    Clone,
    Data,
    Done,
    Failed,
    FromWorker,
    Pack,
    ToWorker,
    Unpack,
    WorkspaceError,
)
from app.protocol.paths import printable
from app.worker.clone import clone
from app.worker.pack import pack
from app.worker.unpack import unpack

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


def main(connection: socket.socket, places: Places) -> None:
    connection.setblocking(True)
    os.umask(0o022)
    frames = connection.makefile("rb")
    incoming = Path(places.home, INCOMING)
    chore = _receive(frames)
    try:
        match chore:
            case Unpack():
                # A zip is read from its end, and `tmp` may be memory.
                with tempfile.TemporaryFile(dir=places.home) as archive:
                    while isinstance(frame := _receive(frames), Data):
                        archive.write(frame.chunk)
                    unpack(archive, incoming)
            case Pack():
                with io.BufferedWriter(_Sender(connection), CHUNK_BYTES) as output:
                    pack(places.workspace, chore.format, output)
            case Clone():
                clone(chore, incoming, places)
    except (WorkspaceError, OSError) as error:
        failed = Failed("clone_failed" if isinstance(chore, Clone) else "bad_archive", printable(str(error)))
        if isinstance(error, WorkspaceError) and error.code == "too_large":
            failed.code = error.code
        _send(connection, failed)
    else:
        _send(connection, Done())


def _receive(frames: BinaryIO) -> ToWorker:
    header = frames.read(4)
    if not header:
        raise SystemExit
    frame: ToWorker = msgspec.json.decode(frames.read(int.from_bytes(header)), type=ToWorker)
    return frame


def _send(connection: socket.socket, frame: FromWorker) -> None:
    data = encode(frame)
    connection.sendall(len(data).to_bytes(4) + data)


class _Sender(io.RawIOBase):
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        chunk = bytes(memoryview(data)[:CHUNK_BYTES])
        _send(self._connection, Data(chunk))
        return len(chunk)
