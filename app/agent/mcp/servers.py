"""Connects a run's servers and gathers their tools. Whatever is wrong with one becomes a warning."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

from app.agent.host import Host
from app.agent.mcp.adapt import offered_names
from app.agent.mcp.peers import Peer, remote_peer
from app.agent.mcp.resources import ListResources, ReadResource
from app.agent.mcp.stdio import open_stdio
from app.agent.mcp.tools import CallerTool, Listed, ServerTool
from app.agent.tools.base import Tool
from app.mcp_connection import DESCRIBE, Connection, McpError, start_timeout
from app.protocol.base import Json
from app.protocol.options import RemoteServer, RunWarning, SdkServer, StdioServer
from app.schemas import check_size, compile_schema


class _Offer(NamedTuple):
    """What a connected server has."""

    tools: list[Any]
    make: Callable[[str, Listed], Tool]
    resources: Peer | None = None


class Servers:
    def __init__(self) -> None:
        self.tools: list[Tool] = []
        self.statuses: list[Json] = []
        self.warnings: list[RunWarning] = []
        self._connections: list[Connection] = []
        self._fields: dict[str, str] = {}

    @classmethod
    async def connect(
        cls,
        given: dict[str, SdkServer | StdioServer | RemoteServer],
        declared: dict[str, StdioServer | RemoteServer],
        *,
        host: Host,
        cwd: str,
        env: dict[str, str],
    ) -> "Servers":
        """`given` are the run's options. They win over those of the same name that its workspace has `declared`."""
        self = cls()
        servers = dict(sorted({**declared, **given}.items()))
        self._fields = {name: f"options.mcp_servers.{name}" if name in given else ".mcp.json" for name in servers}
        starts = (self._start(name, server, name not in given, host, cwd, env) for name, server in servers.items())
        try:
            outcomes = dict(zip(servers, await asyncio.gather(*starts), strict=True))
        except BaseException:
            await self.close()
            raise
        for name, outcome in outcomes.items():
            self.statuses.append({"name": name, "status": "connected" if isinstance(outcome, _Offer) else "failed"})
            if isinstance(outcome, str):
                self._warn("mcp_server_failed", name, f"The MCP server {name} is left out: {outcome}")
        self._add_tools({name: outcome for name, outcome in outcomes.items() if isinstance(outcome, _Offer)})
        return self

    @property
    def holding(self) -> bool:
        """Whether a stdio server is alive, which parking would kill."""
        return any(connection.alive for connection in self._connections)

    async def close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections))

    async def _start(
        self,
        name: str,
        server: SdkServer | StdioServer | RemoteServer,
        is_declared: bool,
        host: Host,
        cwd: str,
        env: dict[str, str],
    ) -> _Offer | str:
        """What the server offers, or why it failed."""
        if isinstance(server, SdkServer):
            tools = [tool.model_dump() | {"inputSchema": tool.input_schema} for tool in server.tools]
            return _Offer(tools, partial(CallerTool, client=server.handler.type == "client"))
        if isinstance(server, RemoteServer):
            peer = remote_peer(name, host, server.model_dump(exclude_none=True) if is_declared else None)
            return await _survey(peer, server.timeout_s)
        argv = [server.command, *server.args]
        connection = Connection(partial(open_stdio, argv, cwd, env | cast(dict[str, str], server.env)), probe=False)
        self._connections.append(connection)
        peer = Peer(name, False, partial(connection.call, timeout_s=server.timeout_s))
        if isinstance(outcome := await _survey(peer, server.timeout_s), str):
            await connection.close()
        return outcome

    def _add_tools(self, offers: dict[str, _Offer]) -> None:
        listed: dict[str, Listed] = {}
        for server, offer in offers.items():
            for entry in offer.tools:
                if (tool := self._read(server, entry)) and listed.setdefault(tool.full_name, tool) is not tool:
                    self._warn("mcp_tool_skipped", server, f"A second tool named {tool.full_name} is left out.")
        for original, name in offered_names(list(listed)).items():
            self.tools.append(offers[listed[original].server].make(name, listed[original]))
        if peers := [offer.resources for offer in offers.values() if offer.resources]:
            self.tools += [ListResources(peers), ReadResource(peers)]
        self.tools.sort(key=lambda tool: tool.name)

    def _read(self, server: str, entry: Any) -> Listed | None:
        if not isinstance(entry, dict) or not isinstance(name := entry.get("name"), str) or not name:
            self._warn("mcp_tool_skipped", server, f"A tool of {server} has no name, and is left out.")
            return None
        schema, validator = _object(entry.get("inputSchema")), None
        try:
            check_size(schema)
        except ValueError as error:
            self._warn("mcp_tool_skipped", server, f"The tool {name} of {server} is left out: {error}.")
            return None
        try:
            validator = compile_schema(schema)
        except ValueError as error:
            self._warn("mcp_input_unchecked", server, f"Only {server} itself checks the input of {name}: {error}.")
        hints = _object(entry.get("annotations"))
        read_only = hints.get("readOnlyHint", hints.get("read_only_hint")) is True
        return Listed(server, name, str(entry.get("description") or ""), schema, read_only, validator)

    def _warn(self, code: str, server: str, message: str) -> None:
        self.warnings.append(RunWarning(code=code, field=self._fields[server], message=message))


async def _survey(peer: Peer, timeout_s: float | None) -> _Offer | str:
    try:
        capabilities = (await peer.call(DESCRIBE, {}))["capabilities"]
        async with asyncio.timeout(seconds := start_timeout(timeout_s)):
            tools = await peer.listing("tools") if "tools" in capabilities else []
    except McpError as error:
        return str(error)
    except TimeoutError:
        return f"it did not list its tools within {seconds:g} s"
    return _Offer(tools, partial(ServerTool, peer=peer), peer if "resources" in capabilities else None)


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
