"""Tenants' secrets. Their values come and go sealed."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from app.protocol.problems import not_found
from app.store import audit
from app.store.database import Row, Transaction
from app.store.tables import Id, JsonText, Time, metadata, now

secrets = sa.Table(
    "secrets",
    metadata,
    sa.Column("tenant", Id, primary_key=True),
    sa.Column("name", Id, primary_key=True),
    sa.Column("sealed", sa.Text, nullable=False),
    sa.Column("hosts", JsonText, nullable=False),
    sa.Column("allow_env", sa.Boolean, nullable=False),
    sa.Column("updated_at", Time, nullable=False),
)

_NAMED = sa.select(secrets).where(
    secrets.c.tenant == sa.bindparam("tenant"), secrets.c.name.in_(sa.bindparam("names", expanding=True))
)


def named(transaction: Transaction, tenant: str, names: Collection[str]) -> dict[str, Row]:
    return {row.name: row for row in transaction.execute(_NAMED, {"tenant": tenant, "names": list(names)})}


def get(transaction: Transaction, tenant: str, name: str) -> Row:
    if row := named(transaction, tenant, [name]).get(name):
        return row
    raise not_found("secret")


def page(transaction: Transaction, tenant: str, after: str | None, limit: int) -> Sequence[Row]:
    query = sa.select(secrets).where(secrets.c.tenant == tenant, secrets.c.name > (after or ""))
    return transaction.execute(query.order_by(secrets.c.name).limit(limit)).all()


def put(
    transaction: Transaction, tenant: str, name: str, sealed: str, hosts: list[str], allow_env: bool, by: str
) -> Row:
    transaction.lock(f"runyard.secrets.{tenant}")
    reach = {"hosts": hosts, "allow_env": allow_env}
    _remove(transaction, tenant, name)
    transaction.execute(
        secrets.insert(), {"tenant": tenant, "name": name, "sealed": sealed, "updated_at": now(), **reach}
    )
    audit.record_change(transaction, tenant, by, "secret.put", name, reach)
    return get(transaction, tenant, name)


def delete(transaction: Transaction, tenant: str, name: str, by: str) -> None:
    if not _remove(transaction, tenant, name):
        raise not_found("secret")
    audit.record_change(transaction, tenant, by, "secret.delete", name, {})


def _remove(transaction: Transaction, tenant: str, name: str) -> int:
    return transaction.execute(secrets.delete().where(secrets.c.tenant == tenant, secrets.c.name == name)).rowcount
