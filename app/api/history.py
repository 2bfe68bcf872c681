"""Looking runs up."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import Field, field_validator

from app.api import spreadsheets
from app.api.filters import Filters, Value
from app.api.pages import Limit, Page, id_cursor, page_of
from app.api.routing import Call, router
from app.api.run_views import Run, views
from app.protocol.log import Status
from app.store import search
from app.store.database import Transaction

MOST_WORDS = 32

COLUMNS = (
    *("id", "session_id", "status", "user", "model", "profile", "created_at", "started_at", "ended_at"),
    *("cost_usd", "unconfirmed_usd", "usage.input_tokens", "usage.output_tokens", "usage.cache_read_input_tokens"),
    *("usage.cache_creation_input_tokens", "error.code", "error.message", "metadata", "prompt", "result.result"),
)

routes = router("runs")


class RunQuery(Filters):
    status: Status | None = None
    session_id: Value | None = None
    model: Value | None = None
    profile: Value | None = None
    q: str | None = Field(None, max_length=1000, description="Words that the prompt or the result must all hold")
    cursor: str | None = id_cursor("run")
    limit: Limit = 50

    @field_validator("q")
    @classmethod
    def _has_words(cls, text: str | None) -> str | None:
        if text and not 0 < len(search.WORD.findall(text)) <= MOST_WORDS:
            raise ValueError(f"must hold between 1 and {MOST_WORDS} words of letters or digits")
        return text


@routes.get("/runs", response_model=Page[Run], responses=spreadsheets.RESPONSES)
async def list_runs(call: Call, query: Annotated[RunQuery, Query()]) -> Page[Run] | Response:
    """Newest first. `metadata.KEY=VALUE` filters too."""
    wanted = search.RunFilter(**query.without(), metadata=query.metadata)

    def fetch(transaction: Transaction, cursor: str | None, limit: int) -> Page[Run]:
        found = search.runs_page(transaction, call.tenant, wanted, cursor, limit + 1)
        return page_of(views(transaction, found), limit, lambda run: run.id)

    if call.accepts(spreadsheets.MEDIA_TYPE):
        return await spreadsheets.export(call, "runs", COLUMNS, fetch, query.cursor, query.limit)
    return await call.node.database.read(lambda transaction: fetch(transaction, query.cursor, query.limit))
