"""What runs ask of their callers. Each request closes exactly once, under its session's lock."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Literal

import sqlalchemy as sa

from app.protocol.base import Json
from app.protocol.frames import AskCaller
from app.protocol.log import Asked, Closed
from app.protocol.problems import not_found
from app.store import log
from app.store.database import Row, Transaction
from app.store.tables import new_id, now, requests

Reason = Literal["answered", "expired", "failed", "withdrawn"]

_open = requests.c.reason.is_(None)
_OF_RUN = sa.select(requests).where(requests.c.run_id == sa.bindparam("run"))
_BY_KEY = _OF_RUN.where(requests.c.key == sa.bindparam("key"))
_BY_ID = _OF_RUN.where(requests.c.id == sa.bindparam("request_id"))
_OPEN = _OF_RUN.where(_open).order_by(requests.c.id)
_INSERT = requests.insert()
_CLOSE = requests.update().where(requests.c.id == sa.bindparam("request_id"))
_OVERDUE = (
    sa.select(requests.c.id, requests.c.run_id).where(_open, requests.c.expires_at < sa.bindparam("now")).limit(500)
)


def by_key(transaction: Transaction, run_id: str, key: str) -> Row | None:
    return transaction.execute(_BY_KEY, {"run": run_id, "key": key}).first()


def get(transaction: Transaction, run_id: str, request_id: str) -> Row:
    if request := transaction.execute(_BY_ID, {"run": run_id, "request_id": request_id}).first():
        return request
    raise not_found("request")


def create(transaction: Transaction, run: Row, call: AskCaller, timeout_s: float, *, client: bool) -> Json:
    request_id, expires_at = new_id("req"), now() + timedelta(seconds=timeout_s)
    request = call.fields | {
        "type": "request",
        "id": request_id,
        "kind": call.kind,
        "run_id": run.id,
        "session_id": run.session_id,
        "expires_at": expires_at.isoformat().replace("+00:00", "Z"),
    }
    owner = {"tenant": run.tenant, "run_id": run.id, "session_id": run.session_id}
    row = {"id": request_id, "key": call.key, "kind": call.kind, "client": client, "expires_at": expires_at}
    transaction.write(_INSERT, owner | row | {"request": request})
    if client:
        log.append(transaction, run.session_id, run.id, [Asked(request)])
    return request


def close(
    transaction: Transaction, request: Row, reason: Reason, answer: Json | None = None, by: str | None = None
) -> Closed:
    """Closes an open request, and returns the entry that the caller must append."""
    transaction.write(_CLOSE, {"request_id": request.id, "reason": reason, "answer": answer, "answered_by": by})
    return Closed(request.id, request.kind, reason, answer, by, request.key, request.client)


def withdraw(transaction: Transaction, run: Row, key: str) -> None:
    """Closes a request whose answer nobody waits for any more."""
    if (request := by_key(transaction, run.id, key)) and request.reason is None:
        log.append(transaction, run.session_id, run.id, [close(transaction, request, "withdrawn")])


def open_in(transaction: Transaction, run_id: str) -> Sequence[Row]:
    return transaction.execute(_OPEN, {"run": run_id}).all()


def for_clients(transaction: Transaction, run_ids: Iterable[str]) -> Sequence[Row]:
    query = sa.select(requests).where(_open, requests.c.client, requests.c.run_id.in_(run_ids))
    return transaction.execute(query.order_by(requests.c.id)).all()


def waiting(transaction: Transaction, tenant: str, after: str | None, limit: int) -> Sequence[Row]:
    query = sa.select(requests).where(_open, requests.c.client, requests.c.tenant == tenant)
    return transaction.execute(query.where(requests.c.id > (after or "")).order_by(requests.c.id).limit(limit)).all()


def overdue(transaction: Transaction) -> Sequence[Row]:
    return transaction.execute(_OVERDUE, {"now": now()}).all()
