"""Ends streams and long waits once their key is revoked or their token has expired."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import structlog
from fastapi import Response
from starlette import types

from app.api.auth import Caller, unauthorized
from app.protocol.problems import Problem
from app.store import keys
from app.store.database import Database

CHECK_EVERY_S = 1


class Lapses:
    """One query a second covers all that is open on this node, and none is made while nothing is."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._open: dict[asyncio.Timeout, str] = {}
        self._checking: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def while_valid(self, caller: Caller) -> AsyncIterator[None]:
        """Cuts its body short with a 401."""
        try:
            async with asyncio.timeout(caller.token.expires_at - time.time() if caller.token else None) as lapse:
                if caller.key_id:
                    self._open[lapse] = caller.key_id
                    self._checking = self._checking or asyncio.create_task(self._check())
                try:
                    yield
                finally:
                    self._open.pop(lapse, None)
        except TimeoutError:
            if not lapse.expired():
                raise
            raise unauthorized("The key was revoked, or the token expired, during this request.") from None

    async def _check(self) -> None:
        while self._open:
            await asyncio.sleep(CHECK_EVERY_S)
            asked = set(self._open.values())
            try:
                revoked = asked - await self._database.read(partial(keys.live, key_ids=asked))
            except Exception as error:
                structlog.get_logger().warning("cannot check open streams' keys", error=type(error).__name__)
                continue
            for lapse, key_id in self._open.items():
                if key_id in revoked and not lapse.expired():
                    lapse.reschedule(0)
        self._checking = None


class LapsingStream(Response):
    """An event stream that closes in good order when its caller lapses. Reconnecting then gets the 401."""

    def __init__(self, stream: Response, lapses: Lapses, caller: Caller) -> None:
        self._stream, self._lapses, self._caller = stream, lapses, caller

    async def __call__(self, scope: types.Scope, receive: types.Receive, send: types.Send) -> None:
        under_way = False

        async def watched(message: types.Message) -> None:
            nonlocal under_way
            under_way = message["type"] == "http.response.start" or message.get("more_body", False)
            await send(message)

        try:
            async with self._lapses.while_valid(self._caller):
                await self._stream(scope, receive, watched)
        except Problem as problem:
            if problem.status != 401 or not under_way:
                raise
            await send({"type": "http.response.body"})
