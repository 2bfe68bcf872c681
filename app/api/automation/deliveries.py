"""The log of webhook deliveries."""

from datetime import datetime

from pydantic import BaseModel, Field

from app.api.pages import Cursor, Limit, Page, page_of
from app.api.routing import Call, router
from app.runner.automation import webhooks
from app.runner.plan import without_query
from app.store import deliveries
from app.store.database import Row

routes = router("webhooks", read="read", write="manage")


class Attempt(BaseModel):
    at: datetime
    duration_ms: int
    http_status: int | None = Field(description="Null where no answer came")
    error: str | None


class Delivery(BaseModel):
    id: str = Field(description="Sent as `webhook-id`")
    run_id: str
    session_id: str
    type: str = Field(description="run.waiting, run.succeeded, run.failed or run.cancelled")
    url: str = Field(description="With *** for its query, which may hold a token")
    status: deliveries.State
    attempts: list[Attempt] = Field(description="Oldest first")
    next_attempt_at: datetime | None
    created_at: datetime


def _view(row: Row) -> Delivery:
    derived = {"type": f"run.{row.run_status}", "url": without_query(row.url), "next_attempt_at": row.due_at}
    return Delivery.model_validate(row._asdict() | derived)


@routes.get("/deliveries")
async def list_deliveries(
    call: Call,
    run_id: str | None = None,
    status: deliveries.State | None = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Page[Delivery]:
    """Newest first."""
    rows = await call.node.database.read(lambda t: deliveries.page(t, call.tenant, run_id, status, cursor, limit + 1))
    return page_of([_view(row) for row in rows], limit, lambda delivery: delivery.id)


@routes.get("/deliveries/{delivery_id}")
async def get_delivery(call: Call, delivery_id: str) -> Delivery:
    return _view(await call.node.database.read(lambda t: deliveries.get(t, delivery_id, call.tenant)))


@routes.post("/deliveries/{delivery_id}/redeliver", status_code=202)
async def redeliver(call: Call, delivery_id: str) -> Delivery:
    """Sends it again now, under the same `webhook-id`, with a fresh round of retries."""
    return _view(await webhooks.redeliver(call.node, call.tenant, call.caller.name, delivery_id))
