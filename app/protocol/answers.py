"""What a caller may answer to each kind of request."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, Field, TypeAdapter

from app.protocol.base import Json, Shape
from app.protocol.options import HookEvent, Mode

Kind = Literal["permission", "hook", "tool"]


class RuleValue(Shape):
    tool_name: str
    rule_content: str | None = None


class PermissionUpdate(Shape):
    """A change to the rules. Whatever its `destination`, it lasts for the rest of the run."""

    type: Literal["addRules", "replaceRules", "removeRules", "setMode", "addDirectories", "removeDirectories"]
    rules: list[RuleValue] = Field(default_factory=list)
    behavior: Literal["allow", "deny", "ask"] | None = None
    mode: Mode | None = None
    directories: list[str] = Field(default_factory=list)
    destination: Literal["session", "cliArg", "localSettings", "projectSettings", "userSettings"] | None = None


class Allow(Shape):
    behavior: Literal["allow"]
    updated_input: Json | None = None
    updated_permissions: list[PermissionUpdate] | None = None


class Deny(Shape):
    behavior: Literal["deny"]
    message: str = ""
    interrupt: bool = False


PermissionAnswer = Annotated[Allow | Deny, Field(discriminator="behavior")]


class HookSpecific(Shape):
    hook_event_name: HookEvent | None = None
    additional_context: str | None = None
    permission_decision: Literal["allow", "deny", "ask", "defer"] | None = None
    permission_decision_reason: str | None = None
    updated_input: Json | None = None
    updated_tool_output: Any = Field(
        None, validation_alias=AliasChoices("updated_tool_output", "updatedToolOutput", "updatedMCPToolOutput")
    )
    decision: PermissionAnswer | None = None


class HookAnswer(Shape):
    proceed: bool = Field(True, validation_alias=AliasChoices("continue", "continue_"), serialization_alias="continue")
    stop_reason: str | None = None
    suppress_output: bool = False
    decision: Literal["block", "approve"] | None = None
    reason: str | None = None
    system_message: str | None = None
    hook_specific_output: HookSpecific = HookSpecific()


class ToolAnswer(Shape):
    """An MCP tool result."""

    content: list[Json] = Field(default_factory=list)
    is_error: bool = False
    structured_content: Any = None


PERMISSION_ANSWER = TypeAdapter[Allow | Deny](PermissionAnswer)

ANSWERS: dict[str, TypeAdapter[Any]] = {
    "permission": PERMISSION_ANSWER,
    "hook": TypeAdapter(HookAnswer),
    "tool": TypeAdapter(ToolAnswer),
}
