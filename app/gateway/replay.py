"""Makes a reply safe to keep. The history is sent again each turn, so one refused block would end a session."""

import re
import secrets
from collections.abc import Sequence

from app.gateway.sse import parse
from app.protocol.base import Json
from app.protocol.bounded import nests_beyond
from app.protocol.sizes import MAX_TOOL_NAME

MAX_INPUT_DEPTH = 100

_ID = re.compile(r"[a-zA-Z0-9_-]{1,128}")
_RANDOM_ID = re.compile(r"toolu_[a-zA-Z0-9_]{20,100}")
_THINKING = ("thinking", "redacted_thinking")


def call_id(given: object, taken: set[str], history: Sequence[bytes]) -> str:
    """The provider's id if it is well formed and new. Some servers number calls from zero in every reply."""
    if isinstance(given, str) and given not in taken:
        if _RANDOM_ID.fullmatch(given):
            return given
        quoted = f'"{given}"'.encode()
        if _ID.fullmatch(given) and not any(quoted in message for message in history):
            return given
    return f"toolu_{secrets.token_hex(12)}"


def call_name(given: object) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", str(given or "unnamed")[:MAX_TOOL_NAME])


def call_input(streamed: str, at_start: object) -> Json:
    """Arguments that are not a JSON object are wrapped, so that the tool's schema refuses them and the model hears."""
    try:
        value = parse(streamed) if streamed.strip() else at_start or {}
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, dict) and not nests_beyond(value, MAX_INPUT_DEPTH):
        return value
    return {"INVALID_JSON": streamed[:2000]}


def replayable(blocks: list[Json], stop_reason: str) -> list[Json]:
    if stop_reason in ("refusal", "schema_enforcement_failed"):
        return []
    answered = {block.get("tool_use_id") for block in blocks}

    def is_kept(block: Json) -> bool:
        match block["type"]:
            case "text":
                return bool((block.get("text") or "").strip())
            case "thinking":
                return bool(block.get("signature"))
            case "tool_use":
                return stop_reason == "tool_use"
            case "server_tool_use":
                return block["id"] in answered or stop_reason == "pause_turn"
        return True

    kept = [block for block in blocks if is_kept(block)]
    while kept and kept[-1]["type"] in _THINKING:
        kept.pop()
    return kept
