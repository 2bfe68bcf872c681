"""Gives free slots to ready runs: one run at a time in a session, by priority within a tenant, fairly among tenants.

A transaction that admits, or frees a slot, takes `lock` before any other.
"""

from collections import Counter
from dataclasses import dataclass

import sqlalchemy as sa

from app.protocol.log import Entry
from app.store import ledger, runs, sessions, tables
from app.store.database import Row, Transaction
from app.store.dialects import DatabaseNow
from app.store.tables import nodes, now, tenants

_runs = tables.runs
_ready = _runs.c.ready_at.is_not(None)


def _tenants_with_ready_runs() -> sa.Select[str]:
    """Steps through the index from one tenant to the next, so neither long queues nor many tenants slow it."""
    first = sa.select(sa.func.min(_runs.c.tenant).label("id")).where(_ready)
    found = first.cte(recursive=True)
    following = sa.select(first.where(_runs.c.tenant > found.c.id).correlate(found).scalar_subquery())
    return sa.select(found.union_all(following.where(found.c.id.is_not(None))).c.id)


_WANTING = sa.select(*tenants.c["id", "limits", "served_at"]).where(tenants.c.id.in_(_tenants_with_ready_runs()))
_SLOTS = sa.select(nodes.c.id, nodes.c.slots).where(nodes.c.alive_until > DatabaseNow())
_TAKEN = (
    sa.select(_runs.c.node, _runs.c.tenant, sa.func.count())
    .where(_runs.c.node.is_not(None))
    .group_by(_runs.c.node, _runs.c.tenant)
)
_NEXT = (
    sa.select(_runs, tables.sessions.c.home)
    .join(tables.sessions, tables.sessions.c.id == _runs.c.session_id)
    .where(_ready, _runs.c.tenant == sa.bindparam("tenant"))
    .order_by(_runs.c.priority.desc(), _runs.c.ready_at)
    .limit(1)
    .with_for_update(of=[tables.sessions, _runs])
)
_SERVED = tenants.update().where(tenants.c.id == sa.bindparam("tenant"))


@dataclass(frozen=True)
class Admitted:
    node: str
    run_id: str
    session_id: str
    attempt: int

    @property
    def lease(self) -> str:
        return runs.lease(self.run_id, self.attempt)


def lock(transaction: Transaction) -> None:
    transaction.lock("runyard.admission")


def admit(transaction: Transaction) -> None:
    """Each free slot goes to the tenant with the fewest active runs, and among equals to the one served longest ago."""
    wanting = transaction.execute(_WANTING).all()
    if not wanting:
        return
    free = Counter({node.id: node.slots for node in transaction.execute(_SLOTS)})
    active = Counter[str]()
    for node, tenant, count in transaction.execute(_TAKEN):
        free[node] -= count
        active[tenant] += count
    served = {tenant.id: tenant.served_at for tenant in wanting}
    caps = {tenant.id: tenant.limits.get("max_active_runs") for tenant in wanting}
    while served and +free:
        tenant = min(served, key=lambda tenant: (active[tenant], served[tenant]))
        capped = caps[tenant] is not None and active[tenant] >= caps[tenant]
        if capped or not (first := transaction.execute(_NEXT, {"tenant": tenant}).first()):
            del served[tenant]
            continue
        node = first.home if free[first.home] > 0 else free.most_common(1)[0][0]
        _start(transaction, first, node)
        free[node] -= 1
        active[tenant] += 1
        served[tenant] = now()
        transaction.write(_SERVED, {"tenant": tenant, "served_at": served[tenant]})


def has_admitted(transaction: Transaction, run_id: str) -> bool:
    return any(isinstance(signal, Admitted) and signal.run_id == run_id for signal in transaction.signals)


def _start(transaction: Transaction, run: Row, node: str) -> None:
    attempt = run.attempt + 1
    runs.move(
        transaction, run, "running", node=node, attempt=attempt, ready_at=None, started_at=run.started_at or now()
    )
    admitted = Admitted(node, run.id, run.session_id, attempt)
    sessions.update(transaction, run.session_id, lease=admitted.lease)
    transaction.after(admitted)


def release(transaction: Transaction, run: Row, *why: Entry, parked: bool = False) -> None:
    """Takes a locked run out of its slot. A parked one waits for news; any other queues for the next slot."""
    if parked:
        runs.update(transaction, run.id, node=None)
    else:
        runs.move(transaction, run, "queued", *why, node=None, ready_at=run.created_at)
    ledger.abandon(transaction, run)
    sessions.update(transaction, run.session_id, lease=None)
