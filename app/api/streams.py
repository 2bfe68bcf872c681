"""Serves a session's events, or one run's: as a stream that replays and goes on live, or as a list."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import Header, Query, Response
from msgspec import Raw
from msgspec.json import encode
from sse_starlette import EventSourceResponse

from app.api.browsers import shown_to_token
from app.api.events import bounded, delta_events, events_of
from app.api.routing import Call
from app.protocol.base import Json
from app.protocol.log import ENDED, Logged, Moved
from app.protocol.problems import invalid
from app.store import log
from app.store.feed import Deltas

MAX_ID = 2**62
YIELDED_PASSES = 4
"""A commit wakes the run and its viewers alike. The run goes first, and takes this many passes of the event loop."""

After = Annotated[int | None, Query(ge=0, le=MAX_ID, description="Only events with a higher id")]
LastEventId = Annotated[int | None, Header(ge=0, le=MAX_ID, description="Wins over `after`")]
RESPONSES: dict[int | str, Json] = {200: {"content": {"text/event-stream": {}, "application/json": {}}}}


@dataclass(frozen=True)
class View:
    call: Call
    session_id: str
    after: int
    run_id: str | None = None

    def events(self, logged: Logged) -> list[tuple[int, Json]]:
        if self.run_id not in (None, logged.run_id):
            return []
        events = [(seq, event) for seq, event in events_of(self.session_id, logged) if seq > self.after]
        if self.call.caller.token:
            return [(seq, shown) for seq, event in events if (shown := shown_to_token(event))]
        return events

    def ends_with(self, logged: Logged) -> bool:
        return logged.run_id == self.run_id and isinstance(logged.entry, Moved) and logged.entry.status in ENDED

    def stream(self, follow_from: int | None = None) -> Response:
        ping_s = self.call.node.settings.heartbeat_s
        frames = self._frames(self.after if follow_from is None else follow_from)
        return EventSourceResponse(frames, ping=ping_s, sep="\n")

    async def listed(self, limit: int) -> Response:
        found: list[tuple[int, Json]] = []
        position, ended = self.after, False
        while len(found) <= limit and not ended:
            page = await self.call.node.database.read(partial(log.page, session_id=self.session_id, after=position))
            found += (event for logged in page for event in self.events(logged))
            ended, position = not page or any(map(self.ends_with, page)), page[-1].seq if page else position
        numbered = ((seq, {"id": seq} | event | {"event_id": seq}) for seq, event in found[:limit])
        data = [Raw(bounded(self.session_id, seq, event)) for seq, event in numbered]
        cursor = str(found[limit - 1][0]) if len(found) > limit else None
        return Response(encode({"data": data, "next": cursor}), media_type="application/json")

    async def _frames(self, follow_from: int) -> AsyncIterator[bytes]:
        """Everything that is ready goes out in one write."""
        with self.call.node.feeds.follow(self.session_id, follow_from, deltas=True) as feed:
            while items := await feed.next():
                for _ in range(YIELDED_PASSES):
                    await asyncio.sleep(0)
                frames: list[bytes] = []
                for item in items:
                    if isinstance(item, Deltas):
                        deltas = delta_events(self.session_id, item) if self.run_id in (None, item.run_id) else []
                        frames += (b"data: %s\n\n" % encode(event) for event in deltas)
                        continue
                    for seq, event in self.events(item):
                        frames.append(b"id: %d\ndata: %s\n\n" % (seq, bounded(self.session_id, seq, event)))
                    if self.ends_with(item):
                        yield b"".join(frames)
                        return
                if frames:
                    yield b"".join(frames)


def wants_list(call: Call) -> bool:
    return call.accepts("application/json") and not call.accepts("text/event-stream")


def position(last_event_id: int | None, cursor: str | None, after: int | None) -> int:
    """A reconnecting EventSource sends its first URL again, so its header must win."""
    if cursor is not None and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise invalid("cursor", "is not one that this list gave")
    return last_event_id or int(cursor or after or 0)
