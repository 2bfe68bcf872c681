"""The two tools through which a model reads the servers' resources."""

import asyncio
import json

from pydantic import Field

from app.agent.mcp.peers import Peer
from app.agent.mcp.results import tool_output
from app.agent.tools.base import BuiltIn, Input, InputT, Output, ToolContext, ToolError
from app.mcp_connection import McpError
from app.protocol.base import Json

_SHOWN = ("uri", "name", "description", "mimeType")


class _ResourceTool(BuiltIn[InputT]):
    read_only = True

    def __init__(self, peers: list[Peer]) -> None:
        self._peers = {peer.name: peer for peer in peers}
        self.remote = all(peer.remote for peer in peers)

    def _peer(self, name: str) -> Peer:
        if name not in self._peers:
            raise ToolError(f"No server named {name} has resources. These do: {', '.join(self._peers)}.")
        return self._peers[name]


class ListInput(Input):
    server: str | None = Field(None, description="Only this server's resources.")


class ListResources(_ResourceTool[ListInput]):
    name = "ListMcpResourcesTool"
    description = "Lists the documents and data that MCP servers offer, each with its server and URI."
    input_type = ListInput

    async def run(self, given: ListInput, context: ToolContext) -> Output:
        peers = [self._peer(given.server)] if given.server else self._peers.values()
        rows = [row for found in await asyncio.gather(*map(_rows, peers)) for row in found]
        text = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
        failed = bool(rows) and all("error" in row for row in rows)
        return Output(text or "There are no resources.", rows, is_error=failed)


async def _rows(peer: Peer) -> list[Json]:
    try:
        listed = [item for item in await peer.listing("resources") if isinstance(item, dict)]
    except McpError as error:
        return [{"server": peer.name, "error": str(error)}]
    return [{"server": peer.name} | {key: item[key] for key in _SHOWN if item.get(key)} for item in listed]


class ReadInput(Input):
    server: str = Field(description="The server's name.")
    uri: str = Field(description="The resource's URI.")


class ReadResource(_ResourceTool[ReadInput]):
    name = "ReadMcpResourceTool"
    description = "Reads one resource from an MCP server. ListMcpResourcesTool shows which there are."
    input_type = ReadInput

    async def run(self, given: ReadInput, context: ToolContext) -> Output:
        try:
            contents = (await self._peer(given.server).call("resources/read", {"uri": given.uri})).get("contents")
        except McpError as error:
            raise ToolError(f"The MCP server {given.server} could not read {given.uri}: {error}") from None
        parts = contents if isinstance(contents, list) else [contents]
        return tool_output([{"type": "resource", "resource": part} for part in parts], None, False)
