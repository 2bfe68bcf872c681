"""Turns a Chat Completions stream into the Messages API's events."""

import secrets
from dataclasses import dataclass, field

import msgspec

from app.gateway.errors import oversized, stream_error
from app.gateway.reply import MAX_CONTENT_BYTES
from app.gateway.sse import Splitter, parse
from app.protocol.base import Json

BYTES_PER_TOKEN = 3
"""A cautious guess, for servers that report no usage."""

_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}
_NORMAL_ENDS = ("stop", "eos", "tool_calls", "function_call")


@dataclass(slots=True)
class _ToolCall:
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class ChatDecoder:
    """Text is relayed as it comes. Calls wait for the end, since their fragments may interleave and blocks may not."""

    def __init__(self, model_id: str, output_limit: int, request_bytes: int) -> None:
        self._model_id, self._output_limit, self._request_bytes = model_id, output_limit, request_bytes
        self._splitter = Splitter()
        self._events: list[Json] = []
        self._begun = False
        self._index = -1
        self._open_type: str | None = None
        self._calls: list[_ToolCall] = []
        self._latest_calls: dict[int | None, _ToolCall] = {}
        self._finish_reason: str | None = None
        self._usage: Json = {}
        self._size = 0

    def feed(self, data: bytes) -> list[Json]:
        done = not data
        for chunk in self._splitter.feed(data) if data else self._splitter.flush():
            if done := chunk.strip() == b"[DONE]":
                break
            self._take(parse(chunk))
        # Without a finish reason the reply was cut, whatever came after it.
        if (done or not data) and self._finish_reason:
            self._end(self._finish_reason)
        events, self._events = self._events, []
        return events

    def _take(self, chunk: Json) -> None:
        if chunk.get("error") or chunk.get("object") == "error":
            raise stream_error(chunk)
        if not self._begun:
            self._begin()
        self._usage = chunk.get("usage") or self._usage
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            if thinking := delta.get("reasoning_content") or delta.get("reasoning"):
                self._write("thinking", thinking)
            if text := delta.get("content") or delta.get("refusal"):
                self._write("text", text)
            for fragment in delta.get("tool_calls") or ():
                self._add_to_call(fragment)
            self._finish_reason = choice.get("finish_reason") or self._finish_reason

    def _begin(self) -> None:
        self._begun = True
        message: Json = {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": self._model_id,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }
        self._events.append({"type": "message_start", "message": message})

    def _write(self, kind: str, text: str) -> None:
        if self._open_type != kind:
            self._open({"type": kind, kind: ""} | ({"signature": ""} if kind == "thinking" else {}))
        self._size += len(text)
        self._emit_delta({"type": f"{kind}_delta", kind: text})

    def _add_to_call(self, fragment: Json) -> None:
        index, call_id, function = fragment.get("index"), fragment.get("id"), fragment.get("function") or {}
        name, arguments = function.get("name"), function.get("arguments") or ""
        call = self._latest_calls.get(index)
        if call is None or _is_another(call, call_id, name):
            call = self._latest_calls[index] = _ToolCall(call_id)
            self._calls.append(call)
        call.name = call.name or name or ""
        call.arguments.append(arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode())
        self._size += len(call.arguments[-1]) + len(name or "") + 1
        if self._size > MAX_CONTENT_BYTES:
            raise oversized("a reply", MAX_CONTENT_BYTES)

    def _end(self, finish_reason: str) -> None:
        for call in self._calls:
            self._open({"type": "tool_use", "id": call.id, "name": call.name, "input": {}})
            self._emit_delta({"type": "input_json_delta", "partial_json": "".join(call.arguments)})
        self._close()
        usage = self._counts()
        stop_reason = _STOP_REASONS.get(finish_reason, finish_reason)
        if finish_reason in _NORMAL_ENDS:
            stop_reason = "tool_use" if self._calls else "end_turn"
        # vLLM has labelled a call that the limit cut off `tool_calls`.
        if (
            stop_reason == "tool_use"
            and usage["output_tokens"] >= self._output_limit
            and not _is_whole(self._calls[-1])
        ):
            stop_reason = "max_tokens"
        self._events += [
            {"type": "message_delta", "delta": {"stop_reason": stop_reason, "stop_sequence": None}, "usage": usage},
            {"type": "message_stop"},
        ]

    def _counts(self) -> Json:
        prompt = self._usage.get("prompt_tokens") or self._request_bytes // BYTES_PER_TOKEN
        cached = min((self._usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0, prompt)
        output = self._usage.get("completion_tokens") or min(self._size // BYTES_PER_TOKEN, self._output_limit)
        return {"input_tokens": prompt - cached, "cache_read_input_tokens": cached, "output_tokens": output}

    def _open(self, block: Json) -> None:
        self._close()
        self._index, self._open_type = self._index + 1, block["type"]
        self._events.append({"type": "content_block_start", "index": self._index, "content_block": block})

    def _emit_delta(self, delta: Json) -> None:
        self._events.append({"type": "content_block_delta", "index": self._index, "delta": delta})

    def _close(self) -> None:
        if self._open_type:
            self._events.append({"type": "content_block_stop", "index": self._index})


def _is_another(call: _ToolCall, call_id: str | None, name: str | None) -> bool:
    """Some servers give every call one index, or no id, and others repeat the name in each fragment."""
    if not (name and call.name):
        return False
    return name != call.name or (call_id != call.id if call_id else _is_whole(call))


def _is_whole(call: _ToolCall) -> bool:
    try:
        return call.arguments[-1].rstrip().endswith("}") and isinstance(parse("".join(call.arguments)), dict)
    except ValueError:
        return False
