"""A Messages API request, in the views that the rules and the replies need."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

Json = dict[str, Any]


@dataclass(frozen=True)
class Model:
    """What a model accepts. The defaults stand for one that is not listed."""

    thinking: tuple[str, ...] = ("adaptive", "enabled", "disabled", "between_tools")
    efforts: tuple[str, ...] = ("low", "medium", "high", "xhigh", "max")
    forced_tool: bool = True
    max_tokens: int = 128_000
    max_media: int = 600
    prefill: bool = False
    system_role: bool = True
    binds_thinking: bool = True
    must_think_at_top_effort: bool = False
    refuses_foreign_keywords: bool = False


_OPTIONAL = ("adaptive", "disabled")
_ALWAYS_THINKS = Model(("adaptive",), forced_tool=False)
_V5_6 = Model(("adaptive",), forced_tool=False, refuses_foreign_keywords=True)
_V4_7 = Model(_OPTIONAL, system_role=False, binds_thinking=False)
_V4_6 = Model((*_OPTIONAL, "enabled"), ("low", "medium", "high", "max"), system_role=False, binds_thinking=False)

MODELS = {
    "opus-5-6": _V5_6,
    "sonnet-5-6": _V5_6,
    "opus-5-5": _ALWAYS_THINKS,
    "fable-5-1": _ALWAYS_THINKS,
    "fable-5-2": _ALWAYS_THINKS,
    "sonnet-5-5": Model(("adaptive", "between_tools"), forced_tool=False, must_think_at_top_effort=True),
    "haiku-5-5": Model(_OPTIONAL, must_think_at_top_effort=True),
    "opus-5": Model(_OPTIONAL, binds_thinking=False, must_think_at_top_effort=True),
    "sonnet-5": _V4_7,
    "opus-4-8": Model(_OPTIONAL, binds_thinking=False),
    "opus-4-7": _V4_7,
    "opus-4-6": _V4_6,
    "sonnet-4-6": _V4_6,
    "haiku-4-5": Model(
        ("enabled", "disabled"),
        efforts=(),
        max_tokens=64_000,
        max_media=100,
        prefill=True,
        system_role=False,
        binds_thinking=False,
    ),
}

_MODEL_NAME = re.compile(r"claude-([a-z]+-\d+(?:-\d\b)?)")


def blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class Turn(NamedTuple):
    """Adjacent messages of one role, which the API reads as one."""

    where: str
    role: str
    blocks: list[Json]

    def of_type(self, kind: str) -> list[Json]:
        return [block for block in self.blocks if block["type"] == kind]


@dataclass
class Request:
    body: Json
    headers: Mapping[str, str]

    @cached_property
    def betas(self) -> set[str]:
        values = [value for name, value in self.headers.items() if name.lower() == "anthropic-beta"]
        return set(",".join(values).replace(",", " ").split())

    @cached_property
    def model(self) -> Model:
        found = _MODEL_NAME.search(self.body["model"])
        return MODELS.get(found[1] if found else "", Model())

    @cached_property
    def system(self) -> list[Json]:
        return blocks(self.body.get("system") or [])

    @cached_property
    def tools(self) -> list[Json]:
        return list(self.body.get("tools", []))

    @cached_property
    def turns(self) -> list[Turn]:
        turns: list[Turn] = []
        for index, message in enumerate(self.body["messages"]):
            if not turns or turns[-1].role != message["role"]:
                turns.append(Turn(f"messages.{index}", message["role"], []))
            turns[-1].blocks.extend(blocks(message["content"]))
        return turns

    def of_type(self, kind: str) -> list[tuple[Turn, Json]]:
        """The messages' blocks of one type, those inside tool results included."""
        return self.by_type.get(kind, [])

    @cached_property
    def by_type(self) -> dict[str, list[tuple[Turn, Json]]]:
        found: dict[str, list[tuple[Turn, Json]]] = {}
        for turn in self.turns:
            for block in _with_inner(turn.blocks):
                found.setdefault(block["type"], []).append((turn, block))
        return found

    @cached_property
    def open_server_calls(self) -> list[tuple[Turn, Json]]:
        replies = (turn for turn in self.turns if turn.role == "assistant")
        answered = {block.get("tool_use_id") for turn in replies for block in turn.blocks}
        return [(turn, call) for turn, call in self.of_type("server_tool_use") if call["id"] not in answered]


def inner_blocks(result: Json) -> list[Json]:
    """The content of a tool result, which may be absent or an empty string."""
    return blocks(result.get("content") or [])


def _with_inner(outer: list[Json]) -> Iterator[Json]:
    for block in outer:
        yield block
        if block["type"] == "tool_result":
            yield from inner_blocks(block)
