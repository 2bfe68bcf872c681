"""Bedrock wraps each Messages API event in base64, inside one of AWS's binary frames."""

from base64 import b64decode

from botocore.eventstream import EventStreamBuffer, ParserError  # type: ignore[import-untyped]

from app.gateway.errors import malformed
from app.gateway.sse import parse
from app.protocol.base import Json

# botocore copies the rest of its buffer after every frame, so it is given a little at a time.
SLICE_BYTES = 16 << 10


class BedrockDecoder:
    def __init__(self) -> None:
        self._frames = EventStreamBuffer()

    def feed(self, data: bytes) -> list[Json]:
        events: list[Json] = []
        try:
            for start in range(0, len(data), SLICE_BYTES):
                self._frames.add_data(data[start : start + SLICE_BYTES])
                events += filter(None, (_event(frame.headers, frame.payload) for frame in self._frames))
        except ParserError as error:
            raise malformed("a frame is damaged") from error
        return events


def _event(headers: dict[str, str], payload: bytes) -> Json | None:
    match headers.get(":message-type"):
        case "exception":
            return {"type": "error", "error": parse(payload) | {"type": headers.get(":exception-type")}}
        case "error":
            error = {"type": headers.get(":error-code"), "message": headers.get(":error-message")}
            return {"type": "error", "error": error}
    if headers.get(":event-type") != "chunk":
        return None
    event: Json = parse(b64decode(parse(payload)["bytes"]))
    return event
