"""A run's options, with the Agent SDK's names and meanings."""

import json
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

from pydantic import AliasChoices, BeforeValidator, Field, PositiveInt, StringConstraints

from app.protocol.base import Json, Shape

Mode = Literal["default", "dontAsk", "acceptEdits", "plan", "bypassPermissions", "auto"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
HookEvent = Literal[
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "PostToolBatch",
    "PermissionRequest",
    "UserPromptSubmit",
    "Stop",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
    "SessionStart",
    "SessionEnd",
    "Notification",
]

BUILT_IN_TOOLS = (
    "Agent",
    "AskUserQuestion",
    "Bash",
    "Edit",
    "ExitPlanMode",
    "Glob",
    "Grep",
    "ListMcpResourcesTool",
    "NotebookEdit",
    "Read",
    "ReadMcpResourceTool",
    "Skill",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskStop",
    "TaskUpdate",
    "ToolSearch",
    "WebFetch",
    "WebSearch",
    "Write",
)

MAX_NAME_CHARS = 200
MAX_SECONDS = 366 * 86400

Name = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]+$", max_length=MAX_NAME_CHARS)]
Seconds = Annotated[float, Field(gt=0, le=MAX_SECONDS)]
BudgetUsd = Annotated[float, Field(gt=0, le=1e9)]
SubagentDepth = Annotated[int, Field(ge=0, le=8)]
ParallelSubagents = Annotated[int, Field(ge=1, le=64)]
Timeout = Annotated[Seconds | None, Field(validation_alias=AliasChoices("timeout_s", "timeoutS", "timeout"))]


class SecretRef(Shape):
    secret: Name


Values = dict[str, str | SecretRef]


class ClientHandler(Shape):
    """The request appears on the stream, and the caller posts the answer."""

    type: Literal["client"]
    id: Name | None = None
    timeout_s: Timeout = None


class HttpHandler(Shape):
    """The request is posted to `url`, signed, and the response is the answer."""

    type: Literal["http"]
    url: str
    headers: Values = Field(default_factory=dict)
    id: Name | None = None
    timeout_s: Timeout = None


class CommandHandler(Shape):
    """A shell command in the sandbox, which gets the hook's input on stdin."""

    type: Literal["command"]
    command: Annotated[str, StringConstraints(min_length=1)]
    id: Name | None = None
    timeout_s: Timeout = None


Handler = Annotated[ClientHandler | HttpHandler, Field(discriminator="type")]
HookHandler = Annotated[ClientHandler | HttpHandler | CommandHandler, Field(discriminator="type")]


class HookMatcher(Shape):
    matcher: str | None = None
    hooks: list[HookHandler]
    timeout_s: Timeout = None


Hooks = dict[HookEvent, list[HookMatcher]]


class Hook(NamedTuple):
    """One handler of one event. A worker names it to the supervisor by `address`."""

    event: HookEvent
    matcher: str | None
    handler: ClientHandler | HttpHandler | CommandHandler
    address: str


def each_hook(hooks: Hooks, origin: str) -> Iterator[Hook]:
    for event, matchers in hooks.items():
        for group, entry in enumerate(matchers):
            for index, handler in enumerate(entry.hooks):
                timed = handler.model_copy(update={"timeout_s": handler.timeout_s or entry.timeout_s})
                yield Hook(event, entry.matcher, timed, f"{origin}.{event}.{group}.hooks.{index}")


class CustomTool(Shape):
    name: Name
    description: str = ""
    input_schema: Json
    annotations: Json = Field(default_factory=dict)


class SdkServer(Shape):
    """Tools that the caller's own program carries out."""

    type: Literal["sdk"]
    name: str | None = None
    handler: Handler
    tools: list[CustomTool]


class StdioServer(Shape):
    type: Literal["stdio"]
    command: Annotated[str, StringConstraints(min_length=1)]
    args: list[str] = Field(default_factory=list)
    env: Values = Field(default_factory=dict)
    timeout_s: Timeout = None


class RemoteServer(Shape):
    type: Literal["http", "sse"]
    url: str
    headers: Values = Field(default_factory=dict)
    timeout_s: Timeout = None


def _stdio_by_default(value: Any) -> Any:
    return {"type": "stdio", **value} if isinstance(value, dict) else value


Server = Annotated[
    SdkServer | StdioServer | RemoteServer, Field(discriminator="type"), BeforeValidator(_stdio_by_default)
]


