"""Work that falls due at a set time. Its row is the truth, and the engine is only asked to keep the time."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from app.store.database import Transaction

Kind = Literal["tick", "delivery"]

MOST_AT_ONCE = 5000


@dataclass(frozen=True)
class Due:
    """Also the signal that a row has a new `due_at`. The work is void once the row has another."""

    kind: Kind
    id: str
    tenant: str
    at: datetime


def before(transaction: Transaction, kind: Kind, table: sa.Table, moment: datetime) -> list[Due]:
    query = sa.select(*table.c["id", "tenant", "due_at"]).where(table.c.due_at < moment)
    return [Due(kind, *row) for row in transaction.execute(query.order_by(table.c.due_at).limit(MOST_AT_ONCE))]
