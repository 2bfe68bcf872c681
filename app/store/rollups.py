"""The ledger summed by day and by run, so that a month's total need not read a month's requests.

A closed ledger row is added to both tables in the transaction that marks it `rolled_up`. So in any one statement, a
roll-up plus the rows that are `PENDING` equals the ledger, however far the rolling up lags.
"""

from datetime import date
from typing import Any

import sqlalchemy as sa

from app.protocol.base import Json
from app.store.database import Transaction
from app.store.dialects import upsert, utc_day
from app.store.tables import TOKEN_COLUMNS, Id, Words, ledger, metadata, partial_index

BATCH = 1000

PENDING = sa.text("NOT rolled_up")
"""Worded as in the index, or SQLite would not use it."""

MEASURES: dict[str, sa.ColumnElement[int]] = {
    "requests": sa.literal_column("1"),
    **{name: ledger.c[name] for name in TOKEN_COLUMNS},
    "cost": sa.func.coalesce(ledger.c.cost, 0),
    "unconfirmed": sa.case((ledger.c.state == "unconfirmed", ledger.c.reserved), else_=0),
    "unpriced": sa.case((ledger.c.cost.is_(None), 1), else_=0),
}
"""What a ledger row adds to each sum."""

DIMENSIONS: dict[str, sa.ColumnElement[Any]] = {
    "tenant": ledger.c.tenant,
    "day": utc_day(ledger.c.at),
    "model": ledger.c.model,
    "profile": sa.func.coalesce(ledger.c.profile, ""),
    "run_id": ledger.c.run_id,
    "user": ledger.c.user,
}


def _columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("tenant", Id, nullable=False),
        sa.Column[date]("day", sa.Date, nullable=False),
        sa.Column("model", Words, nullable=False),
        sa.Column("profile", Words, nullable=False, doc="Empty for none, since it is part of a key"),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in MEASURES),
    ]


day_usage = sa.Table("day_usage", metadata, *_columns(), sa.PrimaryKeyConstraint("tenant", "day", "model", "profile"))

run_usage = sa.Table(
    "run_usage",
    metadata,
    *_columns(),
    sa.Column("run_id", Id, nullable=False),
    sa.Column("user", Words),
    sa.PrimaryKeyConstraint("day", "tenant", "run_id", "model"),
    partial_index("run_usage_by_user", "tenant", "user", "day", where='"user" IS NOT NULL'),
)

# The order makes Postgres walk the index, which lets it drop the entries of rows that were rolled up before.
_DUE = sa.select(ledger.c.id).where(PENDING, ledger.c.state != "open").order_by(ledger.c.tenant)
_TAKE = (
    ledger.update()
    .where(ledger.c.id.in_(_DUE.limit(BATCH).correlate(None)))
    .values(rolled_up=True)
    .returning(ledger.c.id)
)
# A statement of its own, since in a RETURNING clause SQLite 3.40 takes `cost IS NULL` for false.
_TAKEN = sa.select(*(value.label(f"its_{name}") for name, value in (DIMENSIONS | MEASURES).items())).where(
    ledger.c.id.in_(sa.bindparam("ids", expanding=True))
)


def due(transaction: Transaction) -> bool:
    return transaction.execute(_DUE.limit(1)).first() is not None


def roll_up(transaction: Transaction) -> int:
    """Takes up to `BATCH` rows, and returns how many."""
    transaction.lock("runyard.rollups")
    ids = transaction.execute(_TAKE).scalars().all()
    rows = [dict(zip(DIMENSIONS | MEASURES, row, strict=True)) for row in transaction.execute(_TAKEN, {"ids": ids})]
    for table in (day_usage, run_usage) if rows else ():
        sums: dict[tuple[Any, ...], Json] = {}
        for row in rows:
            key = tuple(row[column.name] for column in table.primary_key)
            if total := sums.get(key):
                total.update({name: total[name] + row[name] for name in MEASURES})
            else:
                sums[key] = {column.name: row[column.name] for column in table.c}
        adding = upsert(transaction, table, lambda old, new: {name: old[name] + new[name] for name in MEASURES})
        transaction.execute(adding, list(sums.values()))
    return len(rows)
