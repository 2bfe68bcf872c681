"""Tenants' keys. Only a hash is kept; a key is 256 random bits, so a fast one is enough."""

import hashlib
import secrets
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from app.protocol.access import NewKey
from app.protocol.problems import not_found
from app.store import audit
from app.store.database import Row, Transaction
from app.store.tables import Id, JsonText, Time, Words, metadata, new_id, now

keys = sa.Table(
    "keys",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("tenant", Id, nullable=False),
    sa.Column("name", Words),
    sa.Column("hash", Id, nullable=False),
    sa.Column("hint", sa.Text, nullable=False, doc="The key's last characters, to tell it by"),
    sa.Column("scopes", JsonText, nullable=False),
    sa.Column("created_at", Time, nullable=False),
    sa.Column("revoked_at", Time),
    sa.Index("keys_by_hash", "hash", unique=True),
    sa.Index("keys_by_tenant", "tenant", "id"),
)

_live = keys.c.revoked_at.is_(None)
_BY_HASH = sa.select(*keys.c["id", "tenant", "scopes"]).where(keys.c.hash == sa.bindparam("hash"), _live)
_LIVE = sa.select(keys.c.id).where(keys.c.id.in_(sa.bindparam("ids", expanding=True)), _live)


def find(transaction: Transaction, key: str) -> Row | None:
    return transaction.execute(_BY_HASH, {"hash": _hash(key)}).first()


def live(transaction: Transaction, key_ids: Collection[str]) -> set[str]:
    return set(transaction.execute(_LIVE, {"ids": list(key_ids)}).scalars())


def get(transaction: Transaction, key_id: str) -> Row:
    if row := transaction.execute(sa.select(keys).where(keys.c.id == key_id)).first():
        return row
    raise not_found("key")


def page(transaction: Transaction, tenant: str, after: str | None, limit: int | None) -> Sequence[Row]:
    query = sa.select(keys).where(keys.c.tenant == tenant, keys.c.id > (after or ""))
    return transaction.execute(query.order_by(keys.c.id).limit(limit)).all()


def create(transaction: Transaction, tenant: Row, wanted: NewKey, by: str) -> tuple[Row, str]:
    """The key's row, and the key itself."""
    key_id, key = new_id("key"), f"ry_key_{secrets.token_urlsafe(32)}"
    about = {"name": wanted.name, "scopes": list(dict.fromkeys(wanted.scopes))}
    row = {"id": key_id, "tenant": tenant.id, "hash": _hash(key), "hint": key[-4:], "created_at": now()}
    transaction.execute(keys.insert(), row | about)
    audit.record_change(transaction, tenant.id, by, "key.create", key_id, about)
    return get(transaction, key_id), key


def revoke(transaction: Transaction, key_id: str, by: str) -> None:
    """Its row stays, since the audit log names it."""
    tenant = get(transaction, key_id).tenant
    if transaction.execute(keys.update().where(keys.c.id == key_id, _live).values(revoked_at=now())).rowcount:
        audit.record_change(transaction, tenant, by, "key.revoke", key_id, {})


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
