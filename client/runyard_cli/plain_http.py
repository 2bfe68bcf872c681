"""An httpx transport for plain HTTP without a proxy. Loading httpx's own takes a quarter of this command's start."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.request import getproxies

import h11
import httpx
from runyard_client.transport import DEFAULT_URL

_CHUNK_BYTES = 256 * 1024


def if_suitable() -> "PlainHttp | None":
    url = (os.environ.get("RUNYARD_URL") or DEFAULT_URL).strip().lower()
    return PlainHttp() if url.startswith("http://") and not getproxies().keys() & {"http", "all"} else None


class PlainHttp(httpx.AsyncBaseTransport):
    """One connection for each request."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        limits, url = request.extensions["timeout"], request.url
        async with _within(limits["connect"], httpx.ConnectError):
            reader, writer = await asyncio.open_connection(url.raw_host.decode(), url.port or 80)
        exchange = _Exchange(reader, writer, limits["read"])
        try:
            # A service that refuses an upload may hang up during it, and its reply says why.
            with suppress(httpx.WriteError):
                await exchange.send(request)
            while not isinstance(head := await exchange.receive(), h11.Response):
                pass
        except BaseException:
            await exchange.aclose()
            raise
        return httpx.Response(head.status_code, headers=list(head.headers), stream=exchange)


class _Exchange(httpx.AsyncByteStream):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, silence_s: float) -> None:
        self._reader, self._writer, self._silence_s = reader, writer, silence_s
        self._protocol = h11.Connection(h11.CLIENT)

    async def send(self, request: httpx.Request) -> None:
        assert isinstance(request.stream, httpx.AsyncByteStream)
        await self._write(h11.Request(method=request.method, target=request.url.raw_path, headers=request.headers.raw))
        async for chunk in request.stream:
            await self._write(h11.Data(chunk))
        await self._write(h11.EndOfMessage())

    async def receive(self) -> object:
        async with _within(self._silence_s, httpx.ReadError):
            while (event := self._protocol.next_event()) is h11.NEED_DATA:
                self._protocol.receive_data(await self._reader.read(_CHUNK_BYTES))
        return event

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self.receive(), h11.Data):
            yield bytes(event.data)

    async def aclose(self) -> None:
        self._writer.transport.abort()

    async def _write(self, event: h11.Event) -> None:
        async with _within(self._silence_s, httpx.WriteError):
            if data := self._protocol.send(event):
                self._writer.write(data)
                await self._writer.drain()


@asynccontextmanager
async def _within(seconds: float, kind: type[httpx.TransportError]) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except (OSError, h11.RemoteProtocolError) as error:
        raise kind(str(error) or "timed out") from error
