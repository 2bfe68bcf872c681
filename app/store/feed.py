"""Follows sessions' logs: what is stored, then what is live, with no entry missed or repeated."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from app.protocol.base import Json
from app.protocol.log import Logged, Reply, width
from app.store import log
from app.store.database import Database

BUFFER_BYTES = 4 * 2**20
_DELTA_BYTES = 200


@dataclass(frozen=True)
class Deltas:
    """Stream events of a reply in the making. They are relayed and never stored."""

    run_id: str
    agent: str
    turn: int
    events: list[Json]

    @property
    def reply(self) -> tuple[str, str, int]:
        return self.run_id, self.agent, self.turn


@dataclass(frozen=True)
class Watched:
    """The signal that a viewer on this node wants a session's deltas."""

    session_id: str


Item = Logged | Deltas


class Feed:
    """One follower's place. Its buffer is bounded: one that falls behind reads the database instead."""

    def __init__(self, database: Database, session_id: str, after: int | None, deltas: bool) -> None:
        self._database, self._session_id = database, session_id
        self.position, self.wants_deltas = after or 0, deltas
        self._buffer: list[Item] = []
        self._size = 0
        self._behind = after is not None
        self._stirred = asyncio.Event()
        self._streaming: set[tuple[str, str, int]] = set()
        self._replied: dict[str, tuple[str, int]] = {}
        self.closed = False

    async def next(self) -> list[Item]:
        """Waits for at least one item, or until the feed is closed. Safe to cancel."""
        while not self.closed:
            items = await self._catch_up() if self._behind else self._drain()
            if items:
                return items
            if not (self._behind or self._buffer or self.closed):
                self._stirred.clear()
                await self._stirred.wait()
        return []

    def offer(self, items: list[Logged] | list[Deltas], size: int) -> None:
        self._size += size
        if self._size > BUFFER_BYTES:
            self._buffer, self._size = [], 0
            self.lose_deltas()
            self.refresh()
        else:
            self._buffer += items
            self._stirred.set()

    def refresh(self) -> None:
        """Says that the database may hold entries which were not offered."""
        self._behind = True
        self._stirred.set()

    def lose_deltas(self) -> None:
        """After a gap, the rest of a reply's deltas would garble its text."""
        self._streaming.clear()
        self._buffer = [item for item in self._buffer if isinstance(item, Logged)]

    def close(self) -> None:
        self.closed = True
        self._stirred.set()

    async def _catch_up(self) -> list[Item]:
        self._behind = False
        try:
            read = partial(log.page_and_more, session_id=self._session_id, after=self.position)
            page, more = await self._database.read(read, patient=True)
        except BaseException:
            self._behind = True
            raise
        self._behind |= more
        items: list[Item] = []
        for logged in page:
            if self._buffer and isinstance(reply := logged.entry, Reply):
                # Its deltas may have arrived during the read, and belong before it.
                key = (logged.run_id, reply.agent, reply.turn)
                own = [item for item in self._buffer if isinstance(item, Deltas) and item.reply == key]
                items += (deltas for deltas in own if self._unbroken(deltas))
            items.append(self._pass(logged))
        return items

    def _drain(self) -> list[Item]:
        items: list[Item] = []
        for index, item in enumerate(self._buffer):
            if isinstance(item, Deltas):
                if self._unbroken(item):
                    items.append(item)
            elif item.seq - width(item.entry) > self.position:
                self._buffer, self._behind = self._buffer[index:], True
                return items
            elif item.seq > self.position:
                items.append(self._pass(item))
        self._buffer, self._size = [], 0
        return items

    def _pass(self, logged: Logged) -> Logged:
        self.position = logged.seq
        if self.wants_deltas and isinstance(reply := logged.entry, Reply):
            self._streaming.discard((logged.run_id, reply.agent, reply.turn))
            self._replied[reply.agent] = (logged.run_id, reply.turn)
        return logged

    def _unbroken(self, deltas: Deltas) -> bool:
        run_id, turn = self._replied.get(deltas.agent, ("", 0))
        if run_id == deltas.run_id and turn >= deltas.turn:
            return False
        if deltas.events[0]["type"] == "message_start":
            self._streaming.add(deltas.reply)
        return deltas.reply in self._streaming


class Feeds:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.by_session: defaultdict[str, set[Feed]] = defaultdict(set)
        self.forward: Callable[[str, Deltas], None] = lambda *_: None
        """Takes deltas to viewers on other nodes."""
        database.listeners.append(self._hear)

    @contextmanager
    def follow(self, session_id: str, after: int | None, *, deltas: bool = False) -> Iterator[Feed]:
        """With None for `after`, the follower reads the past itself and then sets the feed's `position`."""
        feed = Feed(self._database, session_id, after, deltas)
        self.by_session[session_id].add(feed)
        if deltas:
            self._database.signal(Watched(session_id))
        try:
            yield feed
        finally:
            self.by_session[session_id].discard(feed)
            if not self.by_session[session_id]:
                del self.by_session[session_id]

    def viewed(self) -> list[str]:
        return [key for key, feeds in self.by_session.items() if any(feed.wants_deltas for feed in feeds)]

    def reached(self, session_id: str, seq: int | None) -> None:
        """Says how far a session's log is known to go, or with None that the session is gone."""
        for feed in self.by_session.get(session_id, ()):
            if seq is None:
                feed.close()
            elif seq > feed.position:
                feed.refresh()

    def lose_deltas(self) -> None:
        for feeds in self.by_session.values():
            for feed in feeds:
                feed.lose_deltas()

    def relay(self, session_id: str, deltas: Deltas) -> None:
        self.offer_deltas(session_id, deltas)
        self.forward(session_id, deltas)

    def offer_deltas(self, session_id: str, deltas: Deltas) -> None:
        for feed in self.by_session.get(session_id, ()):
            if feed.wants_deltas and deltas.events:
                feed.offer([deltas], len(deltas.events) * _DELTA_BYTES)

    def close(self, session_id: str | None = None) -> None:
        """Ends one session's feeds, or all."""
        for feeds in [self.by_session.get(session_id, set())] if session_id else self.by_session.values():
            for feed in feeds:
                feed.close()

    def _hear(self, signal: object) -> None:
        if isinstance(signal, log.Appended):
            for feed in self.by_session.get(signal.session_id, ()):
                feed.offer(signal.entries, signal.size)
