"""Builds a message from its stream events."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import msgspec

from app.gateway.errors import malformed, oversized, stream_error
from app.gateway.prices import Usage
from app.gateway.replay import call_id, call_input, call_name, replayable
from app.protocol.base import Json

MAX_CONTENT_BYTES = 8 << 20
LONGEST_UNJOINED_RUN = 32

# Each kind of delta that adds text, and the field that carries it.
_TEXT_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
    "compaction_delta": "content",
}
_CUT_SHORT = ("max_tokens", "model_context_window_exceeded")


@dataclass(slots=True)
class Completion:
    message: Json
    """Its content, which may be empty, can be sent back to any provider for good."""
    usage: Usage
    cut_call: str | None = None
    """The last tool that the model was calling, if the output limit made us drop its calls."""


class Reply:
    """An event of the wrong shape raises one of `WRONG_SHAPE`. Checking each field first would double the cost."""

    WRONG_SHAPE = (LookupError, TypeError, AttributeError, ValueError, RecursionError)

    def __init__(self, history: Sequence[bytes]) -> None:
        self.begun = self.ended = False
        self._history = history
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._call_ids: set[str] = set()
        self._size = 0

    def add(self, events: list[Json]) -> list[Json]:
        """Returns the events to relay: no pings, and each long run of one block's deltas as a single delta."""
        relayed: list[Json] = []
        for key, group in groupby(events, _run_key):
            if self.ended:
                break
            run = list(group)
            if key is None:
                relayed += [event for event in run if self._apply(event)]
                continue
            index, kind = key
            field = _TEXT_FIELDS[kind]
            text = "".join([event["delta"][field] or "" for event in run])
            self._grow(len(text))
            self._pieces.setdefault((index, field), []).append(text)
            if len(run) > LONGEST_UNJOINED_RUN:
                run = [run[0] | {"delta": {"type": kind, field: text}}]
            relayed += run
        return relayed

    def completion(self) -> Completion:
        for (index, field), pieces in self._pieces.items():
            block = self._blocks[index]
            block[field] = (block.get(field) or "") + "".join(pieces)
        blocks = list(self._blocks.values())
        for block in blocks:
            if "partial_json" in block or block["type"] in ("tool_use", "server_tool_use"):
                block["input"] = call_input(block.pop("partial_json", ""), block.get("input"))
        calls = [block["name"] for block in blocks if block["type"] == "tool_use"]
        stop_reason = self._message.get("stop_reason")
        if not isinstance(stop_reason, str):
            raise malformed("it has no stop reason")
        if stop_reason == "tool_use" and not calls:
            stop_reason = "end_turn"
        usage = Usage.reported(self._usage)
        message = {
            "id": str(self._message["id"]),
            "type": "message",
            "role": "assistant",
            "model": str(self._message["model"]),
            "content": replayable(blocks, stop_reason),
            "stop_reason": stop_reason,
            "stop_sequence": self._message.get("stop_sequence"),
            "usage": {"input_tokens": 0, "output_tokens": 0} | self._usage,
        }
        if details := self._message.get("stop_details"):
            message["stop_details"] = details
        return Completion(message, usage, calls[-1] if calls and stop_reason in _CUT_SHORT else None)

    def _apply(self, event: Json) -> bool:
        """Takes any event but a text delta, and says whether to relay it. What is relayed is never changed later."""
        if self.ended:
            return False
        match event.get("type"):
            case "ping":
                return False
            case "error":
                raise stream_error(event)
            case "message_start":
                if self.begun:
                    raise malformed("it starts twice")
                self.begun, self._message = True, dict(event["message"])
                self._count(self._message)
            case "content_block_start":
                self._open(event["index"], event["content_block"])
            case "content_block_delta" if event["delta"]["type"] == "citations_delta":
                block, citation = self._blocks[event["index"]], event["delta"]["citation"]
                self._grow(len(msgspec.json.encode(citation)))
                block.setdefault("citations", []).append(citation)
            case "message_delta":
                self._message |= {key: value for key, value in event["delta"].items() if value is not None}
                self._count(event)
            case "message_stop":
                self.ended = True
        return True

    def _open(self, index: int, block: Json) -> None:
        if index in self._blocks or not isinstance(block["type"], str):
            raise malformed("a block starts twice or has no type")
        self._grow(len(msgspec.json.encode(block)))
        if block["type"] == "tool_use":
            # Mended in the event itself, so that a viewer sees the call that the history will hold.
            block["id"] = call_id(block.get("id"), self._call_ids, self._history)
            block["name"] = call_name(block.get("name"))
            self._call_ids.add(block["id"])
        self._blocks[index] = kept = dict(block)
        if citations := kept.pop("citations", None):
            kept["citations"] = list(citations)

    def _count(self, holder: Json) -> None:
        """Counts are running totals, so a later one replaces an earlier."""
        self._usage |= {name: count for name, count in (holder.get("usage") or {}).items() if count is not None}

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > MAX_CONTENT_BYTES:
            raise oversized("a reply", MAX_CONTENT_BYTES)


def _run_key(event: Json) -> tuple[int, str] | None:
    if event.get("type") == "content_block_delta" and (kind := event["delta"]["type"]) in _TEXT_FIELDS:
        return event["index"], kind
    return None
