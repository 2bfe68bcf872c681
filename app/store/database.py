"""Transactions on SQLite or Postgres, with group commit.

Work is a plain function of a `Transaction`, run off the event loop. It may be run again after a rollback, so it
touches nothing but the database and leaves every other effect to `Transaction.after`.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

T = TypeVar("T")
Row = sa.Row[*tuple[Any, ...]]
Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

THREADS = 8
_DEADLOCK = "40P01"


class Transaction:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.signals: list[object] = []

    def execute(self, statement: sa.Executable, parameters: Parameters = None) -> sa.CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def lock(self, name: str) -> None:
        """Excludes others who take this lock, until the commit. SQLite has only one writer anyway."""
        if self.connection.dialect.name == "postgresql":
            self.execute(_ADVISORY_LOCK, {"name": name})

    def after(self, signal: object) -> None:
        """Hands `signal` to the database's listeners, on the event loop, once the transaction is durable."""
        self.signals.append(signal)


_ADVISORY_LOCK = sa.text("SELECT pg_advisory_xact_lock(hashtext(:name))")


@dataclass
class _Write:
    work: Callable[[Transaction], Any]
    done: asyncio.Future[Any]
    value: Any = None
    error: Exception | None = None
    signals: list[object] = field(default_factory=list)


def database_url(given: str | None, data_dir: Path) -> sa.URL:
    if given is None:
        return sa.URL.create("sqlite", database=str(data_dir / "runyard.db"))
    if not given.startswith(("postgres://", "postgresql://", "postgresql+psycopg://")):
        raise ValueError("RUNYARD_DATABASE_URL must start with postgresql://. Leave it unset to use SQLite.")
    return sa.make_url(given).set(drivername="postgresql+psycopg")


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(url, pool_size=THREADS + 1, connect_args={"timeout": 30, "isolation_level": None})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=FULL")

    return engine


class Database:
    def __init__(self, url: sa.URL) -> None:
        self.url = url
        self.sqlite = url.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(url) if self.sqlite else sa.create_engine(url, pool_size=THREADS + 1)
        self.listeners: list[Callable[[object], None]] = []
        self._pool = ThreadPoolExecutor(THREADS, "database")
        self._group_thread = ThreadPoolExecutor(1, "group-commit")
        self._waiting: list[_Write] = []
        self._committing = False

    async def read(self, work: Callable[[Transaction], T]) -> T:
        """Each statement sees what was committed when it began."""

        def run() -> T:
            with self.engine.connect() as connection:
                return work(Transaction(connection))

        return await asyncio.get_running_loop().run_in_executor(self._pool, run)

    def write(self, work: Callable[[Transaction], T], *, grouped: bool = False) -> asyncio.Future[T]:
        """Commits even if the caller stops waiting.

        `grouped` work shares a commit with whatever else is waiting. On Postgres that is safe from deadlock only for
        work that locks no row but its own session's. On SQLite all work is grouped.
        """
        write = _Write(work, asyncio.get_running_loop().create_future())
        if grouped or self.sqlite:
            self._waiting.append(write)
            self._commit_group()
        else:
            self._start(self._pool, [write], self._announce)
        return write.done

    async def close(self) -> None:
        while self._committing:
            await asyncio.sleep(0.01)
        await asyncio.to_thread(self._pool.shutdown)
        self._group_thread.shutdown()
        self.engine.dispose()

    def _commit_group(self) -> None:
        if self._waiting and not self._committing:
            group, self._waiting, self._committing = self._waiting, [], True
            self._start(self._group_thread, group, self._group_done)

    def _group_done(self, group: list[_Write]) -> None:
        self._committing = False
        self._commit_group()
        self._announce(group)

    def _start(self, threads: ThreadPoolExecutor, group: list[_Write], then: Callable[[list[_Write]], None]) -> None:
        report = partial(asyncio.get_running_loop().call_soon_threadsafe, then, group)
        threads.submit(self._transact, group).add_done_callback(lambda _: report())

    def _transact(self, group: list[_Write]) -> None:
        committing = False
        try:
            with self.engine.begin() as connection:
                if self.sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                for write in group:
                    transaction = Transaction(connection)
                    write.value, write.signals = write.work(transaction), transaction.signals
                committing = True
        except Exception as error:
            deadlock = getattr(getattr(error, "orig", None), "sqlstate", None) == _DEADLOCK
            for write in group:
                # One member's fault must not fail the others. A failed commit may have happened, so it is not retried.
                if deadlock or (len(group) > 1 and not committing):
                    self._transact([write])
                else:
                    write.error, write.signals = error, []

    def _announce(self, group: list[_Write]) -> None:
        for write in group:
            if write.done.cancelled():
                pass
            elif write.error:
                write.done.set_exception(write.error)
            else:
                write.done.set_result(write.value)
            for signal in write.signals:
                for listener in self.listeners:
                    listener(signal)
