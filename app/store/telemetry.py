"""What metrics and traces read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from app.store import deliveries, schedules
from app.store.database import Row, Transaction
from app.store.dialects import DatabaseNow
from app.store.tables import audit, ledger, nodes, runs, tenants

UNFINISHED = ("queued", "running", "waiting")


@dataclass(frozen=True)
class Started:
    """The signal that a run got its first slot."""

    queued_s: float


@dataclass(frozen=True)
class Billed:
    """The signal that a model request is over."""

    model: str
    priced: bool
    outcome: Literal["succeeded", "failed", "unconfirmed"]
    cost: int = 0
    tokens: Mapping[str, int] = field(default_factory=dict)
    duration_ms: int = 0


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
    alive = sa.select(sa.func.count(), sa.func.sum(nodes.c.slots)).where(nodes.c.alive_until > DatabaseNow())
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


def model_requests(transaction: Transaction, run: Row) -> Sequence[Row]:
    return transaction.execute(sa.select(ledger).filter_by(session_id=run.session_id, run_id=run.id)).all()


def tool_calls(transaction: Transaction, run_id: str) -> Sequence[Row]:
    """In order, and without their inputs."""
    columns = audit.c["agent", "call_id", "tool", "decision", "step", "outcome", "duration_ms", "at"]
    query = sa.select(*columns).where(audit.c.run_id == run_id, audit.c.kind == "tool")
    return transaction.execute(query.order_by(audit.c.id)).all()
