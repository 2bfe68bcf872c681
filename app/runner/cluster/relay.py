"""Carries hints and deltas between a cluster's nodes, over LISTEN and NOTIFY.

Nothing depends on a notification arriving: the log is polled behind it, and a viewer that misses deltas still gets
the stored message. Notifications are sent outside the transactions that they speak of, because NOTIFY makes commits
take turns.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count

import msgspec
import sqlalchemy as sa
import structlog

from app.runner.node import Node
from app.store import admission, log
from app.store.database import Transaction
from app.store.engines import POSTGRES_OPTIONS, database_url
from app.store.feed import Deltas, Watched

CHANNEL = "runyard"
POLL_S = 0.5
WATCH_S = 10
"""How long one announcement of a viewer holds. It is repeated well before that."""
PAYLOAD_CHARS = 1_900
"""A notification holds under 8,000 bytes, and a character takes up to four."""
MOST_WAITING_DELTAS = 1_000

_NOTIFY = sa.text(f"SELECT pg_notify('{CHANNEL}', payload) FROM unnest(CAST(:payloads AS text[])) AS payload")
_logger = structlog.get_logger()


class Bulletin(msgspec.Struct, omit_defaults=True):
    appended: dict[str, int] = msgspec.field(default_factory=dict)
    admitted: list[admission.Admitted] = msgspec.field(default_factory=list)
    watched: set[str] = msgspec.field(default_factory=set)
    deltas: list[tuple[str, Deltas]] = msgspec.field(default_factory=list)
    lost_deltas: bool = False


class Relay:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._bulletin = Bulletin()
        self._stirred = asyncio.Event()
        self._numbers = count()
        self._watched_until: dict[str, float] = {}
        self._heard: dict[str, tuple[int, list[str]]] = {}
        """For each sender, the number of its next notification and the pieces of its unfinished bulletin."""

    def hear_locally(self, signal: object) -> None:
        if not self._node.peers:
            return
        bulletin = self._bulletin
        match signal:
            case log.Appended():
                bulletin.appended[signal.session_id] = signal.entries[-1].seq
            case admission.Admitted() if signal.node != self._node.id:
                bulletin.admitted.append(signal)
            case Watched():
                bulletin.watched.add(signal.session_id)
            case _:
                return
        self._stirred.set()

    def forward_deltas(self, session_id: str, deltas: Deltas) -> None:
        if self._watched_until.get(session_id, 0) > time.monotonic():
            if len(self._bulletin.deltas) >= MOST_WAITING_DELTAS:
                self._bulletin.deltas, self._bulletin.lost_deltas = [], True
            self._bulletin.deltas.append((session_id, deltas))
            self._stirred.set()

    async def send(self) -> None:
        """One bulletin at a time, holding whatever gathered while the last was on its way."""
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            bulletin, self._bulletin = self._bulletin, Bulletin()
            payloads = list(self._pieces(msgspec.json.encode(bulletin).decode()))
            try:
                await self._node.database.read(partial(_notify, payloads))
            except sa.exc.SQLAlchemyError:
                await asyncio.sleep(POLL_S)

    async def listen(self) -> None:
        import psycopg  # Late, so that a start on SQLite does not pay for it.

        given = self._node.settings.listen_url
        url = database_url(given.get_secret_value(), self._node.settings.data_dir) if given else self._node.database.url
        address = url.set(drivername="postgresql").render_as_string(hide_password=False)
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(address, **POSTGRES_OPTIONS) as connection:
                    await connection.execute(f"LISTEN {CHANNEL}")
                    async for notification in connection.notifies():
                        self._receive(notification.payload)
            except psycopg.Error as error:
                _logger.warning("not listening, so polling alone", error=type(error).__name__)
            await asyncio.sleep(1)

    async def poll(self) -> None:
        feeds = self._node.feeds
        for tick in count():
            await asyncio.sleep(POLL_S)
            if followed := list(feeds.by_session):
                with suppress(sa.exc.SQLAlchemyError):
                    ends = await self._node.database.read(partial(log.ends, session_ids=followed))
                    for session_id in followed:
                        feeds.reached(session_id, ends.get(session_id))
            if tick % round(WATCH_S / POLL_S / 3) == 0:
                now = time.monotonic()
                self._watched_until = {key: until for key, until in self._watched_until.items() if until > now}
                self._heard = {sender: heard for sender, heard in self._heard.items() if sender in self._node.peers}
                for session_id in feeds.viewed():
                    self.hear_locally(Watched(session_id))

    def _pieces(self, text: str) -> Iterator[str]:
        for start in range(0, len(text), PAYLOAD_CHARS):
            last = start + PAYLOAD_CHARS >= len(text)
            yield f"{self._node.id} {next(self._numbers)} {last:d} {text[start : start + PAYLOAD_CHARS]}"

    def _receive(self, payload: str) -> None:
        try:
            sender, number, last, piece = payload.split(" ", 3)
            if sender == self._node.id:
                return
            self._node.peers.add(sender)
            expected, pieces = self._heard.get(sender, (int(number), []))
            if int(number) != expected:
                pieces = []
                self._node.feeds.lose_deltas()
            self._heard[sender] = (int(number) + 1, [] if last == "1" else [*pieces, piece])
            if last == "1":
                self._act_on(msgspec.json.decode("".join([*pieces, piece]), type=Bulletin))
        except ValueError:
            self._node.feeds.lose_deltas()

    def _act_on(self, bulletin: Bulletin) -> None:
        node = self._node
        self._watched_until |= dict.fromkeys(bulletin.watched, time.monotonic() + WATCH_S)
        if bulletin.lost_deltas:
            node.feeds.lose_deltas()
        for session_id, deltas in bulletin.deltas:
            node.feeds.offer_deltas(session_id, deltas)
        for session_id, seq in bulletin.appended.items():
            node.feeds.reached(session_id, seq)
        for admitted in bulletin.admitted:
            if admitted.node == node.id:
                node.database.signal(admitted)


def _notify(payloads: list[str], transaction: Transaction) -> None:
    transaction.execute(_NOTIFY, {"payloads": payloads})


@asynccontextmanager
async def running(node: Node) -> AsyncIterator[None]:
    if node.database.sqlite:
        yield
        return
    relay = Relay(node)
    node.database.listeners.append(relay.hear_locally)
    node.feeds.forward = relay.forward_deltas
    tasks = [asyncio.create_task(work) for work in (relay.send(), relay.listen(), relay.poll())]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
