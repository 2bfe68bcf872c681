"""Profiles: options under a name, which runs lie on."""

from datetime import datetime
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from app.api.access.names import PathName
from app.api.pages import Cursor, Limit, Page, page_of
from app.api.routing import Call, router
from app.protocol.access import NewProfile
from app.protocol.base import Json
from app.protocol.problems import not_found
from app.runner.accepting import checks
from app.runner.plan import to_json, without_credentials
from app.store import profiles
from app.store.database import Row

routes = router("profiles", write="manage")

Version = Annotated[int | None, Query(ge=1, lt=2**31)]


class Profile(BaseModel):
    name: str
    version: int
    options: Json = Field(description="Without header and variable values")
    locked: list[str]
    created_at: datetime


def _view(row: Row) -> Profile:
    return Profile.model_validate(row._asdict() | {"options": without_credentials(row.options)})


@routes.put("/profiles/{name}")
async def put_profile(call: Call, name: PathName, wanted: NewProfile) -> Profile:
    """Makes a new version. Runs that have been accepted keep theirs."""
    await checks.check_profile(wanted.options)
    options = to_json(call.node.credentials(call.tenant).with_sealed_values(wanted.options))
    locked = list(dict.fromkeys(wanted.locked))
    return _view(
        await call.node.database.write(lambda t: profiles.put(t, call.tenant, name, options, locked, call.caller.name))
    )


@routes.get("/profiles")
async def list_profiles(call: Call, cursor: Cursor = None, limit: Limit = 100) -> Page[Profile]:
    rows = await call.node.database.read(lambda transaction: profiles.page(transaction, call.tenant, cursor, limit + 1))
    return page_of([_view(row) for row in rows], limit, lambda profile: profile.name)


@routes.get("/profiles/{name}")
async def get_profile(call: Call, name: str, version: Version = None) -> Profile:
    return _view(await call.node.database.read(lambda t: profiles.get(t, call.tenant, name, version)))


@routes.get("/profiles/{name}/versions")
async def list_profile_versions(call: Call, name: str, cursor: Version = None, limit: Limit = 100) -> Page[Profile]:
    """Newest first."""
    rows = await call.node.database.read(lambda t: profiles.versions(t, call.tenant, name, cursor, limit + 1))
    if not rows:
        raise not_found("profile")
    return page_of([_view(row) for row in rows], limit, lambda profile: str(profile.version))


@routes.delete("/profiles/{name}", status_code=204)
async def delete_profile(call: Call, name: str) -> None:
    """No new run can name it. Its versions can still be looked up."""
    await call.node.database.write(lambda t: profiles.delete(t, call.tenant, name, call.caller.name))
