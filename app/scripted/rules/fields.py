"""Rules on which fields a request has."""

from collections.abc import Iterator
from functools import cache

import msgspec

from app.scripted.request import Json, Request, blocks, inner_blocks

# A key that ends in "!" is required.
_BODY = (
    "model! max_tokens! messages! cache_control container diagnostics inference_geo metadata output_config"
    " service_tier speed stop_sequences stream system thinking tool_choice tools compaction context_management"
    " fallbacks mcp_servers"
)
_TOOL = (
    "name! input_schema! type description cache_control defer_loading strict allowed_callers"
    " eager_input_streaming input_examples"
)
_SERVER_TOOLS = {
    "web_search_": "name! allowed_callers allowed_domains blocked_domains cache_control defer_loading max_uses strict"
    " user_location",
    "tool_search_tool_": "name! allowed_callers cache_control defer_loading strict",
}
_USER_BLOCKS = {
    "text": "text! cache_control citations",
    "image": "source! cache_control transformations",
    "document": "source! cache_control citations context title",
    "search_result": "content! source! title! cache_control citations",
    "container_upload": "file_id! cache_control",
    "tool_result": "tool_use_id! cache_control content is_error status toolset_name",
    "tool_reference": "tool_name! cache_control",
}
_BLOCKS = _USER_BLOCKS | {
    "thinking": "thinking! signature! cache_control",
    "redacted_thinking": "data! cache_control",
    "tool_use": "id! name! input! cache_control caller toolset_name",
    "server_tool_use": "id! name! input! cache_control caller",
    "web_search_tool_result": "tool_use_id! content! cache_control caller",
}
_SOURCES = {
    "base64": "data! media_type!",
    "text": "data! media_type!",
    "url": "url!",
    "file": "file_id!",
    "content": "content!",
}
_THINKING = {
    "adaptive": "display block_binding",
    "enabled": "budget_tokens! display block_binding",
    "disabled": "",
    "between_tools": "",
}
_TOOL_CHOICES = {
    "auto": "disable_parallel_tool_use",
    "any": "disable_parallel_tool_use",
    "tool": "name! disable_parallel_tool_use",
    "none": "",
}

_BETAS_OF_FIELD = {
    "compaction": {"compact-2026-09-04"},
    "context_management": {"context-management-2025-06-27", "compact-2026-01-12"},
    "fallbacks": {"server-side-fallback-2026-06-01", "server-side-fallback-2026-07-01"},
    "mcp_servers": {f"mcp-client-{day}" for day in ("2025-04-04", "2025-11-20", "2026-09-15", "2026-11-21")},
    "block_binding": {"thinking-binding-controls-2026-08-01"},
    "task_budget": {"task-budgets-2026-03-13"},
}


@cache
def _known_betas() -> set[str]:
    """Loaded only for a beta that no field needs, because the `anthropic` package takes a second to import."""
    from typing import get_args

    from anthropic.types import AnthropicBetaParam

    return {name for member in get_args(AnthropicBetaParam) for name in get_args(member)}


def required_fields(request: Request) -> Iterator[str]:
    body = request.body
    yield from (f"{name}: Field required" for name in ("model", "max_tokens", "messages") if not body.get(name))
    if type(body["max_tokens"]) is not int or not 1 <= body["max_tokens"] <= request.model.max_tokens:
        yield f"max_tokens: must be a whole number from 1 to {request.model.max_tokens} for this model"
    if len(body["messages"]) > 100_000:
        yield "messages: at most 100000 are allowed"


def no_sampling(request: Request) -> Iterator[str]:
    yield from (f"{name}: no longer accepted" for name in ("temperature", "top_p", "top_k") if name in request.body)


def known_fields(request: Request) -> Iterator[str]:
    body = request.body
    for name in ("tools", "system", "thinking", "tool_choice", "output_config"):
        if body.get(name, "") is None:
            yield f"{name}: must not be null"
    yield from _keys("body", body, _BODY)
    yield from _keys("metadata", body.get("metadata") or {}, "user_id")
    output = body.get("output_config", {})
    yield from _keys("output_config", output, "effort format task_budget")
    if output.get("format"):
        yield from _variant("output_config.format", output["format"], {"json_schema": "schema!"})
    for name, variants in (("thinking", _THINKING), ("tool_choice", _TOOL_CHOICES)):
        if name in body:
            yield from _variant(name, body[name], variants)
    yield from _known_betas_only(request, {*body, *output, *body.get("thinking", {})})
    for index, tool in enumerate(request.tools):
        yield from _tool_keys(f"tools.{index}", tool)
    for block in request.system:
        yield from _variant("system", block, {"text": _BLOCKS["text"]})
    for index, message in enumerate(body["messages"]):
        yield from _message_keys(f"messages.{index}", message)


