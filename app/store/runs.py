"""Runs: their rows, and the moves between their statuses. Every move is made under the session's lock."""

import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from app.protocol.log import Entry, Moved, News, Status
from app.protocol.problems import not_found
from app.store import deliveries, log
from app.store.database import Row, Transaction
from app.store.tables import now, runs, sessions

_GET = sa.select(runs).where(runs.c.id == sa.bindparam("run"))
_INSERT = runs.insert()
_UPDATE = runs.update().where(runs.c.id == sa.bindparam("run"))
_LOCK_SESSION = (
    sa.select(sessions.c.id)
    .where(sessions.c.id == sa.select(runs.c.session_id).where(runs.c.id == sa.bindparam("run")).scalar_subquery())
    .with_for_update()
)
_IN_SESSION = sa.select(runs).where(runs.c.session_id == sa.bindparam("session"))
_UNFINISHED = _IN_SESSION.where(runs.c.ended_at.is_(None)).order_by(runs.c.first_seq)
_LATEST = _IN_SESSION.order_by(runs.c.first_seq.desc()).limit(1)
_BY_KEY = sa.select(runs).where(runs.c.tenant == sa.bindparam("tenant"), runs.c.idempotency_key == sa.bindparam("key"))


def lease(run_id: str, attempt: int) -> str:
    return f"{run_id}:{attempt}"


def get(transaction: Transaction, run_id: str, tenant: str | None = None) -> Row:
    run = transaction.execute(_GET, {"run": run_id}).first()
    if run is None or tenant not in (None, run.tenant):
        raise not_found("run")
    return run


def locked(transaction: Transaction, run_id: str, tenant: str | None = None) -> Row:
    """The run, which nobody else can change until the commit."""
    if transaction.connection.dialect.name == "postgresql":
        transaction.execute(_LOCK_SESSION, {"run": run_id})
    return get(transaction, run_id, tenant)


def by_key(transaction: Transaction, tenant: str, key: str) -> Row | None:
    return transaction.execute(_BY_KEY, {"tenant": tenant, "key": key}).first()


def unfinished(transaction: Transaction, session_id: str) -> Sequence[Row]:
    """In the order in which they run."""
    return transaction.execute(_UNFINISHED, {"session": session_id}).all()


def active_in(transaction: Transaction, session_ids: Sequence[str]) -> dict[str, str]:
    """The run that each busy session is busy with."""
    query = sa.select(runs.c.session_id, runs.c.id).where(runs.c.session_id.in_(session_ids), runs.c.ended_at.is_(None))
    return {run.session_id: run.id for run in transaction.execute(query.order_by(runs.c.first_seq.desc()))}


def latest(transaction: Transaction, session_id: str) -> Row | None:
    return transaction.execute(_LATEST, {"session": session_id}).first()


def latest_session_of(transaction: Transaction, tenant: str, user: str) -> str | None:
    query = sa.select(runs.c.session_id).where(runs.c.tenant == tenant, runs.c.user == user)
    return transaction.execute(query.order_by(runs.c.id.desc()).limit(1)).scalar()


def create(transaction: Transaction, **values: Any) -> None:
    transaction.write(_INSERT, values)


def update(transaction: Transaction, run_id: str, **values: Any) -> None:
    transaction.write(_UPDATE, {"run": run_id, **values})


def move(transaction: Transaction, run: Row, status: Status, *first: Entry, **values: Any) -> None:
    """Changes the status and says so in the log, after the entries in `first`."""
    moved = [Moved(status, time.time())] if status != run.status else []
    log.append(transaction, run.session_id, run.id, [*first, *moved])
    update(transaction, run.id, status=status, **values)
    if moved:
        deliveries.note(transaction, run, status)


def tell(transaction: Transaction, run: Row, news: News, **values: Any) -> None:
    """Gives a locked run news from outside. A waiting run goes on, or queues for a slot if it was parked."""
    seq = log.append(transaction, run.session_id, run.id, [news])
    if run.status != "waiting":
        update(transaction, run.id, news_seq=seq, **values)
    elif run.node:
        move(transaction, run, "running", news_seq=seq, **values)
    else:
        move(transaction, run, "queued", news_seq=seq, ready_at=now(), **values)
        transaction.after(READY)


READY = object()
"""The signal that a run waits for a slot, from a transaction that did not admit it."""
