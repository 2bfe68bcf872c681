"""Tenants. Each change takes `by`, the caller's name for the audit log."""

from collections.abc import Sequence

import sqlalchemy as sa

from app.protocol.access import NewTenant, TenantChange
from app.protocol.base import Json
from app.protocol.problems import conflict, not_found
from app.store import admission, audit, deliveries, schedules
from app.store.database import Row, Transaction
from app.store.keys import keys
from app.store.profiles import profiles
from app.store.secrets import secrets
from app.store.tables import DEFAULT_TENANT, IS_QUEUED, new_id, now, runs, sessions, tenants

_GET = sa.select(tenants).where(tenants.c.id == sa.bindparam("tenant"))
_UPDATE = tenants.update().where(tenants.c.id == sa.bindparam("tenant"))
_QUEUED = sa.select(sa.func.count()).where(runs.c.tenant == sa.bindparam("tenant"), sa.text(IS_QUEUED))


def get(transaction: Transaction, tenant: str) -> Row:
    if row := transaction.execute(_GET, {"tenant": tenant}).first():
        return row
    raise not_found("tenant")


def page(transaction: Transaction, after: str | None, limit: int | None) -> Sequence[Row]:
    query = sa.select(tenants).where(tenants.c.id > (after or ""))
    return transaction.execute(query.order_by(tenants.c.id).limit(limit)).all()


def queued(transaction: Transaction, tenant: str) -> int:
    return int(transaction.execute(_QUEUED, {"tenant": tenant}).scalar_one())


def create(transaction: Transaction, wanted: NewTenant, by: str) -> Row:
    tenant, values = new_id("ten"), wanted.model_dump(exclude_none=True)
    transaction.execute(tenants.insert(), values | {"id": tenant, "served_at": now(), "created_at": now()})
    audit.record_change(transaction, tenant, by, "tenant.create", tenant, values)
    return get(transaction, tenant)


def change(transaction: Transaction, tenant: str, wanted: TenantChange, by: str) -> Row:
    admission.lock(transaction)
    row = get(transaction, tenant)
    limits: Json = row.limits | wanted.limits.model_dump(exclude_unset=True)
    binding = {name: limit for name, limit in limits.items() if limit is not None}
    transaction.execute(_UPDATE, {"tenant": tenant, "name": wanted.name or row.name, "limits": binding})
    audit.record_change(transaction, tenant, by, "tenant.update", tenant, wanted.model_dump(exclude_unset=True))
    admission.admit(transaction)
    return get(transaction, tenant)


def set_model_key(transaction: Transaction, tenant: str, sealed: str | None, by: str) -> None:
    transaction.execute(_UPDATE, {"tenant": tenant, "model_key": sealed})
    audit.record_change(transaction, tenant, by, "model_key.put" if sealed else "model_key.delete", tenant, {})


def delete(transaction: Transaction, tenant: str, by: str) -> None:
    """With all that it has stored. Its cost and audit rows stay."""
    admission.lock(transaction)
    if get(transaction, tenant).id == DEFAULT_TENANT:
        raise conflict("tenant_in_use", "The admin key acts as this tenant, so it cannot be deleted.")
    if transaction.execute(sa.select(sessions.c.id).where(sessions.c.tenant == tenant).limit(1)).first():
        raise conflict("tenant_in_use", "The tenant still has sessions. Delete them first, or revoke its keys instead.")
    for table in (keys, secrets, profiles, schedules.table, schedules.ticks, deliveries.table):
        transaction.execute(table.delete().where(table.c.tenant == tenant))
    transaction.execute(tenants.delete().where(tenants.c.id == tenant))
    audit.record_change(transaction, tenant, by, "tenant.delete", tenant, {})