def _known_betas_only(request: Request, used: set[str]) -> Iterator[str]:
    for beta in request.betas.difference(*_BETAS_OF_FIELD.values()):
        if beta not in _known_betas():
            yield f"anthropic-beta: unknown beta {beta}"
    for name in used & _BETAS_OF_FIELD.keys():
        if not request.betas & _BETAS_OF_FIELD[name]:
            yield f"{name}: needs the header anthropic-beta: {max(_BETAS_OF_FIELD[name])}"


def _tool_keys(where: str, tool: Json) -> Iterator[str]:
    kind = tool.get("type") or "custom"
    if kind == "custom":
        yield from _keys(where, tool, _TOOL)
    for prefix, keys in _SERVER_TOOLS.items():
        if kind.startswith(prefix):
            yield from _keys(where, tool, keys, "type")


def _message_keys(where: str, message: Json) -> Iterator[str]:
    yield from _keys(where, message, "role! content!")
    if message["role"] not in ("user", "assistant", "system"):
        yield f"{where}.role: must be user, assistant or system"
    for index, block in enumerate(blocks(message["content"])):
        # A reply may hold blocks newer than this table, and the API takes its own blocks back.
        if message["role"] != "assistant" or block["type"] in _BLOCKS:
            yield from _block_keys(f"{where}.content.{index}", block, _BLOCKS)


def _block_keys(where: str, block: Json, variants: dict[str, str]) -> Iterator[str]:
    yield from _variant(where, block, variants)
    if block["type"] in ("image", "document"):
        yield from _variant(f"{where}.source", block["source"], _SOURCES)
    if block["type"] == "tool_result":
        for index, inner in enumerate(inner_blocks(block)):
            yield from _block_keys(f"{where}.content.{index}", inner, _USER_BLOCKS)


def _variant(where: str, value: Json, variants: dict[str, str]) -> Iterator[str]:
    if value.get("type") in variants:
        yield from _keys(where, value, variants[value["type"]], "type")
    else:
        yield f"{where}.type: must be one of {', '.join(variants)}"


def _keys(where: str, value: Json, *keys: str) -> Iterator[str]:
    allowed, required = _parse_keys(*keys)
    for key in value.keys() - allowed:
        yield f"{where}.{key}: Extra inputs are not permitted"
    for key in required - value.keys():
        yield f"{where}.{key}: Field required"
    if mark := value.get("cache_control"):
        yield from _variant(f"{where}.cache_control", mark, {"ephemeral": "ttl"})


@cache
def _parse_keys(*keys: str) -> tuple[set[str], set[str]]:
    words = " ".join(keys).split()
    return {word.rstrip("!") for word in words}, {word[:-1] for word in words if word.endswith("!")}


def no_lone_surrogate(request: Request) -> Iterator[str]:
    try:
        msgspec.json.encode(request.body)
    except UnicodeEncodeError:
        yield "the body holds a lone surrogate"


def cache_marks(request: Request) -> Iterator[str]:
    in_order = [*request.tools, *request.system, *(b for turn in request.turns for b in turn.blocks), request.body]
    marked = [part for part in in_order if part.get("cache_control")]
    lifetimes = [part["cache_control"].get("ttl", "5m") for part in marked]
    if len(marked) > 4:
        yield f"cache_control: at most 4 marks are allowed, found {len(marked)}"
    if not set(lifetimes) <= {"5m", "1h"}:
        yield "cache_control.ttl: must be 5m or 1h"
    if "5m" in lifetimes and "1h" in lifetimes[lifetimes.index("5m") :]:
        yield "cache_control: a 1h mark must not come after a 5m mark"
    for part in marked:
        if part.get("type") in ("thinking", "redacted_thinking") or part.get("defer_loading"):
            yield "cache_control: not allowed on thinking or on a deferred tool"
    for turn, result in request.of_type("tool_result"):
        if any(inner.get("cache_control") for inner in inner_blocks(result)):
            yield f"{turn.where}: cache_control belongs on the tool_result, not inside it"
