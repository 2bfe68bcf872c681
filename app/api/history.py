"""Looking runs up."""

from app.api.pages import Cursor, Limit, Page, page_of
from app.api.routing import Call, router
from app.api.run_views import Run, views
from app.protocol.log import Status
from app.store import search

routes = router("runs")


@routes.get("/runs")
async def list_runs(
    call: Call,
    status: Status | None = None,
    session_id: str | None = None,
    user: str | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[Run]:
    wanted = search.RunFilter(status, session_id, user)
    found = await call.node.database.read(
        lambda t: views(t, search.runs_page(t, call.tenant, wanted, cursor, limit + 1))
    )
    return page_of(found, limit, lambda run: run.id)
