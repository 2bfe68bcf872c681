"""Webhook deliveries. One commits with the change of status that it reports, so no crash loses it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from app.protocol.base import Json
from app.protocol.log import ENDED, Status
from app.protocol.problems import not_found
from app.store.database import Row, Transaction
from app.store.due import Due
from app.store.tables import Id, JsonText, Time, Words, metadata, new_id, now, partial_index

State = Literal["pending", "delivered", "failed"]

KEPT_ATTEMPTS = 50

table = sa.Table(
    "deliveries",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("tenant", Id, nullable=False),
    sa.Column("run_id", Id, nullable=False),
    sa.Column("session_id", Id, nullable=False),
    sa.Column("run_status", sa.Text, nullable=False),
    sa.Column("url", Words, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False, doc="Since it was made or last redelivered"),
    sa.Column("due_at", Time, doc="The next attempt. Set while it is pending"),
    sa.Column("created_at", Time, nullable=False),
    sa.Column("attempts", JsonText, nullable=False),
    sa.Index("deliveries_by_age", "tenant", "id"),
    sa.Index("deliveries_by_status", "tenant", "status", "id"),
    sa.Index("deliveries_by_run", "run_id"),
    partial_index("deliveries_due", "due_at", where="due_at IS NOT NULL"),
)

_INSERT = table.insert()
_UPDATE = table.update().where(table.c.id == sa.bindparam("delivery"))


def note(transaction: Transaction, run: Row, status: Status) -> None:
    """Call it at each change of status, with the row as it was before."""
    webhook = run.plan.get("webhook")
    if webhook and status != run.status and (status == "waiting" or status in ENDED):
        due = Due("delivery", new_id("dlv"), run.tenant, now())
        about = {"tenant": run.tenant, "run_id": run.id, "session_id": run.session_id, "run_status": status}
        fresh = {"status": "pending", "failures": 0, "attempts": [], "due_at": due.at, "created_at": due.at}
        transaction.execute(_INSERT, {"id": due.id, "url": webhook["url"]} | about | fresh)
        transaction.after(due)


def find(transaction: Transaction, delivery_id: str, *, lock: bool = False) -> Row | None:
    query = sa.select(table).where(table.c.id == delivery_id)
    return transaction.execute(query.with_for_update() if lock else query).first()


def get(transaction: Transaction, delivery_id: str, tenant: str) -> Row:
    delivery = find(transaction, delivery_id)
    if delivery is None or delivery.tenant != tenant:
        raise not_found("delivery")
    return delivery


def page(
    transaction: Transaction, tenant: str, run_id: str | None, status: State | None, before: str | None, limit: int
) -> Sequence[Row]:
    wanted = {"tenant": tenant, "run_id": run_id, "status": status}
    query = sa.select(table).filter_by(**{name: value for name, value in wanted.items() if value is not None})
    if before:
        query = query.where(table.c.id < before)
    return transaction.execute(query.order_by(table.c.id.desc()).limit(limit)).all()


def record_attempt(transaction: Transaction, due: Due, attempt: Json, status: State, retry_at: datetime | None) -> None:
    """Every attempt is logged, but one that a redelivery or another node overtook does not decide what follows."""
    if delivery := find(transaction, due.id, lock=True):
        values: Json = {"attempts": [*delivery.attempts, attempt][-KEPT_ATTEMPTS:]}
        if delivery.due_at == due.at:
            values |= {"status": status, "failures": delivery.failures + (status != "delivered"), "due_at": retry_at}
            if retry_at:
                transaction.after(Due("delivery", due.id, due.tenant, retry_at))
        transaction.execute(_UPDATE, {"delivery": due.id, **values})


def restart(transaction: Transaction, delivery: Row) -> None:
    due = Due("delivery", delivery.id, delivery.tenant, now())
    transaction.execute(_UPDATE, {"delivery": due.id, "status": "pending", "failures": 0, "due_at": due.at})
    transaction.after(due)


def delete_settled(transaction: Transaction, tenant: str, before: datetime, limit: int) -> int:
    old = sa.select(table.c.id).where(table.c.tenant == tenant, table.c.created_at < before, table.c.due_at.is_(None))
    return transaction.execute(table.delete().where(table.c.id.in_(old.limit(limit)))).rowcount