class AgentDefinition(Shape):
    description: str
    prompt: str
    tools: list[str] | None = None
    disallowed_tools: list[str] = Field(default_factory=list)
    model: Name | None = None
    effort: Effort | None = None
    max_turns: PositiveInt | None = None
    permission_mode: Mode | None = None
    skills: list[str] = Field(default_factory=list)
    background: bool | None = None


class Permissions(Shape):
    allow: list[str] = Field(default_factory=list)
    ask: list[str] = Field(default_factory=list)
    deny: list[str] = Field(default_factory=list)
    default_mode: Mode | None = None
    additional_directories: list[str] = Field(default_factory=list)


class InlineSettings(Shape):
    """The part of a settings file that a run can honour."""

    permissions: Permissions = Permissions()
    hooks: Hooks = Field(default_factory=dict)
    env: Values = Field(default_factory=dict)
    model: Name | None = None


def _from_json(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


class PromptPreset(Shape):
    type: Literal["preset"]
    preset: Literal["claude_code"]
    append: str = ""


class ToolsPreset(Shape):
    type: Literal["preset"]
    preset: Literal["claude_code"]


class Thinking(Shape):
    type: Literal["adaptive", "enabled", "disabled"]
    budget_tokens: Annotated[int, Field(ge=1024)] | None = None
    display: Literal["summarized", "omitted"] | None = None


class OutputFormat(Shape):
    type: Literal["json_schema"]
    json_schema: Json = Field(validation_alias="schema", serialization_alias="schema")


class Plugin(Shape):
    type: Literal["local"]
    path: str


class Network(Shape):
    allow: list[Name] = Field(default_factory=list)


class Options(Shape):
    system_prompt: str | PromptPreset | None = None
    model: Name | None = None
    fallback_model: Name | None = None
    effort: Effort | None = None
    thinking: Thinking | None = None
    betas: list[Annotated[str, StringConstraints(pattern=r"^[\w.-]+$")]] = Field(default_factory=list)

    tools: list[str] | ToolsPreset | None = None
    allowed_tools: list[str] = Field(default_factory=list)
    disallowed_tools: list[str] = Field(default_factory=list)
    permission_mode: Mode | None = None
    settings: Annotated[InlineSettings | None, BeforeValidator(_from_json)] = None
    can_use_tool: Handler | None = None
    hooks: Hooks = Field(default_factory=dict)
    mcp_servers: dict[Name, Server] = Field(default_factory=dict)

    agents: dict[Name, AgentDefinition] = Field(default_factory=dict)
    skills: list[str] | Literal["all"] | None = None
    plugins: list[Plugin] = Field(default_factory=list)
    setting_sources: list[Literal["user", "project", "local"]] = Field(default_factory=list)

    max_turns: PositiveInt | None = None
    max_budget_usd: BudgetUsd | None = None
    max_subagent_depth: SubagentDepth | None = None
    max_parallel_subagents: ParallelSubagents | None = None
    output_format: OutputFormat | None = None
    include_partial_messages: bool = False

    resume: UUID | None = None
    continue_conversation: bool = Field(
        False, validation_alias=AliasChoices("continue_conversation", "continueConversation", "continue")
    )
    fork_session: bool = False
    resume_session_at: UUID | None = None
    session_id: UUID | None = None

    env: Values = Field(default_factory=dict)
    cwd: str | None = None
    add_dirs: list[str] = Field(
        default_factory=list, validation_alias=AliasChoices("add_dirs", "addDirs", "additionalDirectories")
    )
    network: Network | None = None

    @property
    def permissions(self) -> Permissions:
        """The rules, mode and folders of the options and of `settings`, together."""
        given = self.settings.permissions if self.settings else Permissions()
        return Permissions(
            allow=[*self.allowed_tools, *given.allow],
            ask=given.ask,
            deny=[*self.disallowed_tools, *given.deny],
            default_mode=self.permission_mode or given.default_mode,
            additional_directories=[*self.add_dirs, *given.additional_directories],
        )

    def all_hooks(self) -> list[Hook]:
        """Every hook, in the order in which they run."""
        from_settings = self.settings.hooks if self.settings else {}
        return [*each_hook(self.hooks, "hooks"), *each_hook(from_settings, "settings.hooks")]


SESSION_CHOICE = {"resume", "continue_conversation", "fork_session", "resume_session_at", "session_id"}
"""The options that only say which session a run belongs to."""


class RunWarning(Shape):
    """An option or a file that does not do what it seems to."""

    code: str
    field: str
    """The option's path, such as `options.allowed_tools.0`, or a file's path in the workspace."""
    message: str
