"""The worker's side of a stdio or remote server."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from app.agent.host import Host
from app.mcp_connection import McpError
from app.protocol.base import Json, clean
from app.protocol.frames import CallMcp, FailureError

MAX_LISTED = 10_000
MAX_PAGES = 1000


@dataclass(frozen=True)
class Peer:
    name: str
    remote: bool
    call: Callable[[str, Json], Awaitable[Json]]
    """Takes a method and its parameters. Raises McpError."""

    async def listing(self, kind: str) -> list[Any]:
        """Every page of the server's `tools` or `resources`."""
        found: list[Any] = []
        params: Json = {}
        for _ in range(MAX_PAGES):
            page = await self.call(f"{kind}/list", params)
            if not isinstance(page.get(kind), list):
                raise McpError(f"its answer to {kind}/list holds no list")
            found += page[kind]
            if len(found) > MAX_LISTED:
                break
            if not (cursor := page.get("nextCursor")) or cursor == params.get("cursor"):
                return clean(found)
            params = {"cursor": cursor}
        raise McpError(f"it lists more than {MAX_LISTED} {kind} or {MAX_PAGES} pages")


def remote_peer(name: str, host: Host, declared: Json | None) -> Peer:
    async def call(method: str, params: Json) -> Json:
        try:
            result: Json = await host.call_out(CallMcp(server=name, method=method, params=params, declared=declared))
        except FailureError as error:
            raise McpError(error.failure.message) from None
        return result

    return Peer(name, True, call)
