"""Takes secrets out of what a run records and shows.

The model's history is folded from the masked log, so the model does not learn a secret by accident either. This stops
accidents only: an agent that can read a variable can also spell it in a way that nobody foresaw.
"""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar, cast
from urllib.parse import quote, quote_plus

from msgspec import Struct, structs

from app.protocol.base import Json
from app.protocol.masks import mask_of

T = TypeVar("T")

SHORTEST = 6
"""Masking a shorter value would garble ordinary text."""
SHORTEST_PART = 12

_STRUCTURE = {"agent", "call_id", "key", "name", "tool", "handler", "kind", "code"}
_STRUCTURE |= {"decision", "step", "outcome", "trigger", "subtype", "purpose", "stop_reason"}
_DELTA_TEXT = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class Masks:
    def __init__(self) -> None:
        self._masks: dict[str, str] = {}
        self._pattern: re.Pattern[str] | None = None

    def __bool__(self) -> bool:
        return bool(self._masks)

    def add(self, name: str, value: str) -> None:
        if len(value.strip()) >= SHORTEST and value not in self._masks:
            # Only the value itself gets the plain mask, which a file tool turns back into it.
            self._masks = dict.fromkeys(_spellings(value), mask_of(f"{name}~")) | self._masks | {value: mask_of(name)}
            self._pattern = None

    def rename(self, value: str, name: str) -> None:
        if value in self._masks:
            self._masks[value] = mask_of(name)

    def text(self, text: str) -> str:
        if not any(spelling in text for spelling in self._masks):
            return text
        # One pass, longest first, so that neither a part of a value nor a mask is taken for another match.
        self._pattern = self._pattern or re.compile("|".join(map(re.escape, sorted(self._masks, key=len)[::-1])))
        return self._pattern.sub(lambda found: self._masks[found[0]], text)

    def apply(self, value: T) -> T:
        """For JSON, log entries and frames."""
        return cast(T, self._masked(value)) if self._masks else value

    def unfinished_from(self, text: str) -> int:
        """Where the longest end of `text` starts that more text could turn into a secret."""
        earliest = len(text)
        for spelling in self._masks:
            start = text.find(spelling[0], max(0, len(text) - len(spelling) + 1), earliest)
            while start >= 0 and not spelling.startswith(text[start:]):
                start = text.find(spelling[0], start + 1, earliest)
            earliest = start if start >= 0 else earliest
        return earliest

    def _masked(self, value: Any) -> Any:
        match value:
            case str():
                return self.text(value)
            case {"type": "base64", "media_type": str(kind), "data": str()} if not kind.startswith("text/"):
                return value
            case dict():
                return {self._masked(key): self._masked(item) for key, item in value.items()}
            case list() | tuple():
                return [self._masked(item) for item in value]
            case Struct():
                fields = (name for name in value.__struct_fields__ if name not in _STRUCTURE)
                return structs.replace(value, **{name: self._masked(getattr(value, name)) for name in fields})
        return value


class DeltaMasks:
    """Masks one reply's stream events. Text that may be a secret's start is held back until the rest is known."""

    def __init__(self, masks: Masks) -> None:
        self._masks = masks
        self._held: dict[int, tuple[str, str]] = {}

    def apply(self, events: list[Json]) -> list[Json]:
        return [masked for event in events for masked in self._masked(event)]

    def _masked(self, event: Json) -> Iterator[Json]:
        match event:
            case {"type": "message_start"}:
                self._held.clear()
            case {"type": "content_block_delta", "index": index, "delta": {"type": kind}} if kind in _DELTA_TEXT:
                text = self._masks.text(self._held.get(index, ("", ""))[1] + event["delta"][_DELTA_TEXT[kind]])
                cut = self._masks.unfinished_from(text)
                self._held[index] = kind, text[cut:]
                yield _delta(index, kind, text[:cut])
                return
            case {"type": "content_block_delta" | "content_block_stop", "index": index} if index in self._held:
                kind, text = self._held.pop(index)
                if text:
                    yield _delta(index, kind, text)
        yield self._masks.apply(event)


def _delta(index: int, kind: str, text: str) -> Json:
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind, _DELTA_TEXT[kind]: text}}


def _spellings(value: str) -> Iterator[str]:
    """The value, the token after its scheme and its lines, each also as it is commonly encoded."""
    whole = value.strip()
    words = [word for word in whole.split()[-1:] if len(word) >= SHORTEST and "\n" not in whole]
    yield from (part for line in whole.splitlines() if len(part := line.strip()) >= SHORTEST_PART)
    for text in {whole, *words}:
        data = text.encode()
        yield from (
            text,
            quote(text, safe=""),
            quote_plus(text),
            json.dumps(text)[1:-1],
            data.hex(),
            data.hex().upper(),
        )
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(data).decode()
            for shift in range(3):
                # Inside a longer text, only the characters that its neighbours have no bits in are known.
                yield encode(bytes(shift) + data).decode()[(shift * 8 + 5) // 6 : (shift + len(data)) * 8 // 6]
