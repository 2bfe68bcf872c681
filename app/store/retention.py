"""What retention may delete, and what it must spare."""

from collections.abc import Sequence
from datetime import datetime

import msgspec
import sqlalchemy as sa

from app.protocol.channel import encode
from app.protocol.log import Checkpointed
from app.store import session_files
from app.store.database import Transaction
from app.store.sessions import delete as delete_session
from app.store.tables import log, runs, sessions, tenants

_files = session_files.table
_CHECKPOINT_START = encode(Checkpointed("")).decode().removesuffix('"}')


def tenant_ids(transaction: Transaction) -> Sequence[str]:
    return transaction.execute(sa.select(tenants.c.id)).scalars().all()


def _idle(since: datetime) -> sa.Select[str]:
    used = sa.exists().where(runs.c.session_id == sessions.c.id, runs.c.ended_at.is_(None) | (runs.c.ended_at >= since))
    edited = sa.exists().where(_files.c.session_id == sessions.c.id, _files.c.edited_at >= since)
    return sa.select(sessions.c.id).where(sessions.c.created_at < since, ~used, ~edited)


def idle_sessions(transaction: Transaction, tenant: str, since: datetime) -> Sequence[str]:
    return transaction.execute(_idle(since).where(sessions.c.tenant == tenant)).scalars().all()


def expire(transaction: Transaction, session_id: str, since: datetime) -> bool:
    """Deletes a session if it is still idle. Its lock keeps a run or an upload from coming in between."""
    transaction.execute(sa.select(sessions.c.id).where(sessions.c.id == session_id).with_for_update())
    if idle := transaction.execute(_idle(since).where(sessions.c.id == session_id)).first() is not None:
        delete_session(transaction, session_id)
    return idle


def live_manifests(transaction: Transaction, tenant: str) -> set[str]:
    """One statement, so that a fork whose source is deleted meanwhile cannot fall between two."""
    own = sa.select(sessions.c.id).where(sessions.c.tenant == tenant)
    query = sa.union(
        sa.select(sessions.c.manifest, sa.false()).where(sessions.c.tenant == tenant),
        sa.select(runs.c.start_manifest, sa.false()).where(runs.c.tenant == tenant),
        sa.select(runs.c.end_manifest, sa.false()).where(runs.c.tenant == tenant),
        sa.select(_files.c.outputs, sa.false()).where(_files.c.session_id.in_(own)),
        sa.select(log.c.entry, sa.true()).where(log.c.session_id.in_(own), log.c.entry.startswith(_CHECKPOINT_START)),
    )
    rows = transaction.execute(query)
    return {msgspec.json.decode(text, type=Checkpointed).manifest if logged else text for text, logged in rows if text}
