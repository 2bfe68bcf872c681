"""Hands work that falls due to the engine, which starts at first need, and does that work when the engine calls.

Work is safe to repeat and its row stays due until it is done, so whatever the engine loses is armed again.
"""

import asyncio
import concurrent.futures
import threading
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import structlog

from app.runner.automation import ticks, webhooks
from app.runner.automation.threads import aside
from app.runner.node import Node
from app.store import deliveries, due, nodes, schedules
from app.store.database import Transaction
from app.store.due import Due
from app.store.tables import now

if TYPE_CHECKING:
    from app.runner.automation.engine import Engine

SWEEP_S = 2.0
HORIZON = timedelta(seconds=10)
"""Work is armed no sooner than this before its time, so that a changed schedule leaves no timers behind."""

_WORK = {"tick": ticks.fire, "delivery": webhooks.deliver}
_logger = structlog.get_logger()


class Timers:
    def __init__(self, node: Node) -> None:
        self._node, self._loop = node, asyncio.get_running_loop()
        self._engine: Engine | None = None
        self._heard: list[Due] = []
        self._stirred = asyncio.Event()
        self._working: set[concurrent.futures.Future[None]] = set()
        self._gate = threading.Lock()
        self._open = True

    async def run(self) -> None:
        self._node.database.listeners.append(self._hear)
        sweep_at = 0.0
        try:
            while True:
                work, self._heard = self._heard, []
                self._stirred.clear()
                try:
                    if self._loop.time() >= sweep_at:
                        sweep_at = self._loop.time() + SWEEP_S
                        work += await self._sweep()
                    if work:
                        self._engine = self._engine or await aside(self._launch)
                        await aside(partial(self._engine.arm, work))
                except Exception:
                    _logger.exception("cannot arm schedules and webhooks yet")
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(sweep_at):
                        await self._stirred.wait()
        finally:
            await self._close()

    def _hear(self, signal: object) -> None:
        if isinstance(signal, Due) and signal.at < now() + HORIZON:
            self._heard.append(signal)
            self._stirred.set()

    async def _sweep(self) -> list[Due]:
        """Signals are only hints. This finds what was stored on another node, before a crash, or long ago."""

        def read(transaction: Transaction) -> list[Due]:
            soon = now() + HORIZON
            found = due.before(transaction, "tick", schedules.table, soon)
            return found + due.before(transaction, "delivery", deliveries.table, soon)

        work = await self._node.database.read(read)
        if self._engine:
            alive = {self._node.id, *(node.id for node in await self._node.database.read(nodes.listed) if node.alive)}
            await aside(partial(self._engine.mend, alive))
        return work

    def _launch(self) -> "Engine":
        from app.runner.automation.engine import Engine

        return Engine(self._node.settings, self._node.id, self._perform)

    def _perform(self, work: Due) -> None:
        """On one of the engine's threads."""
        with self._gate:
            if not self._open:
                return
            self._working.add(done := asyncio.run_coroutine_threadsafe(self._do(work), self._loop))
        with suppress(concurrent.futures.CancelledError):
            done.result()
        with self._gate:
            self._working.discard(done)

    async def _do(self, work: Due) -> None:
        try:
            # The engine's clock is the database's, which may be ahead of this node's.
            await asyncio.sleep((work.at - now()).total_seconds())
            await _WORK[work.kind](self._node, work)
        except Exception:
            _logger.exception("work failed and will be tried again", kind=work.kind, id=work.id)
        # Its place in the queue is free once the workflow has returned. Else the next would wait for a poll.
        self._loop.call_later(0.02, self._wake, work)

    def _wake(self, work: Due) -> None:
        if self._engine and self._open:
            self._engine.wake(work.kind)

    async def _close(self) -> None:
        with self._gate:
            self._open = False
            working = list(self._working)
        if working:
            await asyncio.wait(map(asyncio.wrap_future, working), timeout=0.2)
        for done in working:
            done.cancel()
        if self._engine:
            with suppress(TimeoutError):
                await asyncio.wait_for(aside(self._engine.close), 0.5)
