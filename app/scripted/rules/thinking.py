"""Rules on thinking blocks, and on the settings that depend on the model."""

from collections.abc import Iterator

from app.scripted import signatures
from app.scripted.request import Request
from app.scripted.signatures import SIGNED_FIELD


def thinking_is_intact(request: Request) -> Iterator[str]:
    for turn in request.turns:
        reply = None
        for index, block in enumerate(turn.blocks):
            if block["type"] == "server_tool_use":
                reply = None  # A paused turn goes on in a second reply.
            if block["type"] not in SIGNED_FIELD:
                continue
            where, signature = f"{turn.where}.content.{index}", signatures.read(block)
            if turn.role != "assistant":
                yield f"{where}: thinking belongs in assistant messages"
            elif not signature:
                yield f"{where}: Invalid `signature` in `thinking` block"
            elif reply not in (None, signature.reply):
                yield f"{where}: thinking from two replies must not be merged"
            elif index == len(turn.blocks) - 1:
                yield f"{where}: thinking must not be the last block of a message"
            else:
                reply = signature.reply


def thinking_is_bound(request: Request) -> Iterator[str]:
    binding = request.body.get("thinking", {}).get("block_binding") or {}
    lenient = not request.model.binds_thinking or binding.get("prefix_mismatch_behavior") == "drop_block"
    if lenient or not request.by_type.keys() & SIGNED_FIELD:
        return
    previous = None
    starts: list[str] = []  # Where the current reply may have begun: a resumed turn has several.
    for turn, block, prefix in signatures.prefixes(request):
        if turn.role != "assistant":
            starts.clear()
        starts.append(prefix)
        if block["type"] in SIGNED_FIELD and (signature := signatures.read(block)):
            if signature.prefix not in starts or previous not in (None, signature.previous):
                where = f"{turn.where}.content.{turn.blocks.index(block)}"
                yield f"{where}: this `thinking` block is bound to a different conversation"
            previous = signature.seal


def thinking_settings(request: Request) -> Iterator[str]:
    body, model = request.body, request.model
    thinking = body.get("thinking", {})
    kind, effort = thinking.get("type"), body.get("output_config", {}).get("effort")
    if kind and kind not in model.thinking:
        yield f"thinking.type: this model takes only {', '.join(model.thinking)}"
    if kind == "enabled" and not 1024 <= thinking["budget_tokens"] < body["max_tokens"]:
        yield "thinking.budget_tokens: must be at least 1024 and below max_tokens"
    if effort and effort not in model.efforts:
        yield f"output_config.effort: this model does not take {effort}"
    if model.must_think_at_top_effort and effort in ("xhigh", "max") and kind in ("disabled", "between_tools"):
        yield f"thinking: must be on at effort {effort}"
    if body.get("tool_choice", {}).get("type") in ("any", "tool") and (kind == "enabled" or not model.forced_tool):
        yield "tool_choice: a tool cannot be forced with this model and thinking type"
