"""Turns a step into a message, and a message into stream events."""

import json
import uuid
from collections.abc import Iterator

from app.scripted import signatures
from app.scripted.request import Json, Request
from app.scripted.scripts import Hit, Step


def reply(step: Step, request: Request, request_bytes: int) -> Json:
    reply_id = _new_id("msg")
    content = signatures.sign(list(_content(step, request)), request, reply_id)
    stop_reason = step.stop_reason or ("tool_use" if _of_type("tool_use", content) else "end_turn")
    usage: Json = {"input_tokens": 100, "output_tokens": 20}
    if searches := _of_type("web_search_tool_result", content):
        usage["server_tool_use"] = {"web_search_requests": len(searches)}
    usage |= step.usage
    if usage["input_tokens"] == "measured":
        usage["input_tokens"] = request_bytes // 4
    if usage["output_tokens"] > request.body["max_tokens"]:
        usage["output_tokens"], stop_reason = request.body["max_tokens"], "max_tokens"
    return {
        "id": reply_id,
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "stop_details": step.stop_details,
        "usage": usage,
    }


def _content(step: Step, request: Request) -> Iterator[Json]:
    answered = {block.get("tool_use_id") for block in step.blocks}
    yield from (_search_result(call["id"], []) for _, call in request.open_server_calls if call["id"] not in answered)
    if step.thinking is not None:
        yield {"type": "thinking", "thinking": step.thinking}
    if step.redacted_thinking:
        yield {"type": "redacted_thinking"}
    if step.web_search:
        search = _search_call(step.web_search.query)
        yield from (search, _search_result(search["id"], step.web_search.results))
    yield from step.blocks
    if step.text is not None:
        yield {"type": "text", "text": step.text}
    for call in step.tools:
        yield {"type": "tool_use", "id": call.id or _new_id("toolu"), "name": call.name, "input": call.input}
    # Only a server tool pauses a turn, and only such a turn may be sent back last.
    if step.stop_reason == "pause_turn" and not (step.web_search or _of_type("server_tool_use", step.blocks)):
        yield _search_call("paused")


def _search_call(query: str) -> Json:
    return {"type": "server_tool_use", "id": _new_id("srvtoolu"), "name": "web_search", "input": {"query": query}}


def _search_result(call_id: str, hits: list[Hit]) -> Json:
    content = [
        {"type": "web_search_result", "url": hit.url, "title": hit.title, "encrypted_content": "opaque"} for hit in hits
    ]
    return {"type": "web_search_tool_result", "tool_use_id": call_id, "content": content}


def _of_type(kind: str, content: list[Json]) -> list[Json]:
    return [block for block in content if block["type"] == kind]


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def stream_events(message: Json, chunk_chars: int) -> Iterator[Json]:
    usage, content = message["usage"], message["content"]
    late_usage = {name: usage[name] for name in ("output_tokens", "server_tool_use") if name in usage}
    early_usage = {name: usage[name] for name in usage if name not in late_usage} | {"output_tokens": 1}
    ending = {name: message[name] for name in ("stop_reason", "stop_sequence", "stop_details")}
    yield {"type": "message_start", "message": message | dict.fromkeys(ending) | {"content": [], "usage": early_usage}}
    yield {"type": "ping"}
    for index, block in enumerate(content):
        cut = message["stop_reason"] == "max_tokens" and index == len(content) - 1
        opening, deltas = _split(block, chunk_chars, cut)
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": late_usage}
    yield {"type": "message_stop"}


def _split(block: Json, chunk_chars: int, cut: bool) -> tuple[Json, list[Json]]:
    """A block as it opens, and the deltas that complete it."""

    def deltas(kind: str, key: str, whole: str) -> list[Json]:
        return [{"type": kind, key: whole[at : at + chunk_chars]} for at in range(0, len(whole), chunk_chars)]

    match block:
        case {"type": "text", "text": text, "citations": list(citations)}:
            cited = [{"type": "citations_delta", "citation": citation} for citation in citations]
            return block | {"text": "", "citations": []}, cited + deltas("text_delta", "text", text)
        case {"type": "text", "text": text}:
            return block | {"text": ""}, deltas("text_delta", "text", text)
        case {"type": "thinking", "thinking": text, "signature": signature}:
            signed = {"type": "signature_delta", "signature": signature}
            return block | {"thinking": "", "signature": ""}, [*deltas("thinking_delta", "thinking", text), signed]
        case {"type": "tool_use" | "server_tool_use", "input": arguments}:
            whole = json.dumps(arguments)
            written = whole[: len(whole) * 3 // 4] if cut else whole
            return block | {"input": {}}, deltas("input_json_delta", "partial_json", written)
    return block, []
