"""What metrics and traces read."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from app.store import deliveries, schedules
from app.store.database import Row, Transaction
from app.store.tables import audit, ledger, nodes, now, runs, tenants

UNFINISHED = ("queued", "running", "waiting")

RunKey = tuple[str, str]
"""A session's id and its run's."""


@dataclass(frozen=True)
class Load:
    """The whole cluster's, now."""

    runs: dict[str, int]
    ready: int
    ready_since: datetime | None
    nodes: int
    slots: int
    slots_taken: int
    pending_deliveries: int
    next_tick: datetime | None


def load(transaction: Transaction) -> Load:
    # Naming every tenant lets the index by status serve, however many runs have ended.
    unfinished = runs.c.tenant.in_(sa.select(tenants.c.id)), runs.c.status.in_(UNFINISHED)
    by_status = sa.select(runs.c.status, sa.func.count()).where(*unfinished).group_by(runs.c.status)
    queue = sa.select(sa.func.count(), sa.func.min(runs.c.ready_at)).where(runs.c.ready_at.is_not(None))
    alive = sa.select(sa.func.count(), sa.func.sum(nodes.c.slots)).where(nodes.c.alive_until > now())
    taken = sa.select(sa.func.count()).where(runs.c.node.is_not(None))
    pending = sa.select(sa.func.count()).where(deliveries.table.c.due_at.is_not(None))
    next_tick = sa.select(sa.func.min(schedules.table.c.due_at)).where(schedules.table.c.due_at.is_not(None))
    ready, ready_since = transaction.execute(queue).one()
    node_count, slots = transaction.execute(alive).one()
    return Load(
        runs=dict.fromkeys(UNFINISHED, 0) | dict(transaction.execute(by_status).all()),
        ready=ready,
        ready_since=ready_since,
        nodes=node_count,
        slots=slots or 0,
        slots_taken=transaction.execute(taken).scalar_one(),
        pending_deliveries=transaction.execute(pending).scalar_one(),
        next_tick=transaction.execute(next_tick).scalar(),
    )


def model_requests(transaction: Transaction, keys: Sequence[RunKey]) -> Sequence[Row]:
    each = ((ledger.c.session_id == session_id) & (ledger.c.run_id == run_id) for session_id, run_id in keys)
    return transaction.execute(sa.select(ledger).where(sa.or_(*each))).all()


def waits_s(transaction: Transaction, run_ids: Sequence[str]) -> list[float]:
    """How long each of these runs took to get its first slot."""
    query = sa.select(runs.c.created_at, runs.c.started_at).where(runs.c.id.in_(run_ids))
    return [(started - created).total_seconds() for created, started in transaction.execute(query) if started]


def tool_calls(transaction: Transaction, run_id: str) -> Sequence[Row]:
    """In order, and without their inputs."""
    columns = audit.c["agent", "call_id", "tool", "decision", "step", "outcome", "duration_ms", "at"]
    query = sa.select(*columns).where(audit.c.run_id == run_id, audit.c.kind == "tool")
    return transaction.execute(query.order_by(audit.c.id)).all()
