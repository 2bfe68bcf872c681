"""Tells a key what it is."""

from pydantic import BaseModel, Field

from app.api.access.tenants import Tenant
from app.api.auth import Scope
from app.api.routing import Call, router
from app.store import tenants

routes = router("access", read=None)


class Me(BaseModel):
    tenant: Tenant
    scopes: list[Scope]
    key_id: str | None = Field(description="Null for the admin key")


@routes.get("/me")
async def get_me(call: Call) -> Me:
    tenant = await call.node.database.read(lambda transaction: tenants.get(transaction, call.tenant))
    return Me(tenant=Tenant.of(tenant), scopes=sorted(call.caller.scopes), key_id=call.caller.key_id)
