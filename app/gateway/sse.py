"""Server-sent events, split a whole network read at a time: a loop over lines costs more than the JSON does."""

import json
import re
from typing import Any, NoReturn

import msgspec

from app.gateway.errors import oversized
from app.protocol.base import Json, clean

MAX_EVENT_BYTES = 16 << 20

_DATA = re.compile(rb"\ndata: ?(.+(?:\ndata:.*)*)")
_decode = msgspec.json.Decoder().decode


def parse(data: bytes | str) -> Any:
    """Raises ValueError. What comes back can always be encoded again."""
    try:
        return _decode(data)
    except ValueError:
        # msgspec refuses lone surrogates, which the standard library lets us replace.
        return clean(json.loads(data, parse_constant=_refuse, parse_float=_decode))


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


class Splitter:
    """Gives each event's data. Names are left out, since every provider repeats them in the data."""

    def __init__(self) -> None:
        self._pending = bytearray(b"\n")

    def feed(self, data: bytes) -> list[bytes]:
        pending = self._pending
        searched = len(pending) - 1
        pending += data.replace(b"\r", b"")
        end = pending.rfind(b"\n\n", searched)
        if end < 0:
            if len(pending) > MAX_EVENT_BYTES:
                raise oversized("an event", MAX_EVENT_BYTES)
            return []
        found: list[bytes] = _DATA.findall(pending, 0, end)
        del pending[: end + 1]
        return [lines.replace(b"\ndata:", b"\n") if 10 in lines else lines for lines in found]

    def flush(self) -> list[bytes]:
        """At the stream's end: an event whose last line is whole counts, even with no blank line after it."""
        return self.feed(b"\n") if self._pending.endswith(b"\n") else []


class MessagesDecoder:
    """For streams that are in the Messages API's own form."""

    def __init__(self) -> None:
        self._splitter = Splitter()

    def feed(self, data: bytes) -> list[Json]:
        found = self._splitter.feed(data) if data else self._splitter.flush()
        # Some proxies end this stream as they would OpenAI's.
        return [parse(event) for event in found if event != b"[DONE]"]
