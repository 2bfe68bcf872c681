"""Length-prefixed JSON frames over a socket."""

import asyncio
import socket
from typing import Generic, Self, TypeVar

import msgspec

from app.protocol.base import clean
from app.protocol.bounded import holds_beyond

MAX_FRAME_BYTES = 64 * 2**20
MAX_FRAME_VALUES = 2_000_000

Incoming = TypeVar("Incoming")


class BadFrameError(Exception):
    pass


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(clean(msgspec.to_builtins(value)))


class Channel(Generic[Incoming]):
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, decoder: "msgspec.json.Decoder[Incoming]"
    ) -> None:
        self._reader, self._writer, self._decoder = reader, writer, decoder

    @classmethod
    async def open(cls, connection: socket.socket, decoder: "msgspec.json.Decoder[Incoming]") -> Self:
        return cls(*await asyncio.open_unix_connection(sock=connection, limit=2**20), decoder)

    def send(self, *frames: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(b"".join(len(data).to_bytes(4) + data for data in map(encode, frames)))

    async def drain(self) -> None:
        await self._writer.drain()

    async def receive(self) -> Incoming | None:
        """The next frame, or None once the other side is gone."""
        try:
            size = int.from_bytes(await self._reader.readexactly(4))
            if size > MAX_FRAME_BYTES:
                raise BadFrameError(f"a frame of {size} bytes is over the limit of {MAX_FRAME_BYTES}")
            if holds_beyond(data := await self._reader.readexactly(size), MAX_FRAME_VALUES):
                raise BadFrameError(f"a frame holds more than {MAX_FRAME_VALUES} values")
            return self._decoder.decode(data)
        except (asyncio.IncompleteReadError, ConnectionError):
            return None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise BadFrameError(str(error)) from error

    def close(self) -> None:
        self._writer.transport.abort()
