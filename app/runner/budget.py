"""Spend is reserved in the ledger before it is made, so a budget is a ceiling even with requests in parallel."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

from app.gateway import Model, Usage
from app.protocol.frames import Failure, FailureError
from app.runner.journal import Journal
from app.store import ledger
from app.store.database import Row
from app.store.tables import NANOS, TOKEN_COLUMNS, new_id

FEWEST_OUTPUT_TOKENS = 256
"""With less room than this, a reply would only be cut off."""


@dataclass(frozen=True)
class Reservation:
    id: str
    model: Model
    amount: int
    max_tokens: int
    began: float


class Budget:
    def __init__(self, journal: Journal, run: Row, limit_usd: float | None, totals: ledger.Totals) -> None:
        self._journal, self._run = journal, run
        self._limit = None if limit_usd is None else round(limit_usd * NANOS)
        self._spent = totals.sum("cost") + totals.sum("unconfirmed")
        self._reserved = 0
        self._freed = asyncio.Event()

    async def reserve(
        self, model: Model, purpose: str, prompt_tokens: int, max_tokens: int, searches: int
    ) -> Reservation:
        amount = 0
        if price := model.price:
            fixed = price.input_bound(prompt_tokens) + searches * price.search
            rate = price.output_rate(prompt_tokens)
            max_tokens = await self._affordable(fixed, rate, max_tokens)
            amount = fixed + rate * max_tokens
        reservation = Reservation(new_id("use"), model, amount, max_tokens, time.monotonic())
        self._reserved += amount
        self._journal.do(lambda t: ledger.reserve(t, self._run, reservation.id, model.id, purpose, amount))
        try:
            await self._journal.commit()
        except asyncio.CancelledError:
            self.settle(reservation, None)
            raise
        return reservation

    def settle(self, reservation: Reservation, usage: Usage | None) -> None:
        """No `usage` means that the provider refused the request, which costs nothing."""
        price = reservation.model.price
        cost = 0 if usage is None else price.cost(usage) if price else None
        tokens = {name: getattr(usage, name, 0) for name in TOKEN_COLUMNS}
        duration_ms = round((time.monotonic() - reservation.began) * 1000)
        self._journal.do(
            partial(ledger.settle, row_id=reservation.id, cost=cost, tokens=tokens, duration_ms=duration_ms)
        )
        self._release(reservation, cost or 0)

    def doubt(self, reservation: Reservation) -> None:
        self._journal.do(partial(ledger.doubt, row_id=reservation.id))
        self._release(reservation, reservation.amount)

    def check(self) -> None:
        """A provider may bill more input than any estimate. The run then stops before it acts on the reply."""
        if self._limit is not None and self._spent > self._limit:
            raise self._exhausted(self._limit)

    async def _affordable(self, fixed: int, rate: int, wanted: int) -> int:
        if self._limit is None:
            return wanted
        while True:
            left = self._limit - self._spent - fixed
            possible = min(wanted, left // rate) if rate else wanted
            if left < 0 or possible < min(wanted, FEWEST_OUTPUT_TOKENS):
                raise self._exhausted(self._limit)
            if possible * rate <= left - self._reserved:
                return possible
            # Only others' reservations are in the way. They mostly come back, so wait rather than cut the reply.
            self._freed.clear()
            await self._freed.wait()

    def _release(self, reservation: Reservation, cost: int) -> None:
        self._reserved -= reservation.amount
        self._spent += cost
        self._freed.set()

    def _exhausted(self, limit: int) -> FailureError:
        message = (
            f"The run has spent ${self._spent / NANOS:.4f} of its ${limit / NANOS:g} budget, which leaves too little "
            "for another request. Resume the session with a higher max_budget_usd to go on."
        )
        return FailureError(Failure("max_budget_usd", message))
