"""The budgets that runs share: a tenant's for the month and an end user's for the day, both in UTC.

There is no counter. What is used is summed from the ledger at each check, so a limit may come, change or go freely.
"""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

import sqlalchemy as sa

from app.protocol.base import Json
from app.protocol.problems import Problem
from app.store.database import Transaction
from app.store.dialects import upsert
from app.store.rollups import MEASURES, PENDING, day_usage, run_usage
from app.store.tables import NANOS, Id, Time, Words, ledger, metadata, now

TOO_LITTLE_TO_START = NANOS // 10_000
"""A reservation that takes all there is still leaves less than the price of a token."""

ENOUGH_TO_START = NANOS // 4
"""With this much left a new run is accepted, even though a larger request did not fit."""

shortfalls = sa.Table(
    "shortfalls",
    metadata,
    sa.Column("tenant", Id, primary_key=True),
    sa.Column("user", Words, primary_key=True, doc="Empty for the tenant's own budget"),
    sa.Column("since", sa.Date, nullable=False, doc="The first day of the period"),
    sa.Column("needed", sa.BigInteger, nullable=False, doc="By the latest request that did not fit"),
)


def _standing(rollup: sa.Table, *whose: str) -> sa.Select[int, int, int]:
    """One statement, so that a row being rolled up is counted exactly once."""

    def owned(table: sa.Table, names: tuple[str, ...] = whose) -> list[sa.ColumnElement[bool]]:
        return [table.c[name] == sa.bindparam(name) for name in names]

    def total(amount: sa.ColumnElement[int]) -> sa.ColumnElement[int]:
        return sa.cast(sa.func.coalesce(sa.func.sum(amount), 0), sa.BigInteger)

    since = sa.bindparam("since", type_=sa.Date)
    earlier = sa.select(total(rollup.c.cost + rollup.c.unconfirmed)).where(*owned(rollup), rollup.c.day >= since)
    needed = sa.select(shortfalls.c.needed).where(*owned(shortfalls, ("tenant", "user")), shortfalls.c.since == since)
    return sa.select(
        total(MEASURES["cost"] + MEASURES["unconfirmed"]) + earlier.scalar_subquery(),
        total(sa.case((ledger.c.state == "open", ledger.c.reserved), else_=0)),
        sa.func.coalesce(needed.scalar_subquery(), 0),
    ).where(PENDING, *owned(ledger), ledger.c.at >= sa.bindparam("start", type_=Time))


_OF_TENANT = _standing(day_usage, "tenant")
_OF_USER = _standing(run_usage, "tenant", "user")


@dataclass(frozen=True)
class Cap:
    """A limit as it applies to one run, in the period that holds a given moment."""

    name: str
    limit: int
    tenant: str
    user: str
    since: date
    resets_at: datetime


@dataclass(frozen=True)
class Standing:
    cap: Cap
    spent: int
    """With what is unconfirmed."""
    reserved: int
    needed: int

    @property
    def left(self) -> int:
        return self.cap.limit - self.spent

    @property
    def exhausted(self) -> bool:
        """Reservations keep the last cent from being spent, so a budget is also used up once a request did not fit."""
        return self.left < max(TOO_LITTLE_TO_START, min(self.needed, ENOUGH_TO_START))

    def refusal(self) -> str:
        cap = self.cap
        who = f"The user {cap.user!r}" if cap.user else "The tenant"
        return (
            f"{who} has spent ${self.spent / NANOS:.4f} of the ${cap.limit / NANOS:.10g} that {cap.name} allows, which "
            f"leaves too little for another request. It resets at {_rfc3339(cap.resets_at)}, or an admin can raise it."
        )


def caps(tenant_id: str, limits: Json, user: str | None, at: datetime) -> list[Cap]:
    found = []
    if (usd := limits.get("monthly_usd")) is not None:
        first = at.date().replace(day=1)
        following = (first + timedelta(days=31)).replace(day=1)
        found.append(Cap("monthly_usd", round(usd * NANOS), tenant_id, "", first, midnight(following)))
    if (usd := limits.get("user_daily_usd")) is not None and user:
        tomorrow = midnight(at.date() + timedelta(days=1))
        found.append(Cap("user_daily_usd", round(usd * NANOS), tenant_id, user, at.date(), tomorrow))
    return found


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def lock(transaction: Transaction, tenant_id: str) -> None:
    """Held from reading a standing to reserving against it. It comes before the admission lock and any session's."""
    transaction.lock(f"runyard.spend.{tenant_id}")


def standing(transaction: Transaction, cap: Cap) -> Standing:
    values = {"tenant": cap.tenant, "user": cap.user, "since": cap.since, "start": midnight(cap.since)}
    return Standing(cap, *transaction.execute(_OF_USER if cap.user else _OF_TENANT, values).one())


def note_shortfall(transaction: Transaction, short: Standing, needed: int) -> None:
    """A request that the whole limit could not hold says nothing about cheaper ones, and is not noted."""
    cap = short.cap
    if needed <= cap.limit:
        replacing = upsert(transaction, shortfalls, lambda _, new: {"since": new.since, "needed": new.needed})
        transaction.execute(replacing, {"tenant": cap.tenant, "user": cap.user, "since": cap.since, "needed": needed})


def require_funds(transaction: Transaction, tenant_id: str, limits: Json, user: str | None) -> None:
    """Refuses a new run for a tenant or user whose budget is used up."""
    at = now()
    for cap in caps(tenant_id, limits, user, at):
        if (found := standing(transaction, cap)).exhausted:
            extra = {"limit": cap.name, "limit_usd": cap.limit / NANOS, "spent_usd": found.spent / NANOS}
            extra["resets_at"] = _rfc3339(cap.resets_at)
            wait = {"retry-after": str(math.ceil((cap.resets_at - at).total_seconds()))}
            raise Problem(402, "budget_exhausted", found.refusal(), headers=wait, extra=extra)


def _rfc3339(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"
