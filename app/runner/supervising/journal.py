"""A supervisor's writes: in order, fenced by its lease, and gathered so that a turn needs one commit."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from app.protocol.log import MAIN, Context, Entry, Logged, Reply
from app.runner.supervising.history import History
from app.store import audit, log, runs
from app.store.database import Database, Row, Transaction

T = TypeVar("T")
Action = Callable[[Transaction], Any]

LINGER_S = 0.004
"""How long entries that nobody waits for may stay back, in the hope of sharing the next commit."""


class Journal:
    def __init__(self, database: Database, run: Row, on_failure: Callable[[Exception], None]) -> None:
        self._database, self._run, self._on_failure = database, run, on_failure
        self.histories: defaultdict[str, History] = defaultdict(History)
        self.turns: dict[str, int] = {}
        self._failure: Exception | None = None
        """Nothing is written after a failure, since the log would have a hole."""
        self._entries: list[Entry] = []
        self._actions: list[Action] = []
        self._waiters: list[asyncio.Future[None]] = []
        self._locks: list[Action] = []
        self._writing = False
        self._timer: asyncio.TimerHandle | None = None

    @property
    def backlog(self) -> int:
        return len(self._entries)

    def replay(self, entries: Iterable[Logged]) -> None:
        for logged in entries:
            if logged.run_id == self._run.id:
                self._fold(logged.entry)
            elif getattr(logged.entry, "agent", None) == MAIN:
                self.histories[MAIN].apply(logged.entry)

    def add(self, *entries: Entry) -> None:
        for entry in entries:
            if not (isinstance(entry, Context) and entry == self.histories[entry.agent].context):
                self._fold(entry)
                self._entries.append(entry)
        self._linger()

    def do(self, action: Action, *, first: Action | None = None) -> None:
        """Runs `action` in the next transaction, after its entries. `first` takes the locks that it shares with other
        sessions, which come before the session's own."""
        self._actions.append(action)
        self._locks += filter(None, [first])
        self._linger()

    async def result_of(self, action: Callable[[Transaction], T], *, first: Action | None = None) -> T:
        results: list[T] = []
        self.do(lambda transaction: results.append(action(transaction)), first=first)
        await self.commit()
        return results[-1]

    async def commit(self) -> None:
        """Returns once everything added so far is durable."""
        if self._failure:
            raise self._failure
        if self._entries or self._actions or self._writing:
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            self.flush()
            await waiter

    def _fold(self, entry: Entry) -> None:
        if (agent := getattr(entry, "agent", None)) is not None:
            self.histories[agent].apply(entry)
            if isinstance(entry, Reply):
                self.turns[agent] = entry.turn

    def _linger(self) -> None:
        if not self._timer and (self._entries or self._actions):
            self._timer = asyncio.get_running_loop().call_later(LINGER_S, self.flush)

    def flush(self) -> None:
        """Starts writing now, unless a write is under way."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._writing or self._failure:
            return
        locks, entries, actions, waiters = self._locks, self._entries, self._actions, self._waiters
        self._locks, self._entries, self._actions, self._waiters = [], [], [], []
        if entries or actions:
            self._writing = True
            written = self._database.write(
                partial(self._write, locks, entries, actions), grouped=not locks, patient=True
            )
            written.add_done_callback(partial(self._written, waiters))
        else:
            _release(waiters, None)

    def _write(
        self, locks: list[Action], entries: list[Entry], actions: list[Action], transaction: Transaction
    ) -> None:
        for lock in locks:
            lock(transaction)
        run = self._run
        log.append(transaction, run.session_id, run.id, entries, runs.lease(run.id, run.attempt))
        audit.record_calls(transaction, run, entries)
        for action in actions:
            action(transaction)

    def _written(self, waiters: list[asyncio.Future[None]], written: asyncio.Future[None]) -> None:
        self._writing = False
        if isinstance(error := written.exception(), Exception):
            self._failure = error
            self._on_failure(error)
            _release(waiters + self._waiters, error)
            return
        _release(waiters, None)
        if self._waiters:
            self.flush()
        else:
            self._linger()


def _release(waiters: list[asyncio.Future[None]], error: Exception | None) -> None:
    for waiter in waiters:
        if waiter.done():
            continue
        if error:
            waiter.set_exception(error)
        else:
            waiter.set_result(None)
