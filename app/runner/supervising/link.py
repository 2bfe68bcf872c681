"""Serves one worker: records what it reports, carries out its calls and tells it the news."""

import asyncio
from collections.abc import Coroutine
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from app.protocol.base import Json
from app.protocol.channel import BadFrameError, Channel
from app.protocol.frames import (
    Answer,
    AskCaller,
    AskModel,
    Call,
    Commit,
    Ending,
    FailureError,
    Finish,
    Report,
    Tell,
)
from app.protocol.log import Cancelled, Changed, Logged, News, Notice, Status
from app.runner.supervising.allowance import Allowance
from app.runner.supervising.clock import Clock
from app.runner.supervising.journal import Journal
from app.runner.supervising.run_files import RunFiles
from app.runner.supervising.services import Services
from app.store import requests, runs
from app.store.database import Row, Transaction

MOST_OPEN_CALLS = 10_000
MOST_CALLS_AT_WORK = 128
"""Each holds a request or an answer in memory, so the others wait."""
MOST_BACKLOG = 1_000
MOST_WARNINGS = 500
"""On the run itself. Its stream has them all."""


@dataclass(frozen=True)
class Pause:
    """The run gives up its worker without ending."""

    parked: bool = False
    crash: str | None = None


Stop = Ending | Pause


class Link:
    def __init__(
        self, run: Row, journal: Journal, files: RunFiles, services: Services, clock: Clock, stop: asyncio.Future[Stop]
    ) -> None:
        self._run, self._journal, self._services, self._clock, self._stop = run, journal, services, clock, stop
        self._files = files
        self._channel: Channel[Report] | None = None
        self._early_news: list[Logged] = []
        self._tasks: set[asyncio.Task[Any]] = set()
        self._answering: dict[int, asyncio.Task[None]] = {}
        self._allowance = Allowance()
        self._at_work = asyncio.Semaphore(MOST_CALLS_AT_WORK)
        self._blocked = False
        self._draining = False
        self.seen = 0

    async def serve(self, channel: Channel[Report]) -> None:
        """Returns when the worker is gone."""
        self._channel = channel
        for logged in self._early_news:
            channel.send(Tell(logged))
        while (report := await channel.receive()) and not self._stop.done():
            self._allowance.admit(report)
            await self._files.back(report.entries)
            self._take(report)
            if self._journal.backlog > MOST_BACKLOG:
                await self._journal.commit()

    def hear(self, logged: Logged) -> None:
        if logged.run_id != self._run.id or not isinstance(news := logged.entry, News):
            return
        if isinstance(news, Cancelled):
            self.stop(Pause())
        elif isinstance(news, Changed) and news.model:
            self._services.switch_model(news.model)
        if self._channel:
            self._channel.send(Tell(logged))
        else:
            self._early_news.append(logged)

    def drain(self) -> None:
        """Hands the run on at the next moment at which nothing is lost by it."""
        self._draining = True
        if self._blocked:
            self.stop(Pause(parked=True))

    def stop(self, why: Stop) -> None:
        if not self._stop.done():
            self._stop.set_result(why)

    def fail(self, error: BaseException) -> None:
        if not self._stop.done():
            self._stop.set_exception(error)

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs `work` until the link closes. A failure of it stops the attempt."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._finished)
        return task

    async def close(self) -> None:
        if self._channel:
            self._channel.close()
        if tasks := list(self._tasks):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)

    def _take(self, report: Report) -> None:
        self._journal.add(*self._services.screened(report.entries))
        if warnings := [
            entry.fields for entry in report.entries if isinstance(entry, Notice) and entry.subtype == "warning"
        ]:
            self._journal.do(partial(self._add_warnings, warnings))
        for number, call in report.calls:
            self._dispatch(number, call)
        for number in report.dropped_calls:
            if task := self._answering.pop(number, None):
                task.cancel()
        for key in report.dropped_keys:
            self._journal.do(partial(requests.withdraw, run=self._run, key=key))
        if report.blocked != self._blocked or (report.blocked and report.seen != self.seen):
            self._journal.do(partial(self._set_status, report.blocked, report.seen))
        self._blocked, self.seen = report.blocked, report.seen
        self._clock.set(waiting=report.blocked, may_park=not report.holding)
        if report.blocked:
            self._journal.flush()
            if self._draining:
                self.stop(Pause(parked=True))

    def _dispatch(self, number: int, call: Call) -> None:
        if len(self._tasks) > MOST_OPEN_CALLS:
            raise BadFrameError("too many calls are open")
        match call:
            case Finish():
                self.stop(self._services.screened_ending(call.ending))
            case AskCaller():
                if posting := self._services.callbacks.ask(call):
                    self.start(posting)
            case AskModel() if self._draining and not self._answering:
                self.stop(Pause())
            case _:
                self._answering[number] = self.start(self._answer(number, call))

    async def _answer(self, number: int, call: Call) -> None:
        async with nullcontext() if isinstance(call, Commit) else self._at_work:
            try:
                answer = Answer(number, await self._services.carry_out(call))
            except FailureError as error:
                if isinstance(call, Commit):
                    raise
                answer = Answer(number, failure=error.failure)
            self._answering.pop(number, None)
            if self._channel:
                self._channel.send(answer)
                with suppress(ConnectionError):  # Answers must not pile up for a worker that does not read.
                    await self._channel.drain()

    def _set_status(self, blocked: bool, seen: int, transaction: Transaction) -> None:
        run = runs.get(transaction, self._run.id)
        status: Status = "waiting" if blocked and run.news_seq <= seen else "running"
        if status != run.status:
            runs.move(transaction, run, status)

    def _add_warnings(self, warnings: list[Json], transaction: Transaction) -> None:
        known = runs.get(transaction, self._run.id).warnings
        runs.update(transaction, self._run.id, warnings=(known + warnings)[:MOST_WARNINGS])
