"""The tools that servers list, and those that the caller's own program carries out."""

from typing import TYPE_CHECKING, NamedTuple

from app.agent.mcp.adapt import offered_schema
from app.agent.mcp.peers import Peer
from app.agent.mcp.results import tool_output
from app.agent.tools.base import Output, Tool, ToolContext, ToolError
from app.mcp_connection import McpError
from app.protocol.answers import ToolAnswer
from app.protocol.base import Json
from app.protocol.frames import AskCaller
from app.schemas import faults

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_UNKNOWN = "Its outcome is unknown: it may have taken effect, so check before you repeat it."


class Listed(NamedTuple):
    """A tool as its server describes it."""

    server: str
    name: str
    description: str
    schema: Json
    read_only: bool
    validator: "Validator | None"
    """None where the schema is broken, which leaves the check to the server."""

    @property
    def full_name(self) -> str:
        return f"mcp__{self.server}__{self.name}"


class ListedTool(Tool):
    def __init__(self, name: str, listed: Listed) -> None:
        self._listed = listed
        self._schema, note = offered_schema(listed.schema)
        self.name = name
        self.aliases = () if name == listed.full_name else (listed.full_name,)
        self.description = (listed.description + note).strip()
        self.read_only = listed.read_only

    @property
    def input_schema(self) -> Json:
        return self._schema

    def check(self, given: Json, context: ToolContext) -> Json:
        if self._listed.validator and (found := faults(self._listed.validator, given)):
            raise ToolError(f"The input for {self.name} is not valid. {'; '.join(found)}. Mend it and call again.")
        return given


class ServerTool(ListedTool):
    def __init__(self, name: str, listed: Listed, peer: Peer) -> None:
        super().__init__(name, listed)
        self._peer = peer
        self.remote = peer.remote

    async def call(self, checked: Json, context: ToolContext) -> Output:
        try:
            result = await self._peer.call("tools/call", {"name": self._listed.name, "arguments": checked})
        except McpError as error:
            advice = (
                "" if self.read_only else " If the call reached it, it may have taken effect: check before a retry."
            )
            raise ToolError(f"The MCP server {self._peer.name} failed: {str(error).rstrip('.')}.{advice}") from None
        return tool_output(result.get("content"), result.get("structuredContent"), bool(result.get("isError")))


class CallerTool(ListedTool):
    remote = True
    resumable = True

    def __init__(self, name: str, listed: Listed, *, client: bool) -> None:
        super().__init__(name, listed)
        self._client = client

    async def call(self, checked: Json, context: ToolContext) -> Output:
        server = self._listed.server
        fields = {"server": server, "name": self._listed.name, "input": checked, "tool_use_id": context.call_id}
        request = AskCaller(key=f"tool:{context.call_id}", handler=f"mcp_servers.{server}", kind="tool", fields=fields)
        closed = await context.host.ask_caller(request, client=self._client)
        if closed.answer is None:
            cause = closed.answered_by or f"the request was closed as {closed.reason}"
            raise ToolError(f"{self.name} gave no answer: {cause.rstrip('.')}. {_UNKNOWN}")
        answer = ToolAnswer.model_validate(closed.answer)
        return tool_output(answer.content, answer.structured_content, answer.is_error)
