"""Starting runs, following them and stepping in."""

import asyncio
import hashlib
import json
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Body, Header, Query, Response
from fastapi.responses import StreamingResponse

from app.api import streams
from app.api.pages import Cursor, Limit, Page, page_of
from app.api.routing import Call, router
from app.api.run_views import Run, views
from app.protocol.base import Json
from app.protocol.log import Logged, Moved
from app.protocol.problems import conflict
from app.protocol.runs import Message, RunChange, RunRequest
from app.runner import control, intake
from app.store import requests, runs, sessions
from app.store.database import Row, Transaction

routes = router("runs")

Wait = Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for the run to end or to need an answer")]
_BUSY = ("queued", "running")


@routes.post("/runs", status_code=202, response_model=Run, responses={200: {"model": Run} | streams.RESPONSES[200]})
async def create_run(
    call: Call,
    request: RunRequest,
    response: Response,
    wait: Wait = 0,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> Any:
    """202 with the run; with `wait`, 200 once it has ended or is waiting; with `Accept: text/event-stream`, its stream."""
    idempotency = None
    if idempotency_key:
        digest = hashlib.sha256(json.dumps(await call.json(), sort_keys=True).encode()).hexdigest()
        idempotency = intake.Idempotency(idempotency_key, digest)
    accepted = await intake.accept(call.node, call.tenant, request, idempotency)
    headers = {"location": f"/runs/{accepted.id}"}
    if call.accepts("text/event-stream"):
        stream = streams.View(call, accepted.session_id, accepted.first_seq - 1, accepted.id).stream()
        stream.headers.update(headers)
        return stream
    run = await get_run(call, accepted.id, wait)
    response.headers.update(headers)
    response.status_code = 200 if wait and run.status not in _BUSY else 202
    return run


@routes.get("/runs/{run_id}")
async def get_run(call: Call, run_id: str, wait: Wait = 0) -> Run:
    def read(transaction: Transaction) -> Run:
        return views(transaction, [runs.get(transaction, run_id, call.tenant)])[0]

    if wait:
        with suppress(TimeoutError):
            async with asyncio.timeout(wait):
                await _until_settled(call, run_id)
    return await call.node.database.read(read)


async def _until_settled(call: Call, run_id: str) -> None:
    def read(transaction: Transaction) -> tuple[Row, Row]:
        # The session is read first, so that no change of status can fall between the two.
        session = sessions.get(transaction, runs.get(transaction, run_id, call.tenant).session_id, call.tenant)
        return session, runs.get(transaction, run_id)

    session, run = await call.node.database.read(read)
    status = run.status
    with call.node.feeds.follow(session.id, session.last_seq) as feed:
        while status in _BUSY and (items := await feed.next()):
            for item in items:
                if isinstance(item, Logged) and item.run_id == run_id and isinstance(item.entry, Moved):
                    status = item.entry.status


@routes.get("/runs/{run_id}/events", response_class=Response, responses=streams.RESPONSES | {204: {}})
async def run_events(
    call: Call,
    run_id: str,
    after: streams.After = None,
    last_event_id: streams.LastEventId = None,
    cursor: Cursor = None,
    limit: Limit = 1000,
) -> Response:
    """The stream, which closes after the run's last event; with `Accept: application/json`, a list."""
    run = await call.node.database.read(lambda transaction: runs.get(transaction, run_id, call.tenant))
    position = max(streams.position(last_event_id, cursor, after), run.first_seq - 1)
    view = streams.View(call, run.session_id, position, run.id)
    if streams.wants_list(call):
        return await view.listed(limit)
    return Response(status_code=204) if run.last_seq and position >= run.last_seq else view.stream()


@routes.post("/runs/{run_id}/cancel")
async def cancel_run(call: Call, run_id: str) -> Run:
    """Works in every phase, and again does nothing. The session stays usable."""
    await control.cancel(call.node, call.tenant, run_id)
    return await get_run(call, run_id, wait=2)


@routes.post("/runs/{run_id}/messages", status_code=202)
async def steer_run(call: Call, run_id: str, message: Message) -> Run:
    """The message reaches the model at its next turn."""
    await control.steer(call.node, call.tenant, run_id, message.content)
    return await get_run(call, run_id)


@routes.patch("/runs/{run_id}")
async def change_run(call: Call, run_id: str, change: RunChange) -> Run:
    await control.change(call.node, call.tenant, run_id, change)
    return await get_run(call, run_id)


@routes.post("/runs/{run_id}/requests/{request_id}")
async def answer_request(call: Call, run_id: str, request_id: str, answer: Annotated[Json, Body()]) -> dict[str, str]:
    await control.answer(call.node, call.tenant, run_id, request_id, answer, call.caller.name)
    return {"id": request_id, "status": "answered"}


@routes.get("/requests")
async def list_requests(call: Call, cursor: Cursor = None, limit: Limit = 100) -> Page[Json]:
    """All that wait for an answer, oldest first."""
    rows = await call.node.database.read(lambda t: requests.waiting(t, call.tenant, cursor, limit + 1))
    return page_of([row.request for row in rows], limit, lambda request: str(request["id"]))


@routes.get("/runs/{run_id}/diff", response_class=Response, responses={200: {"content": {"text/x-diff": {}}}})
async def run_diff(call: Call, run_id: str) -> Response:
    """What the run changed, as a patch that `git apply` takes."""
    run = await call.node.database.read(lambda transaction: runs.get(transaction, run_id, call.tenant))
    if run.ended_at is None:
        raise conflict("run_active", "A run has a diff once it has ended.")
    headers = {"content-type": "text/x-diff", "x-content-type-options": "nosniff"}
    if not (run.start_manifest and run.end_manifest):
        return Response(headers=headers)
    patch = call.node.workspaces.diff(call.tenant, run.start_manifest, run.end_manifest)
    return StreamingResponse(await streams.begun(patch), headers=headers)
