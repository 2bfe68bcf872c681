"""Transactions on SQLite or Postgres, with group commit.

Work is a plain function of a `Transaction`, run off the event loop. It may be run again after a rollback, so it
touches nothing but the database and leaves every other effect to `Transaction.after`.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPICursor

from app.store.compiled import compile_write
from app.store.engines import begin_statement, create_engine, is_deadlock, is_outage

T = TypeVar("T")
Row = sa.Row[*tuple[Any, ...]]
Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

THREADS = 8
RETRY_S = 0.25

_ADVISORY_LOCK = sa.text("SELECT pg_advisory_xact_lock(hashtext(:name))")


class Transaction:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.signals: list[object] = []
        self._locks: set[str] = set()

    def execute(self, statement: sa.Executable, parameters: Parameters = None) -> sa.CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def write(self, statement: sa.UpdateBase, *rows: Mapping[str, Any]) -> DBAPICursor:
        """`execute`, for the constant statements of every turn, where SQLAlchemy's way to the driver costs more than
        the write. All rows have the same keys, and values are returned as the driver has them."""
        dialect, cursor = self.connection.dialect, self._cursor
        compiled = compile_write(statement, dialect, tuple(rows[0]))
        try:
            if rows[1:]:
                cursor.executemany(compiled.sql, list(map(compiled.arguments, rows)))
            else:
                cursor.execute(compiled.sql, compiled.arguments(rows[0]))
        except dialect.loaded_dbapi.Error as error:
            if lost := dialect.is_disconnect(error, self.connection.connection, cursor):
                self.connection.invalidate(error)
                self.connection.engine.dispose()  # The idle connections were most likely lost with it.
            raise sa.exc.DBAPIError.instance(
                compiled.sql, None, error, dialect.loaded_dbapi.Error, connection_invalidated=lost, dialect=dialect
            ) from error
        return cursor

    @cached_property
    def _cursor(self) -> DBAPICursor:
        return self.connection.connection.cursor()

    def lock(self, name: str) -> None:
        """Excludes others who take this lock, until the commit. SQLite has only one writer anyway."""
        if self.connection.dialect.name == "postgresql" and name not in self._locks:
            self.execute(_ADVISORY_LOCK, {"name": name})
            self._locks.add(name)

    def after(self, signal: object) -> None:
        """Hands `signal` to the database's listeners, on the event loop, once the transaction is durable."""
        self.signals.append(signal)


@dataclass
class _Write:
    work: Callable[[Transaction], Any]
    done: asyncio.Future[Any]
    grouped: bool
    patient: bool
    value: Any = None
    error: Exception | None = None
    again: bool = False
    signals: list[object] = field(default_factory=list)


class Database:
    def __init__(self, url: sa.URL, idle_s: float = 60) -> None:
        self.url = url
        self.sqlite = url.get_backend_name() == "sqlite"
        self.engine = create_engine(url, THREADS + 1)
        self.listeners: list[Callable[[object], None]] = []
        self._begin = begin_statement(url, idle_s)
        self._pool = ThreadPoolExecutor(THREADS, "database")
        self._group_thread = ThreadPoolExecutor(1, "group-commit")
        self._waiting: list[_Write] = []
        self._committing = False

    async def read(self, work: Callable[[Transaction], T], *, patient: bool = False) -> T:
        """Each statement sees what was committed when it began. `patient` work waits out an outage."""

        def run() -> T:
            with self.engine.connect() as connection:
                return work(Transaction(connection))

        while True:
            try:
                return await asyncio.get_running_loop().run_in_executor(self._pool, run)
            except sa.exc.DBAPIError as error:
                if not error.connection_invalidated:
                    if not (patient and is_outage(error)):
                        raise
                    await asyncio.sleep(RETRY_S)

    def write(
        self, work: Callable[[Transaction], T], *, grouped: bool = False, patient: bool = False
    ) -> asyncio.Future[T]:
        """Commits even if the caller stops waiting.

        `grouped` work shares a commit with whatever else is waiting. On Postgres that is safe from deadlock only for
        work that locks no row but its own session's. On SQLite all work is grouped.
        """
        write = _Write(work, asyncio.get_running_loop().create_future(), grouped or self.sqlite, patient)
        self._submit(write)
        return write.done

    def signal(self, signal: object) -> None:
        for listener in self.listeners:
            listener(signal)

    async def close(self) -> None:
        while self._committing:
            await asyncio.sleep(0.01)
        await asyncio.to_thread(self._pool.shutdown)
        self._group_thread.shutdown()
        self.engine.dispose()

    def _submit(self, write: _Write) -> None:
        if write.grouped:
            self._waiting.append(write)
            self._commit_group()
        else:
            self._start(self._pool, [write], self._announce)

    def _commit_group(self) -> None:
        if self._waiting and not self._committing:
            group, self._waiting, self._committing = self._waiting, [], True
            self._start(self._group_thread, group, self._group_done)

    def _group_done(self, group: list[_Write]) -> None:
        self._committing = False
        self._commit_group()
        self._announce(group)

    def _start(self, threads: ThreadPoolExecutor, group: list[_Write], then: Callable[[list[_Write]], None]) -> None:
        loop = asyncio.get_running_loop()
        threads.submit(self._transact, group).add_done_callback(lambda _: loop.call_soon_threadsafe(then, group))

    def _transact(self, group: list[_Write]) -> None:
        committing = False
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(self._begin)
                for write in group:
                    transaction = Transaction(connection)
                    write.value, write.error = write.work(transaction), None
                    write.signals, write.again = transaction.signals, False
                committing = True
        except Exception as error:
            # A failed commit may have happened all the same, so only what failed before it is ever run again.
            outage, stale = is_outage(error), getattr(error, "connection_invalidated", False)
            for write in group:
                if not committing and (is_deadlock(error) or (stale and not write.again) or (group[1:] and not outage)):
                    write.again = True
                    self._transact([write])
                else:
                    write.error, write.signals, write.again = error, [], write.patient and outage and not committing

    def _announce(self, group: list[_Write]) -> None:
        for write in group:
            if write.again and not write.done.cancelled():
                asyncio.get_running_loop().call_later(RETRY_S, self._submit, write)
            elif write.error and not write.done.cancelled():
                write.done.set_exception(write.error)
            elif not write.done.cancelled():
                write.done.set_result(write.value)
            for signal in write.signals:
                self.signal(signal)
