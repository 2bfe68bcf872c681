"""A tenant's secrets and its own model key. No route gives a value back."""

from datetime import datetime

from pydantic import BaseModel

from app.api.access.names import PathName
from app.api.pages import Cursor, Limit, Page, page_of
from app.api.routing import Call, router
from app.protocol.access import NewModelKey, NewSecret
from app.protocol.problems import invalid, invalid_fields
from app.runner.accepting.limits import host_faults
from app.store import secrets, tenants

routes = router("secrets", write="manage")


class Secret(BaseModel):
    name: str
    hosts: list[str]
    allow_env: bool
    updated_at: datetime


@routes.put("/secrets/{name}")
async def put_secret(call: Call, name: PathName, wanted: NewSecret) -> Secret:
    if faults := list(host_faults("hosts", wanted.hosts)):
        raise invalid_fields(faults)
    if not wanted.value.strip():
        raise invalid("value", "must not be blank")
    sealed = call.node.credentials(call.tenant).seal_secret(name, wanted.value)
    row = await call.node.database.write(
        lambda t: secrets.put(t, call.tenant, name, sealed, wanted.hosts, wanted.allow_env, call.caller.name)
    )
    return Secret(**row._asdict())


@routes.get("/secrets")
async def list_secrets(call: Call, cursor: Cursor = None, limit: Limit = 100) -> Page[Secret]:
    rows = await call.node.database.read(lambda transaction: secrets.page(transaction, call.tenant, cursor, limit + 1))
    return page_of([Secret(**row._asdict()) for row in rows], limit, lambda secret: secret.name)


@routes.get("/secrets/{name}")
async def get_secret(call: Call, name: str) -> Secret:
    return Secret(**(await call.node.database.read(lambda t: secrets.get(t, call.tenant, name)))._asdict())


@routes.delete("/secrets/{name}", status_code=204)
async def delete_secret(call: Call, name: str) -> None:
    await call.node.database.write(lambda transaction: secrets.delete(transaction, call.tenant, name, call.caller.name))


@routes.put("/model-key", status_code=204)
async def put_model_key(call: Call, wanted: NewModelKey) -> None:
    """The tenant's runs send this key to Anthropic in place of the operator's. No other provider sees it."""
    sealed = call.node.credentials(call.tenant).seal_model_key(wanted.value)
    await call.node.database.write(lambda t: tenants.set_model_key(t, call.tenant, sealed, call.caller.name))


@routes.delete("/model-key", status_code=204)
async def delete_model_key(call: Call) -> None:
    await call.node.database.write(lambda t: tenants.set_model_key(t, call.tenant, None, call.caller.name))
