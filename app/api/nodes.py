"""The cluster."""

from datetime import datetime

from pydantic import BaseModel, Field

from app.api.pages import Cursor, Limit, Page, page_of
from app.api.routing import Call, router
from app.store import nodes

routes = router("operations", read="admin")


class Node(BaseModel):
    id: str
    role: str
    version: str
    alive: bool
    slots: int = Field(description="0 while it drains, or if it only serves the API")
    active_runs: int
    sandbox: str
    sandbox_gaps: list[str] = Field(description="What its sandbox tier does not cover")
    started_at: datetime


@routes.get("/nodes")
async def list_nodes(call: Call, cursor: Cursor = None, limit: Limit = 1000) -> Page[Node]:
    rows = await call.node.database.read(lambda transaction: nodes.page(transaction, cursor, limit + 1))
    found = [Node(**row.about, id=row.id, slots=row.slots, active_runs=row.active, alive=row.alive) for row in rows]
    return page_of(found, limit, lambda node: node.id)
