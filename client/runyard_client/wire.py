"""One HTTP exchange, whichever library carries it. `runyard-cli` brings its own, since httpx is slow to import."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import NamedTuple, Protocol

CONNECT_S = 10
SILENCE_S = 120
"""Streams carry heartbeats, so a connection that is silent for this long is dead."""

Body = bytes | AsyncIterator[bytes]


class BrokenError(Exception):
    """The connection failed, perhaps after the request had its effect."""


class NeverSentError(BrokenError):
    """No connection was made."""


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """By names in lower case."""
    chunks: AsyncIterator[bytes]
    aclose: Callable[[], Awaitable[None]]

    async def read(self) -> bytes:
        try:
            return b"".join([chunk async for chunk in self.chunks])
        finally:
            await self.aclose()


class Wire(Protocol):
    async def send(self, method: str, url: str, headers: dict[str, str], body: Body) -> Response: ...

    async def aclose(self) -> None: ...
