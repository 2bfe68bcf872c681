"""The agent's Host, over the socket to its supervisor."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import msgspec

from app.agent.position import State
from app.protocol.channel import Channel
from app.protocol.frames import (
    Answer,
    AskAside,
    AskCaller,
    AskModel,
    Call,
    CallMcp,
    Commit,
    Ending,
    FailureError,
    Fetch,
    Finish,
    Order,
    Report,
    Summarize,
    Tell,
)
from app.protocol.log import Closed, Logged, News, Reply, Returned, WorkerEntry

_HOLD_CHECK_S = 1
_SETTLING_PASSES = 8
"""A task that another has just started or woken goes on a few passes of the event loop later. Until then the run only
looks blocked, and parking it would leave that task's work undone."""


class SocketHost:
    def __init__(self, channel: Channel[Order], state: State) -> None:
        self._channel, self._state = channel, state
        self.holding: Callable[[], bool] = lambda: False
        self._loop = asyncio.get_running_loop()
        self._ids = count(1)
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self._news = asyncio.Event()
        self._report = Report()
        self._reported = (0, False, False)
        self._due = False
        self._passes = 0
        self._recheck: asyncio.TimerHandle | None = None
        self._seen = 0
        self._busy = 0
        self._awaited_clients = 0

    def hear(self, logged: Logged) -> None:
        self._state.apply(logged)
        if isinstance(logged.entry, News):
            self._seen = logged.seq
            self._news.set()
            self._news.clear()
            self._send_soon()

    async def listen(self) -> None:
        """Returns when the supervisor is gone."""
        while order := await self._channel.receive():
            if isinstance(order, Tell):
                self.hear(order.logged)
            elif isinstance(order, Answer) and (waiter := self._answers.get(order.id)) and not waiter.done():
                if order.failure:
                    waiter.set_exception(FailureError(order.failure))
                else:
                    waiter.set_result(order.value)

    def record(self, *entries: WorkerEntry) -> None:
        if any(map(_has_media, entries)) and any(map(_has_media, self._report.entries)):
            self._send()  # Many images together would be too large for one frame.
        for entry in entries:
            if (agent := getattr(entry, "agent", None)) is not None:
                self._state.positions[agent].apply(entry)
        self._report.entries += entries
        self._send_soon()

    def commit(self) -> asyncio.Future[None]:
        committed = self._call(Commit())
        self._send()
        return committed

    async def ask_model(self, call: AskModel) -> Reply:
        reply = msgspec.convert(await self._call(call), Reply)
        self._state.positions[call.agent].apply(reply)
        return reply

    async def call_out(self, call: Summarize | AskAside | CallMcp | Fetch) -> Any:
        return await self._call(call)

    async def ask_caller(self, call: AskCaller, *, client: bool) -> Closed:
        if call.key not in self._state.closed:
            self._post(call)
            with self._awaiting_client() if client else self.working():
                try:
                    while call.key not in self._state.closed:
                        await self.news()
                except asyncio.CancelledError:
                    self._report.dropped_keys.append(call.key)
                    raise
        return self._state.closed.pop(call.key)

    async def news(self) -> None:
        await self._news.wait()

    def finish(self, ending: Ending) -> None:
        """Sent at once: news that came a moment later would pass for seen."""
        self._post(Finish(ending))
        self._send()

    @contextmanager
    def working(self) -> Iterator[None]:
        self._busy += 1
        self._send_soon()
        try:
            yield
        finally:
            self._busy -= 1
            self._send_soon()

    @contextmanager
    def _awaiting_client(self) -> Iterator[None]:
        self._awaited_clients += 1
        try:
            yield
        finally:
            self._awaited_clients -= 1
            self._send_soon()

    def _call(self, call: Call) -> asyncio.Future[Any]:
        def done(answer: asyncio.Future[Any]) -> None:
            del self._answers[number]
            if answer.cancelled() and not isinstance(call, Commit):
                self._report.dropped_calls.append(number)
            self._send_soon()

        number = self._post(call)
        self._answers[number] = answer = self._loop.create_future()
        answer.add_done_callback(done)
        return answer

    def _post(self, call: Call) -> int:
        self._report.calls.append((number := next(self._ids), call))
        self._send_soon()
        return number

    def _send_soon(self) -> None:
        """Waits for the running task to pause, so that what it records together is committed together."""
        self._passes = _SETTLING_PASSES
        if not self._due:
            self._due = True
            self._loop.call_soon(self._send_when_settled)

    def _send_when_settled(self) -> None:
        if self._blocked and self._passes:
            self._passes -= 1
            self._loop.call_soon(self._send_when_settled)
        else:
            self._send()

    @property
    def _blocked(self) -> bool:
        return self._awaited_clients > 0 and not (self._busy or self._answers)

    def _send(self) -> None:
        report, self._due = self._report, False
        report.seen, report.blocked = self._seen, self._blocked
        report.holding = report.blocked and self.holding()
        standing = (report.seen, report.blocked, report.holding)
        if report.entries or report.calls or report.dropped_calls or report.dropped_keys or standing != self._reported:
            self._channel.send(report)
            self._report, self._reported = Report(), standing
        if self._recheck:
            self._recheck.cancel()
        self._recheck = self._loop.call_later(_HOLD_CHECK_S, self._send) if report.holding else None


def _has_media(entry: WorkerEntry) -> bool:
    return isinstance(entry, Returned) and isinstance(entry.content, list)
