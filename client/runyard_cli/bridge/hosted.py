"""The MCP servers that live in the program, reached through control requests."""

from itertools import count

from runyard_client.plain import Json, without_nulls

from runyard_cli.bridge.channel import Channel, ProgramError
from runyard_cli.flags import PROTOCOL_VERSION

_HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "runyard-cli", "version": PROTOCOL_VERSION},
}


class HostedServers:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._ids = channel, count(1)
        self._capabilities: dict[str, Json] = {}

    async def declaration(self, server: str) -> Json:
        """The server as an option of a run, with the tools that it has now."""
        if server not in self._capabilities:
            self._capabilities[server] = (await self._call(server, "initialize", _HELLO)).get("capabilities", {})
            await self._send(server, {"method": "notifications/initialized"})
        tools: list[Json] = []
        page: Json | None = {} if "tools" in self._capabilities[server] else None
        while page is not None:
            listed = await self._call(server, "tools/list", page)
            tools += map(_tool, listed["tools"])
            page = {"cursor": listed["nextCursor"]} if listed.get("nextCursor") else None
        return {"type": "sdk", "handler": {"type": "client"}, "tools": tools}

    async def call_tool(self, server: str, name: str, arguments: Json, tool_use_id: str) -> Json:
        params = {"name": name, "arguments": arguments, "_meta": {"claudecode/toolUseId": tool_use_id}}
        result = await self._call(server, "tools/call", params)
        answer = {"content": result.get("content"), "structured_content": result.get("structuredContent")}
        return without_nulls(answer | {"is_error": result.get("isError", result.get("is_error"))})

    async def _call(self, server: str, method: str, params: Json) -> Json:
        response = await self._send(server, {"id": next(self._ids), "method": method, "params": params})
        if "result" not in response:
            raise ProgramError(f"{method} failed in the server {server}: {response.get('error', {}).get('message')}")
        return dict(response["result"])

    async def _send(self, server: str, message: Json) -> Json:
        reply = await self._channel.ask("mcp_message", server_name=server, message={"jsonrpc": "2.0", **message})
        return dict(reply.get("mcp_response") or {})


def _tool(listed: Json) -> Json:
    about = {name: listed.get(name) for name in ("name", "description", "annotations")}
    return without_nulls(about | {"input_schema": listed["inputSchema"]})
