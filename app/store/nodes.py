"""The nodes that are alive, and the runs of those that are not."""

from collections.abc import Sequence
from datetime import timedelta

import sqlalchemy as sa

from app.protocol.base import Json
from app.protocol.log import Notice
from app.store import admission, runs, sessions, tables
from app.store.database import Row, Transaction
from app.store.dialects import DatabaseNow
from app.store.tables import nodes

_runs = tables.runs

_STOPPED = Notice("recovered", {"reason": "the service that ran it stopped without warning", "cause": "service"})

_BEAT = nodes.update().where(nodes.c.id == sa.bindparam("node"))
_ASSIGNED = sa.select(_runs.c.id, _runs.c.session_id, _runs.c.attempt).where(_runs.c.node == sa.bindparam("node"))
_LISTED = sa.select(nodes, (nodes.c.alive_until > DatabaseNow()).label("alive")).order_by(nodes.c.id)
_SILENT = sa.select(nodes.c.id).where(nodes.c.alive_until <= DatabaseNow()).with_for_update()
_NOW = sa.select(DatabaseNow())


def beat(transaction: Transaction, node: str, slots: int, about: Json, timeout_s: float) -> None:
    """Takes no lock but that of the node's own row."""
    alive_until = transaction.execute(_NOW).scalar_one() + timedelta(seconds=timeout_s)
    values = {"slots": slots, "about": about, "alive_until": alive_until}
    if not transaction.execute(_BEAT, {"node": node, **values}).rowcount:
        transaction.execute(nodes.insert(), {"id": node, **values})


def listed(transaction: Transaction) -> Sequence[Row]:
    return transaction.execute(_LISTED).all()


def assigned(transaction: Transaction, node: str) -> set[admission.Admitted]:
    return {admission.Admitted(node, *run) for run in transaction.execute(_ASSIGNED, {"node": node})}


def silent(transaction: Transaction) -> list[str]:
    """Locks their rows, so a late heartbeat either saves its node or comes after the takeover."""
    return list(transaction.execute(_SILENT).scalars())


def retire(transaction: Transaction, node: str) -> None:
    """Forgets a node. Its runs queue again, and its supervisors, should they still live, can write nothing more."""
    for held in assigned(transaction, node):
        run = runs.locked(transaction, held.run_id)
        admission.release(transaction, run, _STOPPED)
        if run.start_manifest:
            # It may be cancelled before it gets another slot, and this is then where its diff ends.
            runs.update(
                transaction, run.id, end_manifest=sessions.get(transaction, run.session_id, run.tenant).manifest
            )
    transaction.execute(nodes.delete().where(nodes.c.id == node))


def page(transaction: Transaction, after: str | None, limit: int) -> Sequence[Row]:
    active = sa.select(sa.func.count()).where(_runs.c.node == nodes.c.id).scalar_subquery().label("active")
    query = _LISTED.add_columns(active).where(nodes.c.id > (after or ""))
    return transaction.execute(query.limit(limit)).all()
