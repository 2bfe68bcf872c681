"""Tenants and their keys, for the admin key alone."""

from datetime import datetime

from pydantic import BaseModel, Field

from app.api.pages import Cursor, Limit, Page, page_of
from app.api.routing import Call, router
from app.protocol.access import KeyScope, NewKey, NewTenant, TenantChange
from app.protocol.base import Json
from app.runner.accepting.limits import check_limits
from app.store import keys, tenants
from app.store.database import Row

routes = router("tenants", read="admin", write="admin")


class Tenant(BaseModel):
    id: str
    name: str
    limits: Json = Field(description="Those that bind")
    has_model_key: bool
    created_at: datetime

    @classmethod
    def of(cls, row: Row) -> "Tenant":
        return cls(**row._asdict(), has_model_key=row.model_key is not None)


class Key(BaseModel):
    id: str
    tenant: str
    name: str | None
    hint: str = Field(description="The key's last four characters")
    scopes: list[KeyScope]
    created_at: datetime
    revoked_at: datetime | None


class FreshKey(Key):
    key: str = Field(description="Shown this once")


@routes.post("/tenants", status_code=201)
async def create_tenant(call: Call, wanted: NewTenant) -> Tenant:
    check_limits(wanted.limits)
    return Tenant.of(await call.node.database.write(lambda t: tenants.create(t, wanted, call.caller.name)))


@routes.get("/tenants")
async def list_tenants(call: Call, cursor: Cursor = None, limit: Limit = 100) -> Page[Tenant]:
    rows = await call.node.database.read(lambda transaction: tenants.page(transaction, cursor, limit + 1))
    return page_of([Tenant.of(row) for row in rows], limit, lambda tenant: tenant.id)


@routes.get("/tenants/{tenant_id}")
async def get_tenant(call: Call, tenant_id: str) -> Tenant:
    return Tenant.of(await call.node.database.read(lambda transaction: tenants.get(transaction, tenant_id)))


@routes.patch("/tenants/{tenant_id}")
async def change_tenant(call: Call, tenant_id: str, wanted: TenantChange) -> Tenant:
    check_limits(wanted.limits)
    return Tenant.of(await call.node.database.write(lambda t: tenants.change(t, tenant_id, wanted, call.caller.name)))


@routes.delete("/tenants/{tenant_id}", status_code=204)
async def delete_tenant(call: Call, tenant_id: str) -> None:
    """Deletes a tenant that has no sessions, with all that it has stored. Its cost and audit rows stay."""
    await call.node.database.write(lambda transaction: tenants.delete(transaction, tenant_id, call.caller.name))


@routes.post("/tenants/{tenant_id}/keys", status_code=201)
async def create_key(call: Call, tenant_id: str, wanted: NewKey | None = None) -> FreshKey:
    row, key = await call.node.database.write(
        lambda t: keys.create(t, tenants.get(t, tenant_id), wanted or NewKey(), call.caller.name)
    )
    return FreshKey(**row._asdict(), key=key)


@routes.get("/tenants/{tenant_id}/keys")
async def list_keys(call: Call, tenant_id: str, cursor: Cursor = None, limit: Limit = 100) -> Page[Key]:
    rows = await call.node.database.read(lambda t: keys.page(t, tenants.get(t, tenant_id).id, cursor, limit + 1))
    return page_of([Key(**row._asdict()) for row in rows], limit, lambda key: key.id)


@routes.get("/keys/{key_id}")
async def get_key(call: Call, key_id: str) -> Key:
    return Key(**(await call.node.database.read(lambda transaction: keys.get(transaction, key_id)))._asdict())


@routes.delete("/keys/{key_id}", status_code=204)
async def revoke_key(call: Call, key_id: str) -> None:
    """Holds at once on every node, for the key's tokens too. Its open streams end within seconds; its runs go on."""
    await call.node.database.write(lambda transaction: keys.revoke(transaction, key_id, call.caller.name))
