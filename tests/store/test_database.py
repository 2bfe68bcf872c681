import asyncio
import threading
from functools import partial

import psycopg
import pytest

from app.store import sessions
from app.store.tables import DEFAULT_TENANT

pytestmark = pytest.mark.anyio


def create(name, transaction):
    sessions.create(transaction, name, DEFAULT_TENANT, None)
    transaction.after(name)
    return name


def stored(transaction):
    return sorted(row.id for row in sessions.page(transaction, DEFAULT_TENANT, None, None, 100))


def fail(transaction):
    create("failed", transaction)
    raise ValueError("changed my mind")


async def test_writes_that_wait_share_a_commit(database):
    gate, connections = threading.Event(), []
    first = database.write(lambda _: gate.wait(), grouped=True)
    rest = [database.write(lambda t: connections.append(t.connection), grouped=True) for _ in range(5)]
    gate.set()
    await asyncio.gather(first, *rest)
    assert (len(connections), len(set(connections))) == (5, 1)


async def test_a_failing_write_is_undone_alone_and_signals_nothing(database):
    database.listeners.append((heard := []).append)
    works = [partial(create, "a"), partial(create, "b"), fail, partial(create, "c")]
    *done, error, last = await asyncio.gather(*(database.write(w, grouped=True) for w in works), return_exceptions=True)
    assert isinstance(error, ValueError)
    assert [*done, last] == heard == await database.read(stored) == ["a", "b", "c"]


async def test_a_write_commits_and_signals_even_if_its_caller_stops_waiting(database):
    database.listeners.append((heard := asyncio.Queue()).put_nowait)
    database.write(partial(create, "a")).cancel()
    assert await heard.get() == "a"
    assert await database.read(stored) == ["a"]


async def test_a_read_neither_waits_for_a_write_nor_sees_it_before_its_commit(database):
    written, gate = threading.Event(), threading.Event()
    writing = database.write(lambda transaction: (create("a", transaction), written.set(), gate.wait()))
    await asyncio.to_thread(written.wait)
    early = await database.read(stored)
    gate.set()
    await writing
    assert (early, await database.read(stored)) == ([], ["a"])


async def test_a_lock_makes_read_then_write_safe(database):
    def add_one(transaction):
        transaction.lock("counter")
        sessions.update(transaction, "a", last_seq=sessions.get(transaction, "a", DEFAULT_TENANT).last_seq + 1)

    await database.write(partial(create, "a"))
    await asyncio.gather(*(database.write(add_one) for _ in range(40)))
    assert (await database.read(lambda t: sessions.get(t, "a", DEFAULT_TENANT))).last_seq == 40


async def test_a_deadlock_is_retried(postgres, database):
    holding = {"a": threading.Event(), "b": threading.Event()}

    def cross(first, second, transaction):
        transaction.lock(first)
        holding[first].set()
        holding[second].wait()
        transaction.lock(second)
        return create(first, transaction)

    await asyncio.gather(database.write(partial(cross, "a", "b")), database.write(partial(cross, "b", "a")))
    assert await database.read(stored) == ["a", "b"]


async def test_a_write_that_loses_every_connection_half_way_is_made_again(postgres, database):
    with database.engine.connect(), database.engine.connect():
        pass
    elsewhere = [postgres.new_database()]

    def cut_off_once(transaction):
        if elsewhere:
            with psycopg.connect(elsewhere.pop(), autocommit=True) as other:
                ending = "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = %s"
                other.execute(ending, [database.url.database])
        return create("a", transaction)

    assert await database.write(cut_off_once) == "a"
    assert await database.read(stored) == ["a"]
