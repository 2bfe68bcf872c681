"""The nodes that are alive, and the runs of those that are not."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from app.protocol.base import Json
from app.protocol.log import Notice
from app.store import admission, runs, tables
from app.store.database import Row, Transaction
from app.store.tables import nodes, now

_runs = tables.runs

_BEAT = nodes.update().where(nodes.c.id == sa.bindparam("node"))
_ASSIGNED = sa.select(_runs.c.id, _runs.c.attempt).where(_runs.c.node == sa.bindparam("node"))
_SILENT = sa.select(nodes.c.id).where(nodes.c.alive_until < sa.bindparam("now"))


def beat(transaction: Transaction, node: str, slots: int, about: Json, alive_until: datetime) -> None:
    values = {"slots": slots, "about": about, "alive_until": alive_until}
    if not transaction.execute(_BEAT, {"node": node, **values}).rowcount:
        transaction.execute(nodes.insert(), {"id": node, **values})


def assigned(transaction: Transaction, node: str) -> Sequence[Row]:
    return transaction.execute(_ASSIGNED, {"node": node}).all()


def silent(transaction: Transaction) -> Sequence[str]:
    return transaction.execute(_SILENT, {"now": now()}).scalars().all()


def retire(transaction: Transaction, node: str) -> None:
    """Forgets a node. Its runs queue again, and its supervisors, should they still live, can write nothing more."""
    for held in assigned(transaction, node):
        notice = Notice("recovered", {"reason": "the service that ran it stopped without warning"})
        admission.release(transaction, runs.locked(transaction, held.id), notice)
    transaction.execute(nodes.delete().where(nodes.c.id == node))


def page(transaction: Transaction, after: str | None, limit: int) -> Sequence[Row]:
    active = sa.select(sa.func.count()).where(_runs.c.node == nodes.c.id).scalar_subquery().label("active")
    query = sa.select(nodes, active).where(nodes.c.id > (after or "")).order_by(nodes.c.id)
    return transaction.execute(query.limit(limit)).all()
