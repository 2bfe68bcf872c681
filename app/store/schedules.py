"""Schedules, and what became of their latest ticks."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from app.protocol.problems import not_found
from app.store.database import Row, Transaction
from app.store.due import Due
from app.store.tables import Id, JsonText, Time, Words, metadata, new_id, now, partial_index

KEPT_TICKS = 100

table = sa.Table(
    "schedules",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("tenant", Id, nullable=False),
    sa.Column("name", Words),
    sa.Column("cron", sa.Text, nullable=False),
    sa.Column("timezone", sa.Text, nullable=False),
    sa.Column("overlap", sa.Text, nullable=False),
    sa.Column("missed", sa.Text, nullable=False),
    sa.Column("paused", sa.Boolean, nullable=False),
    sa.Column("due_at", Time, doc="The first tick that has no outcome yet. Null while it is paused"),
    sa.Column("last_run_id", Id),
    sa.Column("created_at", Time, nullable=False),
    sa.Column("updated_at", Time, nullable=False),
    sa.Column("shown_run", JsonText, nullable=False, doc="The body without header values, variables and file contents"),
    sa.Column("run", sa.Text, nullable=False, doc="The body of POST /runs, as it was given, sealed"),
    sa.Index("schedules_by_age", "tenant", "id"),
    partial_index("schedules_due", "due_at", where="due_at IS NOT NULL"),
)

ticks = sa.Table(
    "ticks",
    metadata,
    sa.Column("schedule_id", Id, primary_key=True),
    sa.Column("id", Id, primary_key=True),
    sa.Column("tenant", Id, nullable=False),
    sa.Column("at", Time, nullable=False),
    sa.Column("manual", sa.Boolean, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("run_id", Id),
    sa.Column("code", sa.Text),
    sa.Column("detail", Words),
)

_SHOWN = sa.select(*(column for column in table.c if column.name != "run"))


def find(transaction: Transaction, schedule_id: str, *, lock: bool = False) -> Row | None:
    query = _SHOWN.where(table.c.id == schedule_id)
    return transaction.execute(query.with_for_update() if lock else query).first()


def get(transaction: Transaction, schedule_id: str, tenant: str, *, lock: bool = False) -> Row:
    schedule = find(transaction, schedule_id, lock=lock)
    if schedule is None or schedule.tenant != tenant:
        raise not_found("schedule")
    return schedule


def sealed_run(transaction: Transaction, schedule_id: str) -> str | None:
    return transaction.execute(sa.select(table.c.run).where(table.c.id == schedule_id)).scalar()


def page(transaction: Transaction, tenant: str, before: str | None, limit: int) -> Sequence[Row]:
    query = _SHOWN.where(table.c.tenant == tenant)
    if before:
        query = query.where(table.c.id < before)
    return transaction.execute(query.order_by(table.c.id.desc()).limit(limit)).all()


def count(transaction: Transaction, tenant: str) -> int:
    return int(transaction.execute(sa.select(sa.func.count()).where(table.c.tenant == tenant)).scalar_one())


def create(transaction: Transaction, tenant: str, **values: Any) -> Row:
    row = {"id": new_id("sch"), "tenant": tenant, "created_at": now(), "updated_at": now()}
    return transaction.execute(table.insert().returning(*_SHOWN.selected_columns), row | values).one()


def update(transaction: Transaction, schedule: Row, **values: Any) -> None:
    transaction.execute(table.update().where(table.c.id == schedule.id), values)
    if due_at := values.get("due_at"):
        transaction.after(Due("tick", schedule.id, schedule.tenant, due_at))


def delete(transaction: Transaction, schedule_id: str) -> None:
    transaction.execute(ticks.delete().where(ticks.c.schedule_id == schedule_id))
    transaction.execute(table.delete().where(table.c.id == schedule_id))


def record_tick(transaction: Transaction, schedule: Row, at: datetime, **values: Any) -> Row:
    """For a locked schedule."""
    row = {"schedule_id": schedule.id, "id": new_id("tick"), "tenant": schedule.tenant, "at": at}
    tick = transaction.execute(ticks.insert().returning(ticks), row | values).one()
    own = ticks.c.schedule_id == schedule.id
    first_too_old = sa.select(ticks.c.id).where(own).order_by(ticks.c.id.desc()).offset(KEPT_TICKS).limit(1)
    transaction.execute(ticks.delete().where(own, ticks.c.id <= first_too_old.correlate(None).scalar_subquery()))
    if tick.run_id:
        update(transaction, schedule, last_run_id=tick.run_id)
    return tick


def has_tick(transaction: Transaction, schedule_id: str, at: datetime) -> bool:
    query = sa.select(ticks.c.id).where(ticks.c.schedule_id == schedule_id, ticks.c.at == at, ~ticks.c.manual)
    return transaction.execute(query).first() is not None


def latest_ticks(transaction: Transaction, schedule_id: str, before: str | None, limit: int) -> Sequence[Row]:
    query = sa.select(ticks).where(ticks.c.schedule_id == schedule_id)
    if before:
        query = query.where(ticks.c.id < before)
    return transaction.execute(query.order_by(ticks.c.id.desc()).limit(limit)).all()
