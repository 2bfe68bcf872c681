"""A wire for plain HTTP without a proxy. Importing httpx would add half again to this command's start."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import h11
from runyard_client.transport import service_url
from runyard_client.wire import CONNECT_S, SILENCE_S, Body, BrokenError, NeverSentError, Response

_CHUNK_BYTES = 256 * 1024


def if_suitable() -> "PlainWire | None":
    url = service_url(None)
    proxied = any(value and name.lower() in ("http_proxy", "all_proxy") for name, value in os.environ.items())
    return PlainWire() if url.lower().startswith("http://") and url.isascii() and not proxied else None


class PlainWire:
    async def send(self, method: str, url: str, headers: dict[str, str], body: Body) -> Response:
        parts = urlsplit(url)
        async with _within(CONNECT_S, NeverSentError):
            exchange = _Exchange(*await asyncio.open_connection(parts.hostname, parts.port or 80))
        headers = (
            headers | {"host": parts.netloc} | ({"content-length": str(len(body))} if isinstance(body, bytes) else {})
        )
        target = f"{parts.path}?{parts.query}" if parts.query else parts.path
        try:
            # A service that refuses an upload may hang up during it, and its reply says why.
            with suppress(BrokenError):
                await exchange.send(h11.Request(method=method, target=target, headers=[*headers.items()]), body)
            while not isinstance(head := await exchange.receive(), h11.Response):
                pass
        except BaseException:
            await exchange.aclose()
            raise
        given = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        return Response(head.status_code, given, exchange.chunks(), exchange.aclose)

    async def aclose(self) -> None:
        """Each request has a connection of its own, so none is kept."""


class _Exchange:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self._protocol = reader, writer, h11.Connection(h11.CLIENT)

    async def send(self, request: h11.Request, body: Body) -> None:
        await self._write(request)
        if isinstance(body, bytes):
            await self._write(h11.Data(body))
        else:
            async for chunk in body:
                await self._write(h11.Data(chunk))

    async def receive(self) -> object:
        async with _within(SILENCE_S, BrokenError):
            while (event := self._protocol.next_event()) is h11.NEED_DATA:
                self._protocol.receive_data(await self._reader.read(_CHUNK_BYTES))
        return event

    async def chunks(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self.receive(), h11.Data):
            yield bytes(event.data)

    async def aclose(self) -> None:
        self._writer.transport.abort()

    async def _write(self, event: h11.Event) -> None:
        async with _within(SILENCE_S, BrokenError):
            if data := self._protocol.send(event):
                self._writer.write(data)
                await self._writer.drain()


@asynccontextmanager
async def _within(seconds: float, kind: type[BrokenError]) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except (OSError, h11.RemoteProtocolError) as error:
        raise kind(str(error) or "timed out") from error
