"""A run's options: what the service is told of them, and the functions among them that answer its requests."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal

from runyard_client.callbacks import CanUseTool, HookMatcher, PermissionResult, ToolPermissionContext, call
from runyard_client.messages import Model, build
from runyard_client.plain import Json, without_nulls
from runyard_client.tools import SdkMcpServer

PermissionMode = Literal["default", "dontAsk", "acceptEdits", "plan", "bypassPermissions", "auto"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]

_CLIENT = {"type": "client"}


@dataclass
class AgentDefinition:
    description: str
    prompt: str
    tools: list[str] | None = None
    disallowedTools: list[str] | None = None
    model: str | None = None
    effort: Effort | None = None
    maxTurns: int | None = None
    permissionMode: PermissionMode | None = None
    skills: list[str] | None = None
    background: bool | None = None


@dataclass(kw_only=True)
class AgentOptions:
    """Only what is set is sent. Paths are relative to the session's workspace."""

    system_prompt: str | Json | None = None
    model: str | None = None
    fallback_model: str | None = None
    effort: Effort | None = None
    thinking: Json | None = None
    betas: list[str] | None = None

    tools: list[str] | Json | None = None
    allowed_tools: list[str] | None = None
    disallowed_tools: list[str] | None = None
    permission_mode: PermissionMode | None = None
    settings: Json | str | None = None
    can_use_tool: CanUseTool | Json | None = None
    hooks: dict[str, list[HookMatcher]] | None = None
    mcp_servers: dict[str, SdkMcpServer | Json] | None = None

    agents: dict[str, AgentDefinition] | None = None
    skills: list[str] | Literal["all"] | None = None
    plugins: list[Json] | None = None
    setting_sources: list[Literal["user", "project", "local"]] | None = None

    max_turns: int | None = None
    max_budget_usd: float | None = None
    max_subagent_depth: int | None = None
    max_parallel_subagents: int | None = None
    output_format: type[Model] | Json | None = None
    include_partial_messages: bool | None = None

    resume: str | None = None
    continue_conversation: bool | None = None
    fork_session: bool | None = None
    resume_session_at: str | None = None
    session_id: str | None = None

    env: Json | None = None
    cwd: str | None = None
    add_dirs: list[str] | None = None
    network: Json | None = None

    def to_json(self) -> Json:
        given = {each.name: getattr(self, each.name) for each in fields(self)}
        if callable(self.can_use_tool):
            given["can_use_tool"] = _CLIENT
        if isinstance(self.output_format, type):
            given["output_format"] = {"type": "json_schema", "schema": self.output_format.model_json_schema()}
        if self.agents:
            given["agents"] = {name: without_nulls(asdict(agent)) for name, agent in self.agents.items()}
        if self.mcp_servers:
            given["mcp_servers"] = {name: _server(server) for name, server in self.mcp_servers.items()}
        if self.hooks:
            given["hooks"] = {event: [] for event in self.hooks}
            for hook_id, event, matcher, hook in self._each_hook():
                handler = _CLIENT | {"id": hook_id} if callable(hook) else hook
                entry = {"matcher": matcher.matcher, "timeout_s": matcher.timeout, "hooks": [handler]}
                given["hooks"][event].append(entry)
        return without_nulls(given)

    async def answer(self, request: Json) -> Json | None:
        """Calls the function that a request is for. None where these options have no such function."""
        if request["kind"] == "permission" and callable(self.can_use_tool):
            context = build(ToolPermissionContext, request | {"suggestions": request["permission_suggestions"]})
            decision = await call(self.can_use_tool, request["tool_name"], request["input"], context)
            if not isinstance(decision, PermissionResult):
                raise TypeError("can_use_tool must return PermissionResultAllow or PermissionResultDeny")
            return asdict(decision)
        if request["kind"] == "hook":
            for hook_id, _, _, hook in self._each_hook():
                if hook_id == request["hook_id"] and callable(hook):
                    given, about = request["input"], {"run_id": request["run_id"]}
                    return dict(await call(hook, given, given.get("tool_use_id"), about) or {})
        if request["kind"] == "tool":
            server = (self.mcp_servers or {}).get(request["server"])
            for tool in server.tools if isinstance(server, SdkMcpServer) else ():
                if tool.name == request["name"]:
                    result = await call(tool.handler, tool.argument(request["input"]))
                    if not isinstance(result, str | dict):
                        raise TypeError(f"the tool {tool.name} must return text or a dict with `content`")
                    return {"content": [{"type": "text", "text": result}]} if isinstance(result, str) else result
        return None

    def _each_hook(self) -> Iterator[tuple[str, str, HookMatcher, Any]]:
        """A hook's id is its place and its name, so the same options find it again in another process."""
        for event, matchers in (self.hooks or {}).items():
            hooks = ((matcher, hook) for matcher in matchers for hook in matcher.hooks)
            for index, (matcher, hook) in enumerate(hooks):
                yield f"{event}.{index}.{getattr(hook, '__name__', 'hook')}", event, matcher, hook


def _server(server: SdkMcpServer | Json) -> Json:
    if isinstance(server, SdkMcpServer):
        return {"type": "sdk", "handler": _CLIENT, "tools": [tool.declaration() for tool in server.tools]}
    return server
