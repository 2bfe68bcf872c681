import asyncio

import pytest

from app.protocol.log import Logged, Reply, Rewound, Step
from app.store import log, sessions
from app.store.tables import DEFAULT_TENANT

pytestmark = pytest.mark.anyio


@pytest.fixture
async def append(database):
    await database.write(lambda t: sessions.create(t, "s", DEFAULT_TENANT, None, lease="run:2"))
    return lambda *entries, lease=None: database.write(lambda t: log.append(t, "s", "run", entries, lease))


async def test_appends_at_once_get_numbers_without_gaps_and_stay_together(database, append):
    await asyncio.gather(*(append(Step("", "first", n), Step("", "second", n)) for n in range(30)))
    entries = await database.read(lambda t: log.whole(t, "s"))
    assert [logged.seq for logged in entries] == list(range(1, 61))
    assert [logged.entry.value for logged in entries[::2]] == [logged.entry.value for logged in entries[1::2]]


async def test_a_reply_takes_a_number_for_each_block_and_comes_back_unchanged(database, append):
    blocks = [{"type": "thinking", "thinking": "a\0b \\u0000 😀", "signature": "c2ln"}, {"z": 1.5, "a": 2**70}]
    reply = Reply("", 1, {"content": blocks}, 1000)
    assert await append(reply) == 2
    [found] = await database.read(lambda t: log.page(t, "s", after=1))
    assert found == Logged(2, "run", reply)
    assert list(found.entry.message["content"][1]) == ["z", "a"]


async def test_a_superseded_supervisor_writes_nothing(append):
    with pytest.raises(log.SupersededError):
        await append(Step("", "stale"), lease="run:1")
    assert await append(Step("", "current"), lease="run:2") == 1


async def test_a_page_of_large_entries_is_short(database, append):
    await append(*[Step("", "large", "x" * (log.PAGE_BYTES // 2))] * 3)
    page, more = await database.read(lambda t: log.page_and_more(t, "s", 0))
    assert (len(page), more) == (2, True)


@pytest.mark.parametrize(
    ("rewinds", "kept"), [({}, [1, 2, 3, 4, 5, 6]), ({4: 1}, [1, 5, 6]), ({3: 1, 6: 4}, [1, 4]), ({3: 1, 5: 0}, [6])]
)
def test_a_rewind_undoes_what_lies_between_it_and_its_target(rewinds, kept):
    entries = [Logged(seq, "run", Rewound(rewinds[seq]) if seq in rewinds else Step("", "")) for seq in range(1, 7)]
    assert [logged.seq for logged in log.standing(entries)] == kept
