"""A node's right to have workers, which each heartbeat renews. Without it, other nodes may be taking its runs over."""

import asyncio
import math
import time

from app.runner.confining.workers import Workers


class Lease:
    """It is endless until it is first renewed, and on SQLite it never is."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._until, self._regained_at = math.inf, -math.inf
        self._renewed = asyncio.Event()

    def renew(self, until: float) -> None:
        now = time.monotonic()
        if now >= self._until:
            self._regained_at = now
        self._until = until
        self._workers.lease(until - now)
        self._renewed.set()

    async def held(self) -> float:
        """Waits for the lease and returns the time. A lapse kills only the workers of that moment, not later ones."""
        while (now := time.monotonic()) >= self._until:
            self._renewed.clear()
            await self._renewed.wait()
        return now

    def lapsed_since(self, moment: float) -> bool:
        return self._regained_at > moment or time.monotonic() >= self._until
