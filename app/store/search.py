"""Lists a tenant's runs, newest first."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from app.store.database import Row, Transaction
from app.store.tables import runs


@dataclass(frozen=True)
class RunFilter:
    status: str | None = None
    session_id: str | None = None
    user: str | None = None


def runs_page(transaction: Transaction, tenant: str, wanted: RunFilter, after: str | None, limit: int) -> Sequence[Row]:
    query = sa.select(runs).where(runs.c.tenant == tenant)
    for name, value in vars(wanted).items():
        if value is not None:
            query = query.where(runs.c[name] == value)
    if after:
        query = query.where(runs.c.id < after)
    return transaction.execute(query.order_by(runs.c.id.desc()).limit(limit)).all()
