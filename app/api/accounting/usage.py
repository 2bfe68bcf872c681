"""What was spent: summed by any grouping, and request by request."""

import base64
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from fastapi import Query, Response
from pydantic import BaseModel, ConfigDict, Field, field_validator

from app.api import spreadsheets
from app.api.filters import MOST_METADATA_KEYS, Filters, Value, tenant_of
from app.api.pages import Cursor, Limit, Page, page_of
from app.api.routing import Call, router
from app.protocol.problems import invalid
from app.store import ledger, runs, usage
from app.store.database import Row, Transaction
from app.store.tables import NANOS

GROUPS_PER_BATCH = 20_000
"""For CSV. Each batch sums the whole period again."""

routes = router("usage")


class Spent(BaseModel):
    input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int
    cache_creation_input_tokens: int
    web_search_requests: int
    cost_usd: float | None = Field(description="Null where a model has no known price")
    unconfirmed_usd: float = Field(description="Reserved for requests that were cut off, which may have been billed")


class UsageRow(Spent):
    """Also has a field for each name in `group_by`, such as `day` or `metadata.team`."""

    model_config = ConfigDict(extra="allow")

    requests: int
    unpriced_requests: int
    priced_usd: float = Field(description="The cost of the requests that have a price")


class ModelRequest(Spent):
    id: str
    at: datetime
    model: str
    purpose: str
    state: Literal["open", "settled", "unconfirmed"]
    duration_ms: int


class UsageQuery(Filters):
    group_by: list[str] = Field([], description=f"Any of {', '.join(usage.GROUPS)} and metadata.KEY, with commas")
    model: Value | None = None
    profile: Value | None = None
    session_id: Value | None = None
    tenant: Value | None = Field(None, description="For the admin key, which sees all when it groups by tenant")
    cursor: Cursor = None
    limit: Limit = 1000

    @field_validator("group_by")
    @classmethod
    def _known_groups(cls, given: list[str]) -> list[str]:
        names = list(dict.fromkeys(name.strip() for text in given for name in text.split(",") if name.strip()))
        keys = [name for name in names if name not in usage.GROUPS]
        if unknown := [name for name in keys if not name.startswith(usage.METADATA)]:
            raise ValueError(f"{unknown[0][:100]!r} is not one of {', '.join(usage.GROUPS)} or metadata.KEY")
        if len(keys) > MOST_METADATA_KEYS:
            raise ValueError(f"takes at most {MOST_METADATA_KEYS} metadata keys")
        return names


@routes.get("/usage", response_model=Page[UsageRow], responses=spreadsheets.RESPONSES)
async def get_usage(call: Call, query: Annotated[UsageQuery, Query()]) -> Page[UsageRow] | Response:
    """Sums of the requests that began in the period and are over. `metadata.KEY=VALUE` filters too."""
    groups = query.group_by
    everyone = "tenant" in groups and query.tenant is None and "admin" in call.caller.scopes
    tenant = None if everyone else tenant_of(call, query.tenant)
    wanted = usage.UsageFilter(tenant, **query.without("tenant", "group_by"), metadata=query.metadata)

    def cursor_of(row: UsageRow) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode([getattr(row, name) for name in groups])).decode()

    def fetch(transaction: Transaction, cursor: str | None, limit: int) -> Page[UsageRow]:
        found = usage.page(transaction, wanted, groups, _position(cursor, len(groups)) if cursor else (), limit + 1)
        return page_of([_usage_row(groups, row) for row in found], limit, cursor_of)

    if call.accepts(spreadsheets.MEDIA_TYPE):
        columns = [*groups, *UsageRow.model_fields]
        return await spreadsheets.export(call, "usage", columns, fetch, query.cursor, query.limit, GROUPS_PER_BATCH)
    return await call.node.database.read(lambda transaction: fetch(transaction, query.cursor, query.limit))


@routes.get("/runs/{run_id}/costs")
async def list_run_costs(call: Call, run_id: str, cursor: Cursor = None, limit: Limit = 1000) -> Page[ModelRequest]:
    """The run's model requests, oldest first."""
    found = await call.node.database.read(lambda t: ledger.page(t, runs.get(t, run_id, call.tenant), cursor, limit + 1))
    return page_of([_model_request(row) for row in found], limit, lambda request: request.id)


def _position(cursor: str, length: int) -> list[str | None]:
    refusal = invalid("cursor", "is not the `next` of a page with this group_by")
    try:
        values = msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=list[str | None])
    except (ValueError, msgspec.DecodeError):
        raise refusal from None
    if len(values) != length:
        raise refusal
    return values


def _usage_row(groups: list[str], row: Row) -> UsageRow:
    sums = {name: getattr(row, name) for name in UsageRow.model_fields if name in row._fields}
    money = {"cost_usd": None if row.unpriced else row.cost / NANOS, "priced_usd": row.cost / NANOS}
    doubts = {"unconfirmed_usd": row.unconfirmed / NANOS, "unpriced_requests": row.unpriced}
    return UsageRow.model_validate(dict(zip(groups, row, strict=False)) | sums | money | doubts)


def _model_request(row: Row) -> ModelRequest:
    money = {
        "cost_usd": None if row.cost is None else row.cost / NANOS,
        "unconfirmed_usd": row.reserved / NANOS if row.state == "unconfirmed" else 0,
    }
    return ModelRequest.model_validate(row._asdict() | money)
