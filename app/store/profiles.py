"""Profiles: named options, with every version kept so that a run's version can be looked up."""

from collections.abc import Sequence

import sqlalchemy as sa

from app.protocol.base import Json
from app.protocol.problems import not_found
from app.store import audit
from app.store.database import Row, Transaction
from app.store.tables import Id, JsonText, Time, metadata, now

profiles = sa.Table(
    "profiles",
    metadata,
    sa.Column("tenant", Id, primary_key=True),
    sa.Column("name", Id, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("current", sa.Boolean, nullable=False, doc="True of the latest version, unless the profile is deleted"),
    sa.Column("options", JsonText, nullable=False),
    sa.Column("locked", JsonText, nullable=False),
    sa.Column("created_at", Time, nullable=False),
)

_named = (profiles.c.tenant == sa.bindparam("owner")) & (profiles.c.name == sa.bindparam("profile"))
_VERSIONS = sa.select(profiles).where(_named).order_by(profiles.c.version.desc())
_CURRENT = _VERSIONS.where(profiles.c.current).limit(1)
_RETIRE = profiles.update().where(_named, profiles.c.current).values(current=False)


def find(transaction: Transaction, tenant: str, name: str) -> Row | None:
    return transaction.execute(_CURRENT, {"owner": tenant, "profile": name}).first()


def get(transaction: Transaction, tenant: str, name: str, version: int | None = None) -> Row:
    query = _VERSIONS.where(profiles.c.version == version) if version else _CURRENT
    if row := transaction.execute(query, {"owner": tenant, "profile": name}).first():
        return row
    raise not_found("profile")


def page(transaction: Transaction, tenant: str, after: str | None, limit: int) -> Sequence[Row]:
    query = sa.select(profiles).where(profiles.c.tenant == tenant, profiles.c.current, profiles.c.name > (after or ""))
    return transaction.execute(query.order_by(profiles.c.name).limit(limit)).all()


def versions(transaction: Transaction, tenant: str, name: str, before: int | None, limit: int) -> Sequence[Row]:
    """Newest first."""
    query = _VERSIONS.where(profiles.c.version < before) if before else _VERSIONS
    return transaction.execute(query.limit(limit), {"owner": tenant, "profile": name}).all()


def put(transaction: Transaction, tenant: str, name: str, options: Json, locked: list[str], by: str) -> Row:
    transaction.lock(f"runyard.profiles.{tenant}")
    version = 1 + sum(row.version for row in versions(transaction, tenant, name, None, 1))
    transaction.execute(_RETIRE, {"owner": tenant, "profile": name})
    row = {"tenant": tenant, "name": name, "version": version, "current": True, "created_at": now()}
    transaction.execute(profiles.insert(), row | {"options": options, "locked": locked})
    audit.record_change(transaction, tenant, by, "profile.put", name, {"version": version, "locked": locked})
    return get(transaction, tenant, name)


def delete(transaction: Transaction, tenant: str, name: str, by: str) -> None:
    transaction.lock(f"runyard.profiles.{tenant}")
    if not transaction.execute(_RETIRE, {"owner": tenant, "profile": name}).rowcount:
        raise not_found("profile")
    audit.record_change(transaction, tenant, by, "profile.delete", name, {})
