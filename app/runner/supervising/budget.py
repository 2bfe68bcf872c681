"""Spend is reserved in the ledger before it is made, so a budget is a ceiling even with requests in parallel.

The run's own budget is counted here, since one supervisor makes all its requests. Those that it shares with other runs
are read from the ledger, under the tenant's lock, in the transaction that reserves.
"""

import asyncio
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Final

from app.gateway import Model, Usage
from app.protocol.frames import Failure, FailureError
from app.runner.accepting.checks import unpriced
from app.runner.plan import Plan
from app.runner.supervising.journal import Journal
from app.store import ledger, spend
from app.store.database import Row, Transaction
from app.store.tables import NANOS, TOKEN_COLUMNS, new_id, now
from app.store.telemetry import Billed

FEWEST_OUTPUT_TOKENS = 256
"""With less room than this, a reply would only be cut off."""

SHORTEST_WAIT_S, LONGEST_WAIT_S = 0.02, 0.5
"""Between looks at what other runs have reserved."""


@dataclass(frozen=True)
class Quote:
    """The most that a request can cost: `fixed`, and `rate` for each token of output."""

    fixed: int
    rate: int
    max_tokens: int

    @property
    def amount(self) -> int:
        return self.fixed + self.rate * self.max_tokens

    @property
    def least(self) -> int:
        return self.fixed + self.rate * min(self.max_tokens, FEWEST_OUTPUT_TOKENS)

    def within(self, left: int) -> "Quote":
        """`left` must be `least` or more."""
        return self if self.amount <= left else Quote(self.fixed, self.rate, (left - self.fixed) // self.rate)


@dataclass(frozen=True)
class Reservation:
    id: str
    model: Model
    amount: int
    max_tokens: int
    began: float


@dataclass(frozen=True)
class _Verdict:
    """With neither a grant nor a refusal, the request has to try again."""

    shared: bool
    granted: Quote | None = None
    refusal: str | None = None


class Budget:
    def __init__(self, journal: Journal, run: Row, plan: Plan, totals: ledger.Totals) -> None:
        assert plan.options.max_budget_usd is not None, "planning gives every run a budget"
        self._journal, self._run, self._asked = journal, run, plan.budget_asked
        self._limit = round(plan.options.max_budget_usd * NANOS)
        self._spent = totals.sum("cost") + totals.sum("unconfirmed")
        self._reserved = 0
        self._freed = asyncio.Event()
        self._shared = False
        """Whether a shared budget applied at the last request."""
        self._turn = asyncio.Lock()

    async def reserve(
        self, model: Model, purpose: str, prompt_tokens: int, max_tokens: int, searches: int
    ) -> Reservation:
        quote = Quote(0, 0, max_tokens)
        if price := model.price:
            fixed = price.input_bound(prompt_tokens) + searches * price.search
            quote = Quote(fixed, price.output_rate(prompt_tokens), max_tokens)
        elif self._asked:
            raise FailureError(Failure("model_unpriced", unpriced(model.id, "max_budget_usd")))
        if not self._shared and (reservation := await self._try(model, purpose, quote, locked=False)):
            return reservation
        # One at a time, so that a run with many subagents asks the database no more often than any other.
        async with self._turn:
            wait_s = SHORTEST_WAIT_S
            while not (reservation := await self._try(model, purpose, quote, locked=True)):
                self._freed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait_s * random.uniform(0.5, 1)):
                        await self._freed.wait()
                wait_s = min(2 * wait_s, LONGEST_WAIT_S)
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
        outcome: Final = "succeeded" if usage else "failed"
        self._announce(Billed(reservation.model.id, price is not None, outcome, cost or 0, tokens, duration_ms))
        self._release(reservation.amount, cost or 0)

    def doubt(self, reservation: Reservation) -> None:
        self._journal.do(partial(ledger.doubt, row_id=reservation.id))
        self._announce(Billed(reservation.model.id, reservation.model.price is not None, "unconfirmed"))
        self._release(reservation.amount, reservation.amount)

    def check(self) -> None:
        """A provider may bill more input than any estimate. The run then stops before it acts on the reply."""
        if self._spent > self._limit:
            raise self._exhausted()

    async def _try(self, model: Model, purpose: str, quote: Quote, *, locked: bool) -> Reservation | None:
        quote, row_id = await self._affordable(quote), new_id("use")
        self._reserved += quote.amount
        try:
            verdict = await self._journal.result_of(
                partial(self._claim, row_id, model, purpose, quote, locked),
                first=partial(spend.lock, tenant_id=self._run.tenant) if locked else None,
            )
        except asyncio.CancelledError:
            self._journal.do(partial(ledger.withdraw, row_id=row_id))
            self._release(quote.amount)
            raise
        self._shared, granted = verdict.shared, verdict.granted
        if granted != quote:
            self._release(quote.amount - (granted.amount if granted else 0))
        if verdict.refusal:
            raise FailureError(Failure("max_budget_usd", verdict.refusal))
        return Reservation(row_id, model, granted.amount, granted.max_tokens, time.monotonic()) if granted else None

    def _claim(
        self, row_id: str, model: Model, purpose: str, quote: Quote, locked: bool, transaction: Transaction
    ) -> _Verdict:
        """Reserves first and looks at the limits after, which is a single statement for a tenant that has none."""
        run, at = self._run, now()
        reserve = partial(ledger.reserve, transaction, run, row_id, model.id, purpose, at=at)
        caps = spend.caps(run.tenant, reserve(quote.amount if model.price else None), run.user, at)
        if not caps:
            return _Verdict(shared=False, granted=quote)
        if not model.price:
            verdict = _Verdict(True, refusal=unpriced(model.id, caps[0].name))
        else:
            verdict = _share(transaction, caps, quote) if locked else _Verdict(True)
        if verdict.granted != quote:
            ledger.withdraw(transaction, row_id)
            if verdict.granted:
                reserve(verdict.granted.amount)
        return verdict

    async def _affordable(self, quote: Quote) -> Quote:
        while True:
            left = self._limit - self._spent
            if left < quote.least:
                raise self._exhausted()
            if (possible := quote.within(left)).amount <= left - self._reserved:
                return possible
            # Only others' reservations are in the way. They mostly come back, so wait rather than cut the reply.
            self._freed.clear()
            await self._freed.wait()

    def _announce(self, billed: Billed) -> None:
        self._journal.do(lambda transaction: transaction.after(billed))

    def _release(self, amount: int, cost: int = 0) -> None:
        self._reserved -= amount
        self._spent += cost
        self._freed.set()

    def _exhausted(self) -> FailureError:
        message = (
            f"The run has spent ${self._spent / NANOS:.4f} of its ${self._limit / NANOS:g} budget, which leaves too "
            "little for another request. Resume the session to go on with a new budget."
        )
        return FailureError(Failure("max_budget_usd", message))


def _share(transaction: Transaction, caps: Sequence[spend.Cap], quote: Quote) -> _Verdict:
    """Decides by the rule of `Budget._affordable`. The ledger already holds the quote, as if it were granted."""
    standings = [spend.standing(transaction, cap) for cap in caps]
    if short := next((standing for standing in standings if standing.left < quote.least), None):
        spend.note_shortfall(transaction, short, quote.least)
        return _Verdict(True, refusal=short.refusal())
    possible = quote.within(min(standing.left for standing in standings))
    room = min(standing.left - standing.reserved for standing in standings) + quote.amount
    return _Verdict(True, possible if possible.amount <= room else None)
