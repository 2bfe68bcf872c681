"""The nodes that are alive, and the runs of those that are not."""

from collections.abc import Sequence
from datetime import timedelta

import sqlalchemy as sa

from app.protocol.base import Json
from app.protocol.log import Notice
from app.store import admission, runs, tables
from app.store.database import Row, Transaction
from app.store.engines import DatabaseNow
from app.store.tables import nodes

_runs = tables.runs

_BEAT = nodes.update().where(nodes.c.id == sa.bindparam("node"))
_ASSIGNED = sa.select(_runs.c.id, _runs.c.session_id, _runs.c.attempt).where(_runs.c.node == sa.bindparam("node"))
_LISTED = sa.select(nodes, (nodes.c.alive_until > DatabaseNow()).label("alive")).order_by(nodes.c.id)
_NOW = sa.select(DatabaseNow())


def beat(transaction: Transaction, node: str, slots: int, about: Json, timeout_s: float) -> None:
    alive_until = transaction.execute(_NOW).scalar_one() + timedelta(seconds=timeout_s)
    values = {"slots": slots, "about": about, "alive_until": alive_until}
    if not transaction.execute(_BEAT, {"node": node, **values}).rowcount:
        transaction.execute(nodes.insert(), {"id": node, **values})


def listed(transaction: Transaction) -> Sequence[Row]:
    return transaction.execute(_LISTED).all()


def assigned(transaction: Transaction, node: str) -> set[admission.Admitted]:
    return {admission.Admitted(node, *run) for run in transaction.execute(_ASSIGNED, {"node": node})}


def silent(transaction: Transaction) -> list[str]:
    return [node.id for node in listed(transaction) if not node.alive]


def retire(transaction: Transaction, node: str) -> None:
    """Forgets a node. Its runs queue again, and its supervisors, should they still live, can write nothing more."""
    for held in assigned(transaction, node):
        notice = Notice("recovered", {"reason": "the service that ran it stopped without warning"})
        admission.release(transaction, runs.locked(transaction, held.run_id), notice)
    transaction.execute(nodes.delete().where(nodes.c.id == node))


def page(transaction: Transaction, after: str | None, limit: int) -> Sequence[Row]:
    active = sa.select(sa.func.count()).where(_runs.c.node == nodes.c.id).scalar_subquery().label("active")
    query = _LISTED.add_columns(active).where(nodes.c.id > (after or ""))
    return transaction.execute(query.limit(limit)).all()
