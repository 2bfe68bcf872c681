"""Serves a span of a run in a dialect."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable

from fastapi import Response
from msgspec.json import encode
from sse_starlette import EventSourceResponse

from app.api.frontends.telling import Dialect, Span, Telling
from app.api.routing import Call
from app.protocol.base import Json
from app.store.feed import Feed, Item

RESPONSES: dict[int | str, Json] = {200: {"content": {"text/event-stream": {}}}}

_CUT_OFF = "The stream closed before the run ended, as the service is stopping or the token expires. Connect again."
_LAST_WORD_S = 0.5
"""How long before its token expires a stream ends, so that it can still say why."""


def respond(
    call: Call, span: Span, dialect: Dialect, headers: dict[str, str] | None = None, trailer: bytes = b""
) -> Response:
    async def frames() -> AsyncIterator[bytes]:
        telling = Telling(span, dialect)
        with call.node.feeds.follow(span.session_id, span.first_seq - 1, deltas=True) as feed:
            while not telling.over and (items := await _next(call, feed)):
                if ready := _framed(telling.tell(items)):
                    yield ready
        # Both clients take a stream that simply stops for a whole one.
        yield _framed([] if telling.over else [dialect.cut_off(_CUT_OFF)]) + trailer

    headers = {"location": f"/runs/{span.run_id}"} | (headers or {})
    ping_s = call.node.settings.heartbeat_s
    return EventSourceResponse(frames(), headers=headers, ping=ping_s, sep="\n")


async def _next(call: Call, feed: Feed) -> list[Item]:
    token = call.caller.token
    try:
        async with asyncio.timeout(token.expires_at - _LAST_WORD_S - time.time() if token else None):
            return await feed.next()
    except TimeoutError:
        return []


def _framed(events: Iterable[Json]) -> bytes:
    return b"".join(b"data: %s\n\n" % encode(event) for event in events)
