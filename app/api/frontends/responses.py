"""Serves a span of a run in a dialect."""

from collections.abc import AsyncIterator, Iterable

from fastapi import Response
from msgspec.json import encode
from sse_starlette import EventSourceResponse

from app.api.frontends.telling import Dialect, Span, Telling
from app.api.routing import Call
from app.api.streams import SEND_TIMEOUT_S
from app.protocol.base import Json

RESPONSES: dict[int | str, Json] = {200: {"content": {"text/event-stream": {}}}}

_CUT_OFF = "The service closed this stream before the run had ended. Connect again to follow it."


def respond(
    call: Call, span: Span, dialect: Dialect, headers: dict[str, str] | None = None, trailer: bytes = b""
) -> Response:
    async def frames() -> AsyncIterator[bytes]:
        telling = Telling(span, dialect)
        with call.node.feeds.follow(span.session_id, span.first_seq - 1, deltas=True) as feed:
            while not telling.over and (items := await feed.next()):
                if ready := _framed(telling.tell(items)):
                    yield ready
        # Both clients take a stream that simply stops for a whole one.
        yield _framed([] if telling.over else [dialect.cut_off(_CUT_OFF)]) + trailer

    headers = {"location": f"/runs/{span.run_id}"} | (headers or {})
    ping_s = call.node.settings.heartbeat_s
    return EventSourceResponse(frames(), headers=headers, ping=ping_s, sep="\n", send_timeout=SEND_TIMEOUT_S)


def _framed(events: Iterable[Json]) -> bytes:
    return b"".join(b"data: %s\n\n" % encode(event) for event in events)
