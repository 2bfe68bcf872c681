"""Typed messages, with the Agent SDK's names and fields."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Protocol, Self, TypeVar

from runyard_client.plain import Json


class Model(Protocol):
    """What the client needs of a Pydantic model."""

    @classmethod
    def model_json_schema(cls) -> Json: ...

    @classmethod
    def model_validate(cls, obj: Any) -> Self: ...


M = TypeVar("M", bound=Model)
T = TypeVar("T")


@dataclass
class TextBlock:
    text: str


@dataclass
class ThinkingBlock:
    thinking: str
    signature: str = ""


@dataclass
class ToolUseBlock:
    id: str
    name: str
    input: Json


@dataclass
class ToolResultBlock:
    tool_use_id: str
    content: str | list[Json] | None = None
    is_error: bool | None = None


@dataclass
class OtherBlock:
    """A block of a type that has no class here, such as an image."""

    type: str
    data: Json


ContentBlock = TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock | OtherBlock


@dataclass(kw_only=True)
class _Event:
    uuid: str
    session_id: str
    run_id: str
    event_id: int | None = None
    """Give it to `attach` as `after` to go on from here. Deltas have none."""


@dataclass(kw_only=True)
class UserMessage(_Event):
    content: list[ContentBlock]
    parent_tool_use_id: str | None = None
    tool_use_result: Any = None


@dataclass(kw_only=True)
class AssistantMessage(_Event):
    content: list[ContentBlock]
    model: str
    parent_tool_use_id: str | None = None
    message_id: str | None = None
    stop_reason: str | None = None
    usage: Json | None = None

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.content if isinstance(block, TextBlock))


@dataclass(kw_only=True)
class SystemMessage(_Event):
    subtype: str
    data: Json


@dataclass(kw_only=True)
class StreamEvent(_Event):
    event: Json
    parent_tool_use_id: str | None = None


@dataclass(kw_only=True)
class ResultMessage(_Event):
    subtype: str
    is_error: bool
    num_turns: int
    duration_ms: int
    duration_api_ms: int
    result: str | None = None
    errors: list[str] | None = None
    structured_output: Any = None
    stop_reason: str | None = None
    terminal_reason: str | None = None
    total_cost_usd: float | None = None
    usage: Json = field(default_factory=dict)
    model_usage: Json = field(default_factory=dict)
    permission_denials: list[Json] = field(default_factory=list)
    deferred_tool_use: Json | None = None
    api_error_status: int | None = None

    def output(self, model: type[M]) -> M:
        """The structured output as an instance of a Pydantic model."""
        if self.structured_output is None:
            raise ValueError(f"The run has no structured output: {' '.join(self.errors or ['none was asked for.'])}")
        return model.model_validate(self.structured_output)


Message = UserMessage | AssistantMessage | SystemMessage | StreamEvent | ResultMessage

_BLOCKS: dict[str, type[ContentBlock]] = {
    "text": TextBlock,
    "thinking": ThinkingBlock,
    "tool_use": ToolUseBlock,
    "tool_result": ToolResultBlock,
}


def parse(event: Json) -> Message:
    match event["type"]:
        case "assistant" | "user" as kind:
            message = event["message"]
            parts = message | event | {"message_id": message.get("id"), "content": [*map(_block, message["content"])]}
            return build(AssistantMessage, parts) if kind == "assistant" else build(UserMessage, parts)
        case "result":
            return build(ResultMessage, event | {"model_usage": event.get("modelUsage", {})})
        case "stream_event":
            return build(StreamEvent, event)
    return build(SystemMessage, event | {"data": event})


def build(kind: type[T], given: Mapping[str, Any]) -> T:
    """Leaves out unknown fields, which a newer service may send."""
    known: Any = kind
    return kind(**{each.name: given[each.name] for each in fields(known) if each.name in given})


def _block(block: Json) -> ContentBlock:
    kind = _BLOCKS.get(block["type"])
    return build(kind, block) if kind else OtherBlock(block["type"], block)
