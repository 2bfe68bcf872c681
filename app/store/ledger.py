"""One row for each model request. Every cost and token total is a sum of these."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec
import sqlalchemy as sa

from app.protocol.base import Json
from app.store.database import Row, Transaction
from app.store.tables import NANOS, TOKEN_COLUMNS, ledger, tenants

_LIMITS = sa.select(tenants.c.limits).where(tenants.c.id == sa.bindparam("owner")).scalar_subquery()
_INSERT = ledger.insert().returning(_LIMITS)
_OPEN_ROW = (ledger.c.id == sa.bindparam("row")) & (ledger.c.state == "open")
_CLOSE = ledger.update().where(_OPEN_ROW)
_WITHDRAW = ledger.delete().where(_OPEN_ROW)
_ABANDON = (
    ledger.update()
    .where(ledger.c.session_id == sa.bindparam("session"), ledger.c.run_id == sa.bindparam("run"))
    .where(ledger.c.state == "open")
    .values(state="unconfirmed")
)


def _sum(column: sa.ColumnElement[int], name: str) -> sa.Label[int]:
    return sa.cast(sa.func.coalesce(sa.func.sum(column), 0), sa.BigInteger).label(name)


SUMS = [
    *(_sum(ledger.c[name], name) for name in (*TOKEN_COLUMNS, "cost", "duration_ms")),
    _sum(sa.case((ledger.c.state == "unconfirmed", ledger.c.reserved), else_=0), "unconfirmed"),
    _sum(sa.case((ledger.c.cost.is_(None), 1), else_=0), "unpriced"),
]
_BY_MODEL = sa.select(ledger.c.run_id, ledger.c.model, *SUMS).group_by(ledger.c.run_id, ledger.c.model)
_OF_RUN = _BY_MODEL.where(ledger.c.session_id == sa.bindparam("session"), ledger.c.run_id == sa.bindparam("run"))


@dataclass(frozen=True)
class Totals:
    by_model: Sequence[Row] = ()

    def sum(self, name: str) -> int:
        return sum(getattr(row, name) for row in self.by_model)

    @property
    def cost_usd(self) -> float | None:
        """None where a model with no known price was used."""
        return None if self.sum("unpriced") else self.sum("cost") / NANOS

    @property
    def usage(self) -> Json:
        usage: Json = {name: self.sum(name) for name in TOKEN_COLUMNS}
        usage["server_tool_use"] = {"web_search_requests": usage.pop("web_search_requests")}
        return usage


def reserve(
    transaction: Transaction, run: Row, row_id: str, model: str, purpose: str, amount: int | None, at: datetime
) -> Json:
    """No `amount` means no known price. Returns the tenant's limits, which so take no statement of their own."""
    owner = {"tenant": run.tenant, "run_id": run.id, "session_id": run.session_id, "user": run.user}
    request = {"id": row_id, "model": model, "purpose": purpose, "profile": run.profile, "at": at}
    money = {"state": "open", "reserved": amount or 0, "cost": None if amount is None else 0}
    [(limits,)] = transaction.write(_INSERT, owner | request | money | {"owner": run.tenant}).fetchall()
    return msgspec.json.decode(limits, type=Json)


def withdraw(transaction: Transaction, row_id: str) -> None:
    """Drops a reservation whose request was never sent."""
    transaction.execute(_WITHDRAW, {"row": row_id})


def settle(transaction: Transaction, row_id: str, cost: int | None, tokens: dict[str, int], duration_ms: int) -> None:
    transaction.write(_CLOSE, {"row": row_id, "state": "settled", "cost": cost, "duration_ms": duration_ms, **tokens})


def doubt(transaction: Transaction, row_id: str) -> None:
    """The stream was cut, so what the provider billed is unknown and the reservation stands."""
    transaction.execute(_CLOSE, {"row": row_id, "state": "unconfirmed"})


def abandon(transaction: Transaction, run: Row) -> None:
    """Doubts the requests that a stopped supervisor left open."""
    transaction.write(_ABANDON, {"session": run.session_id, "run": run.id})


def of_run(transaction: Transaction, run: Row) -> Totals:
    return Totals(transaction.execute(_OF_RUN, {"session": run.session_id, "run": run.id}).all())


def page(transaction: Transaction, run: Row, after: str | None, limit: int) -> Sequence[Row]:
    """A run's requests, oldest first."""
    query = sa.select(ledger).where(ledger.c.session_id == run.session_id, ledger.c.run_id == run.id)
    if after:
        query = query.where(ledger.c.id > after)
    return transaction.execute(query.order_by(ledger.c.id).limit(limit)).all()


def of_runs(transaction: Transaction, runs: Sequence[Row]) -> defaultdict[str, Totals]:
    sessions, ids = {run.session_id for run in runs}, {run.id for run in runs}
    rows = defaultdict[str, list[Row]](list)
    for row in transaction.execute(_BY_MODEL.where(ledger.c.session_id.in_(sessions), ledger.c.run_id.in_(ids))):
        rows[row.run_id].append(row)
    return defaultdict(Totals, {run_id: Totals(found) for run_id, found in rows.items()})


def of_sessions(transaction: Transaction, session_ids: Iterable[str]) -> defaultdict[str, Totals]:
    query = sa.select(ledger.c.session_id, *SUMS).where(ledger.c.session_id.in_(session_ids))
    rows = transaction.execute(query.group_by(ledger.c.session_id))
    return defaultdict(Totals, {row.session_id: Totals([row]) for row in rows})
