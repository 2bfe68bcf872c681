"""The log as viewers see it: the Agent SDK's wire messages, and our own about runs and requests."""

from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from msgspec.json import encode

from app.protocol.base import Json, text_block
from app.protocol.log import (
    MAIN,
    Asked,
    Changed,
    Closed,
    Compacted,
    Entry,
    Logged,
    Moved,
    Notice,
    Reply,
    Result,
    Returned,
    Rewound,
    Said,
    event_uuid,
    width,
)
from app.store.feed import Deltas

MAX_FRAME_BYTES = 1_000_000

_ENVELOPE = ("type", "subtype", "kind", "id", "event_id", "uuid", "session_id", "run_id")


def events_of(session_id: str, logged: Logged) -> list[tuple[int, Json]]:
    """An entry's events with their ids. Most private entries have none, and a reply has one for each block."""
    first = logged.seq - width(logged.entry) + 1
    return [
        (seq, event | {"uuid": event_uuid(session_id, seq), "session_id": session_id, "run_id": logged.run_id or None})
        for seq, event in enumerate(_shown(logged.entry), first)
    ]


def delta_events(session_id: str, deltas: Deltas) -> list[Json]:
    common = {"session_id": session_id, "run_id": deltas.run_id, "parent_tool_use_id": deltas.agent or None}
    return [{"type": "stream_event", "event": event, "uuid": str(uuid4())} | common for event in deltas.events]


def bounded(session_id: str, seq: int, event: Json) -> bytes:
    """The event's JSON. One that is too large for a frame is shortened, and links to the whole of itself."""
    if len(data := encode(event)) <= MAX_FRAME_BYTES:
        return data
    url = f"/sessions/{session_id}/events/{seq}"
    for cap in (64_000, 16_000, 4_000, 1_000, 250, 0):
        if len(data := encode(_shortened(event, cap, url) | {"content_url": url})) <= MAX_FRAME_BYTES:
            return data
    return encode({name: event[name] for name in _ENVELOPE if name in event} | {"content_url": url})


def _shortened(value: Any, cap: int, url: str) -> Any:
    match value:
        case {"type": "base64", "data": str(data)} if len(data) > cap:
            return {"type": "link", "media_type": value.get("media_type"), "url": url}
        case dict():
            return {key[: cap + 64]: _shortened(item, cap, url) for key, item in list(value.items())[: cap + 16]}
        case list():
            return [_shortened(item, cap, url) for item in value[:cap]]
        case str() if len(value) > cap + 64:
            return f"{value[:cap]}\n[The whole is at {url}]"
    return value


def _shown(entry: Entry) -> list[Json]:
    match entry:
        case Reply():
            messages = (entry.message | {"content": [block]} for block in entry.message["content"])
            return [_message("assistant", entry.agent, message) for message in messages]
        case Returned():
            block = {"type": "tool_result", "tool_use_id": entry.call_id, "content": entry.content}
            message = _user(entry.agent, [block | {"is_error": entry.outcome != "succeeded"}])
            return [message | {"tool_use_result": entry.data, "outcome": entry.outcome}]
        case Said(synthetic=False) if entry.agent == MAIN:
            return [_system("prompt", content=entry.content)]
        case Said():
            return [_user(entry.agent, entry.content) | {"isSynthetic": entry.synthetic}]
        case Compacted():
            sizes = {"trigger": entry.trigger, "pre_tokens": entry.pre_tokens, "post_tokens": entry.post_tokens}
            boundary = _system("compact_boundary", compact_metadata=sizes, parent_tool_use_id=entry.agent or None)
            return [boundary, _user(entry.agent, [text_block(entry.summary)]) | {"isSynthetic": True}]
        case Notice():
            return [entry.fields | _system(entry.subtype)]
        case Changed():
            return [_system("status", permissionMode=entry.permission_mode, model=entry.model)]
        case Rewound():
            return [_system("rewound", to=entry.to)]
        case Result():
            return [{"type": "result"} | entry.message]
        case Moved():
            at = datetime.fromtimestamp(entry.at, UTC)
            return [{"type": "run", "status": entry.status, "at": at, "error": entry.error}]
        case Asked():
            return [entry.request]
        case Closed(client=True):
            closed = {
                "id": entry.request_id,
                "kind": entry.kind,
                "reason": entry.reason,
                "answered_by": entry.answered_by,
            }
            return [{"type": "request_closed"} | closed]
    return []


def _message(kind: str, agent: str, message: Json) -> Json:
    return {"type": kind, "message": message, "parent_tool_use_id": agent or None}


def _user(agent: str, content: list[Json]) -> Json:
    return _message("user", agent, {"role": "user", "content": content})


def _system(subtype: str, **fields: Any) -> Json:
    return {"type": "system", "subtype": subtype, **fields}
