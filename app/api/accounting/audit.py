"""Reading the audit log. No route changes it."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import Query, Response
from pydantic import BaseModel, Field

from app.api import spreadsheets
from app.api.filters import Filters, Value, tenant_of
from app.api.pages import Limit, Page, id_cursor, page_of
from app.api.routing import Call, router
from app.protocol.base import Json
from app.protocol.log import Outcome
from app.store import audit
from app.store.database import Row, Transaction

Kind = Literal["tool", "egress", "change"]
Decision = Literal["allow", "deny"]

COLUMNS = (
    *("id", "at", "kind", "tenant", "run_id", "session_id", "user", "agent", "tool_use_id", "tool", "decision"),
    *("decided_by.step", "decided_by.detail", "outcome", "duration_ms", "action", "target", "input"),
)

routes = router("audit")


class DecidedBy(BaseModel):
    step: str
    detail: str


class AuditRow(BaseModel):
    id: str
    at: datetime
    kind: Kind
    tenant: str
    run_id: str | None
    session_id: str | None
    user: str | None = Field(description="The run's user or, for a change, who made it")
    agent: str | None = Field(description="For a subagent's call, the id of the Agent call that started it")
    tool_use_id: str | None
    tool: str | None
    input: Json | None
    decision: Decision | None = Field(description="Null while the call waits for one")
    decided_by: DecidedBy | None
    outcome: Outcome | None = Field(description="Null until the call has a result")
    duration_ms: int | None
    action: str | None = Field(description="What a change did")
    target: str | None = Field(description="What it changed")


class AuditQuery(Filters):
    takes_metadata = False

    kind: Kind | None = None
    run_id: Value | None = None
    session_id: Value | None = None
    tool: Value | None = None
    decision: Decision | None = None
    tenant: Value | None = Field(None, description="For the admin key, which otherwise sees the tenant `default`")
    cursor: str | None = id_cursor("aud")
    limit: Limit = 50


@routes.get("/audit", response_model=Page[AuditRow], responses=spreadsheets.RESPONSES)
async def list_audit(call: Call, query: Annotated[AuditQuery, Query()]) -> Page[AuditRow] | Response:
    """Attempted tool calls, connections that commands asked for, and changes to the set-up. Newest first."""
    tenant, wanted = tenant_of(call, query.tenant), audit.AuditFilter(**query.without("tenant"))

    def fetch(transaction: Transaction, cursor: str | None, limit: int) -> Page[AuditRow]:
        found = audit.page(transaction, tenant, wanted, cursor, limit + 1)
        return page_of([_view(row) for row in found], limit, lambda row: row.id)

    if call.accepts(spreadsheets.MEDIA_TYPE):
        return await spreadsheets.export(call, "audit", COLUMNS, fetch, query.cursor, query.limit)
    return await call.node.database.read(lambda transaction: fetch(transaction, query.cursor, query.limit))


def _view(row: Row) -> AuditRow:
    change = row.kind == "change"
    return AuditRow.model_validate(
        row._asdict()
        | {
            "agent": row.agent or None,
            "tool_use_id": row.call_id,
            "decided_by": None if change or not row.decision else {"step": row.step, "detail": row.detail},
            "action": row.step if change else None,
            "target": row.detail if change else None,
        }
    )
