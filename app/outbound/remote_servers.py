"""One run's connections to MCP servers over streamable HTTP and SSE."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Literal

import httpx2

from app.mcp_connection import MAX_MESSAGE_BYTES, TOO_LARGE, Connection, Lost, McpError, load_mcp, mended
from app.outbound.hosts import parse_url
from app.outbound.policy import OutboundError
from app.outbound.transport import cause_of, checked_headers
from app.protocol.base import Json

Transport = Literal["http", "sse"]

MAX_SERVERS = 200


class RemoteServers:
    def __init__(self, shared: Callable[[], httpx2.AsyncBaseTransport]) -> None:
        self._shared = shared
        self._connections: dict[tuple[object, ...], Connection] = {}

    async def call(
        self,
        name: str,
        url: str,
        transport: Transport,
        headers: dict[str, str],
        method: str,
        params: Json,
        timeout_s: float | None,
    ) -> Json:
        # A worker chooses the names of declared servers, so a name alone must not lead to another's credentials.
        key = (name, url, transport, *headers.items())
        if key not in self._connections:
            if len(self._connections) >= MAX_SERVERS:
                raise OutboundError(f"a run may use at most {MAX_SERVERS} remote MCP servers")
            try:
                address = str(parse_url(url))
            except ValueError as error:
                raise OutboundError(str(error)) from None
            opener = partial(self._open, address, transport, checked_headers(headers))
            self._connections[key] = Connection(opener, probe=transport == "http")
        try:
            return await self._connections[key].call(method, params, timeout_s)
        except McpError as error:
            if isinstance(error.__cause__, httpx2.HTTPError):
                raise OutboundError(cause_of(error.__cause__)) from None
            refused = isinstance(error.__cause__, OutboundError) and error.__cause__.refused
            raise OutboundError(str(error), refused=refused) from None

    async def close(self) -> None:
        connections, self._connections = self._connections, {}
        await asyncio.gather(*(connection.close() for connection in connections.values()))

    @asynccontextmanager
    async def _open(self, url: str, transport: Transport, headers: dict[str, str], lost: Lost) -> AsyncIterator[Any]:
        await load_mcp()
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        # Each call has a deadline of its own, and an idle stream may stay silent for any time.
        http = httpx2.AsyncClient(
            transport=_Watched(self._shared(), transport, lost), headers=headers, timeout=None, trust_env=False
        )
        if transport == "sse":
            opened = sse_client(url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_MESSAGE_BYTES)
        else:
            opened = streamable_http_client(url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES)
        async with opened as streams:
            yield streams


class _Watched(httpx2.AsyncBaseTransport):
    """Adds what the `mcp` package leaves out: a bound on replies, the status of a refusal, and word of a lost link."""

    def __init__(self, shared: httpx2.AsyncBaseTransport, transport: Transport, lost: Lost) -> None:
        self._shared, self._sse, self._lost = shared, transport == "sse", lost

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            response = await self._shared.handle_async_request(request)
        except (OutboundError, httpx2.HTTPError) as error:
            if request.method == "POST":
                self._lost(error)
            raise
        status, kind = response.status_code, response.headers.get("content-type", "").lower()
        if self._sse and status >= 400:
            self._lost(McpError(f"it answered HTTP {status}"))
        elif status in (401, 403) or (status >= 400 and not kind.startswith("application/json")):
            await response.aclose()
            refusal = {"code": -32603, "message": f"HTTP {status}"}
            return httpx2.Response(status, json={"jsonrpc": "2.0", "id": None, "error": refusal})
        headers = [pair for pair in response.headers.raw if pair[0].lower() != b"content-encoding"]
        body = _Lines(response, kind.startswith("text/event-stream"), self._lost, self._sse and request.method == "GET")
        return httpx2.Response(status, headers=headers, stream=body)


class _Lines(httpx2.AsyncByteStream):
    """A reply's body, decompressed, bounded, and in whole lines so that they can be mended."""

    def __init__(self, response: httpx2.Response, events: bool, lost: Lost, lifeline: bool) -> None:
        self._response, self._events, self._lost, self._lifeline = response, events, lost, lifeline

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pending = bytearray()
        try:
            async for chunk in self._response.aiter_bytes():
                if self._events and (end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1):
                    yield mended(bytes(pending) + chunk[:end])
                    pending = bytearray(chunk[end:])
                else:
                    pending += chunk
                if len(pending) > MAX_MESSAGE_BYTES:
                    self._lost(McpError(TOO_LARGE))
                    raise McpError(TOO_LARGE)
            yield mended(bytes(pending))
        finally:
            if self._lifeline and self._events:
                self._lost(McpError("it closed its event stream"))

    async def aclose(self) -> None:
        await self._response.aclose()
