"""Sessions' rows."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from app.protocol.problems import not_found
from app.store import session_files
from app.store.database import Row, Transaction
from app.store.tables import ledger, log, now, requests, runs, sessions, uploads

Cursor = tuple[datetime, str]

_GET = sa.select(sessions).where(sessions.c.id == sa.bindparam("session"))
_LOCKED = _GET.with_for_update()
_LEASED = _GET.where(sessions.c.lease == sa.bindparam("lease"))
_INSERT = sessions.insert()
_UPDATE = sessions.update().where(sessions.c.id == sa.bindparam("session"))
_DUE = (uploads.c.session_id == sa.bindparam("session")) & (uploads.c.seq <= sa.bindparam("until"))
_UPLOADS = sa.select(uploads.c.files).where(_DUE).order_by(uploads.c.seq)
_ADD_UPLOAD = uploads.insert()
_DROP_UPLOADS = uploads.delete().where(_DUE)


def get(transaction: Transaction, session_id: str, tenant: str, *, lock: bool = False) -> Row:
    session = transaction.execute(_LOCKED if lock else _GET, {"session": session_id}).first()
    if session is None or session.tenant != tenant:
        raise not_found("session")
    return session


def leased(transaction: Transaction, session_id: str, lease: str) -> Row | None:
    return transaction.execute(_LEASED, {"session": session_id, "lease": lease}).first()


def exists(transaction: Transaction, session_id: str) -> bool:
    """In any tenant, since the id is also a folder's name. A deleted session's ledger rows keep its id taken."""
    spent = sa.select(ledger.c.id).where(ledger.c.session_id == session_id).limit(1)
    return bool(transaction.execute(_GET, {"session": session_id}).first() or transaction.execute(spent).first())


def page(transaction: Transaction, tenant: str, user: str | None, after: Cursor | None, limit: int) -> Sequence[Row]:
    query = sa.select(sessions).where(sessions.c.tenant == tenant)
    if user is not None:
        query = query.where(sessions.c.user == user)
    if after:
        at, session_id = after
        query = query.where(sessions.c.created_at <= at, (sessions.c.created_at < at) | (sessions.c.id < session_id))
    return transaction.execute(query.order_by(sessions.c.created_at.desc(), sessions.c.id.desc()).limit(limit)).all()


def delete(transaction: Transaction, session_id: str) -> None:
    """Everything but its ledger and audit rows."""
    for table in (log, requests, uploads, runs, session_files.table):
        transaction.execute(table.delete().where(table.c.session_id == session_id))
    transaction.execute(sessions.delete().where(sessions.c.id == session_id))


def create(transaction: Transaction, session_id: str, tenant: str, user: str | None, **values: Any) -> None:
    row = {"id": session_id, "tenant": tenant, "user": user, "last_seq": 0, "created_at": now()}
    transaction.write(_INSERT, row | values)


def update(transaction: Transaction, session_id: str, **values: Any) -> None:
    transaction.write(_UPDATE, {"session": session_id, **values})


def add_upload(transaction: Transaction, session_id: str, tenant: str, seq: int, files: dict[str, bytes]) -> None:
    """Keeps a run's files until it starts: its session may be busy, or live on another node."""
    row = {"session_id": session_id, "seq": seq, "tenant": tenant, "files": msgspec.msgpack.encode(files)}
    transaction.write(_ADD_UPLOAD, row)


def due_uploads(transaction: Transaction, session_id: str, until: int) -> Sequence[dict[str, bytes]]:
    """The files of the run at `until`, after those of earlier runs that were cancelled before they began."""
    rows = transaction.execute(_UPLOADS, {"session": session_id, "until": until})
    return [msgspec.msgpack.decode(row.files) for row in rows]


def drop_uploads(transaction: Transaction, session_id: str, until: int) -> None:
    transaction.write(_DROP_UPLOADS, {"session": session_id, "until": until})
