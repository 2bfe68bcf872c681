import asyncio
import random
import tracemalloc

import pytest

from app.protocol.log import Logged, Reply, Step
from app.store import feed as feeding
from app.store import log, sessions
from app.store.feed import Deltas, Feeds
from app.store.tables import DEFAULT_TENANT

pytestmark = pytest.mark.anyio

REPLY = Reply("", 1, {"content": []}, 1000)


@pytest.fixture
async def append(database):
    await database.write(lambda transaction: sessions.create(transaction, "s", DEFAULT_TENANT, None))
    return lambda *entries: database.write(lambda transaction: log.append(transaction, "s", "run", entries))


@pytest.fixture
def feeds(database):
    return Feeds(database)


def deltas(kind, turn=1):
    return Deltas("run", "", turn, [{"type": kind}])


async def read_to(feed, seq):
    found = []
    while feed.position < seq:
        found += await feed.next()
    return found


async def test_followers_that_join_lag_and_are_cancelled_get_each_entry_once(feeds, append, monkeypatch):
    monkeypatch.setattr(feeding, "BUFFER_BYTES", 400)
    chance, last = random.Random(0), 150

    async def write():
        for _ in range(last // 3):
            await append(Step("", "step"))

    async def follow(after):
        await asyncio.sleep(chance.uniform(0, 0.05))
        found = []
        with feeds.follow("s", after) as feed:
            while feed.position < last:
                reading = asyncio.create_task(feed.next())
                await asyncio.sleep(chance.choice([0, 0.002, 0.02]))
                reading.cancel()
                await asyncio.wait([reading])
                found += [] if reading.cancelled() else reading.result()
        assert [logged.seq for logged in found] == list(range(after + 1, last + 1))

    await asyncio.gather(write(), write(), write(), *map(follow, range(0, 100, 10)))
    assert not feeds.by_session


async def test_an_entry_that_was_never_announced_is_read_from_the_database(database, feeds, append):
    with feeds.follow("s", 0) as feed:
        await append(Step("", "first"))
        await read_to(feed, 1)
        await database.write(lambda t: (log.append(t, "s", "run", [Step("", "unheard")]), t.signals.clear()))
        await append(Step("", "heard"))
        assert [logged.entry.key for logged in await read_to(feed, 3)] == ["unheard", "heard"]


async def test_deltas_come_before_their_reply_and_only_from_its_start(feeds, append):
    with feeds.follow("s", 0, deltas=True) as early:
        feeds.relay("s", deltas("message_start"))
        with feeds.follow("s", 0, deltas=True) as late:
            feeds.relay("s", deltas("content_block_delta"))
            await append(REPLY)
            stored = Logged(1, "run", REPLY)
            assert await read_to(early, 1) == [deltas("message_start"), deltas("content_block_delta"), stored]
            assert await read_to(late, 1) == [stored]


async def test_a_follower_that_never_reads_holds_little_and_loses_only_deltas(feeds, append, monkeypatch):
    monkeypatch.setattr(feeding, "BUFFER_BYTES", 200_000)
    with feeds.follow("s", 0, deltas=True) as feed:
        tracemalloc.start()
        feeds.relay("s", deltas("message_start"))
        for _ in range(5_000):
            feeds.relay("s", deltas("content_block_delta"))
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert held < 2 * feeding.BUFFER_BYTES
        await append(REPLY)
        assert await read_to(feed, 1) == [Logged(1, "run", REPLY)]
        feeds.relay("s", deltas("message_start", turn=2))
        assert await feed.next() == [deltas("message_start", turn=2)]


@pytest.mark.parametrize("after_s", [0, 0.01], ids=["while it reads", "while it waits"])
async def test_closing_wakes_a_follower(feeds, after_s):
    with feeds.follow("s", 0) as feed:
        waiting = asyncio.create_task(feed.next())
        await asyncio.sleep(after_s)
        feeds.close("s")
        assert await asyncio.wait_for(waiting, 30) == []
