"""Sessions: their list, their one stream across runs, and rewinding."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Self
from uuid import UUID

from fastapi import Path, Response
from msgspec.json import encode
from pydantic import BaseModel, Field, model_validator

from app.api import streams
from app.api.pages import Cursor, Limit, Page, page_of
from app.api.routing import Call, open_to_tokens, router
from app.protocol.base import Json, Shape
from app.protocol.options import Name
from app.protocol.problems import invalid, not_found
from app.runner import housekeeping
from app.store import ledger, log, runs, sessions
from app.store.database import Row, Transaction

routes = router("sessions")

_CURSOR_TIME = "%Y%m%d%H%M%S.%fZ"


class Session(BaseModel):
    id: str
    user: str | None
    forked_from: str | None
    active_run_id: str | None = Field(description="The run that it is busy with")
    revision: int = Field(description="Grows with each change. Right after a run, it is the id of the run's last event")
    cost_usd: float | None
    usage: Json
    created_at: datetime


class NewSession(Shape):
    session_id: UUID | None = None
    user: Name | None = None
    fork_of: UUID | None = Field(None, description="Start with this session's conversation and files")
    at: UUID | None = Field(None, description="As they were at the event with this `uuid`")

    @model_validator(mode="after")
    def _at_needs_a_source(self) -> Self:
        if self.at and not self.fork_of:
            raise ValueError("`at` needs fork_of")
        return self


class Rewind(Shape):
    before_run: str | None = Field(None, description="Undo this run and all after it")
    to_event: UUID | None = Field(None, description="Undo all after the event with this `uuid`")

    @model_validator(mode="after")
    def _one_point(self) -> Self:
        if (self.before_run is None) == (self.to_event is None):
            raise ValueError("give either before_run or to_event")
        return self


def _views(transaction: Transaction, rows: Sequence[Row]) -> list[Session]:
    ids = [row.id for row in rows]
    totals, active = ledger.of_sessions(transaction, ids), runs.active_in(transaction, ids)
    return [
        Session(
            **{name: getattr(row, name) for name in ("id", "user", "forked_from", "created_at")},
            active_run_id=active.get(row.id),
            revision=row.last_seq,
            cost_usd=totals[row.id].cost_usd,
            usage=totals[row.id].usage,
        )
        for row in rows
    ]


@routes.post("/sessions", status_code=201)
async def create_session(call: Call, wanted: NewSession | None = None) -> Session:
    """An empty session or a fork, to upload files into and then `resume`."""
    wanted = wanted or NewSession()
    return await get_session(
        call,
        await housekeeping.create_session(
            call.node, call.tenant, wanted.session_id, wanted.user, wanted.fork_of, wanted.at
        ),
    )


@routes.get("/sessions")
async def list_sessions(call: Call, user: str | None = None, cursor: Cursor = None, limit: Limit = 50) -> Page[Session]:
    at, _, session_id = (cursor or "").partition("_")
    try:
        after = (datetime.strptime(at, _CURSOR_TIME).replace(tzinfo=UTC), session_id) if cursor else None
    except ValueError:
        raise invalid("cursor", "is not one that this list gave") from None
    found = await call.node.database.read(lambda t: _views(t, sessions.page(t, call.tenant, user, after, limit + 1)))
    return page_of(found, limit, lambda session: f"{session.created_at:{_CURSOR_TIME}}_{session.id}")


@routes.get("/sessions/{session_id}")
@open_to_tokens()
async def get_session(call: Call, session_id: str) -> Session:
    return await call.node.database.read(lambda t: _views(t, [sessions.get(t, session_id, call.tenant)])[0])


@routes.delete("/sessions/{session_id}", status_code=204)
async def delete_session(call: Call, session_id: str) -> None:
    """Deletes its runs, log and files. Its cost and audit rows stay."""
    await housekeeping.delete_session(call.node, call.tenant, session_id)


@routes.post("/sessions/{session_id}/rewind")
async def rewind_session(call: Call, session_id: str, point: Rewind) -> Session:
    """Takes the conversation and the files back together."""
    await housekeeping.rewind(call.node, call.tenant, session_id, point.before_run or point.to_event or "")
    return await get_session(call, session_id)


@routes.get("/sessions/{session_id}/events", response_class=Response, responses=streams.RESPONSES)
@open_to_tokens()
async def session_events(
    call: Call,
    session_id: str,
    after: streams.After = None,
    last_event_id: streams.LastEventId = None,
    cursor: Cursor = None,
    limit: Limit = 1000,
) -> Response:
    """One stream across runs, which stays open; with `Accept: application/json`, a list."""
    await call.node.database.read(lambda transaction: sessions.get(transaction, session_id, call.tenant))
    view = streams.View(call, session_id, streams.position(last_event_id, cursor, after))
    return await view.listed(limit) if streams.wants_list(call) else view.stream()


@routes.get("/sessions/{session_id}/events/{event_id}", response_model=Json)
@open_to_tokens()
async def get_event(call: Call, session_id: str, event_id: Annotated[int, Path(ge=1, le=streams.MAX_ID)]) -> Response:
    """One event whole, however large."""

    def read(transaction: Transaction) -> dict[int, Json]:
        sessions.get(transaction, session_id, call.tenant)
        page = log.page(transaction, session_id, event_id - 1, limit=1)
        return dict(streams.View(call, session_id, 0).events(page[0])) if page else {}

    if event := (await call.node.database.read(read)).get(event_id):
        return Response(encode(event), media_type="application/json")
    raise not_found("event")
