"""Starting runs, following them and stepping in."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import Body, Header, Query, Response
from fastapi.responses import StreamingResponse

from app.api import browsers, streams
from app.api.downloads import begun
from app.api.pages import Cursor, Limit, Page, page_of
from app.api.routing import Call, open_to_tokens, router
from app.api.run_views import Rehearsal, Run, views
from app.api.starting import idempotency_of, start_run
from app.protocol.base import Json
from app.protocol.log import Logged, Moved
from app.protocol.problems import conflict
from app.protocol.runs import Message, RunChange, RunRequest
from app.runner import control
from app.runner.accepting import intake
from app.store import requests, runs, sessions
from app.store.database import Row, Transaction

routes = router("runs")

Wait = Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for the run to end or to need an answer")]
_BUSY = ("queued", "running")


@routes.post("/runs", status_code=202, response_model=Run, responses={200: {"model": Run} | streams.RESPONSES[200]})
@open_to_tokens("prompt")
async def create_run(
    call: Call,
    request: RunRequest,
    response: Response,
    wait: Wait = 0,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> Any:
    """202 with the run. With `wait`, 200 once it ends or is waiting. With `Accept: text/event-stream`, its stream."""
    accepted = await start_run(call, request, idempotency_of(idempotency_key, await call.json()))
    headers = {"location": f"/runs/{accepted.id}"}
    if call.accepts("text/event-stream"):
        stream = streams.View(call, accepted.session_id, accepted.first_seq - 1, accepted.id).stream()
        stream.headers.update(headers)
        return stream
    run = await get_run(call, accepted.id, wait)
    response.headers.update(headers)
    response.status_code = 200 if wait and run.status not in _BUSY else 202
    return run


@routes.post("/runs/dry-run")
async def rehearse_run(call: Call, request: RunRequest) -> Rehearsal:
    """What POST /runs would make of this body, or the problem that it would find in it. Nothing is stored."""
    return Rehearsal.of(await intake.rehearse(call.node, call.tenant, request))


@routes.get("/runs/{run_id}")
@open_to_tokens()
async def get_run(call: Call, run_id: str, wait: Wait = 0) -> Run:
    def read(transaction: Transaction) -> Run:
        return views(transaction, [runs.get(transaction, run_id, call.tenant)])[0]

    if wait:
        with suppress(TimeoutError):
            async with asyncio.timeout(wait), call.while_valid():
                await _until_settled(call, run_id)
    run = await call.node.database.read(read)
    return run.for_token() if call.caller.token else run


def _with_session(call: Call, run_id: str, transaction: Transaction) -> tuple[Row, Row]:
    """The session is read first, so that no change of status can fall between the two."""
    session = sessions.get(transaction, runs.get(transaction, run_id, call.tenant).session_id, call.tenant)
    return session, runs.get(transaction, run_id)


async def _until_settled(call: Call, run_id: str) -> None:
    session, run = await call.node.database.read(partial(_with_session, call, run_id))
    status = run.status
    with call.node.feeds.follow(session.id, session.last_seq) as feed:
        while status in _BUSY and (items := await feed.next()):
            for item in items:
                if isinstance(item, Logged) and item.run_id == run_id and isinstance(item.entry, Moved):
                    status = item.entry.status


@routes.get("/runs/{run_id}/events", response_class=Response, responses=streams.RESPONSES | {204: {}})
@open_to_tokens()
async def run_events(
    call: Call,
    run_id: str,
    after: streams.After = None,
    last_event_id: streams.LastEventId = None,
    cursor: Cursor = None,
    limit: Limit = 1000,
) -> Response:
    """The stream, which closes after the run's last event; with `Accept: application/json`, a list."""
    session, run = await call.node.database.read(partial(_with_session, call, run_id))
    position = max(streams.position(last_event_id, cursor, after), run.first_seq - 1)
    view = streams.View(call, run.session_id, position, run.id)
    if streams.wants_list(call):
        return await view.listed(limit)
    if run.last_seq:
        return Response(status_code=204) if position >= run.last_seq else view.stream()
    # A position in the future would follow the log from past the run's end, and never see it.
    return view.stream(follow_from=min(position, session.last_seq))


@routes.post("/runs/{run_id}/cancel")
@open_to_tokens("cancel")
async def cancel_run(call: Call, run_id: str) -> Run:
    """Works in every phase, and again does nothing. The session stays usable."""
    await control.cancel(call.node, call.tenant, run_id)
    return await get_run(call, run_id, wait=2)


@routes.post("/runs/{run_id}/messages", status_code=202)
@open_to_tokens("prompt")
async def steer_run(call: Call, run_id: str, message: Message) -> Run:
    """The message reaches the model at its next turn."""
    await control.steer(call.node, call.tenant, run_id, message.content)
    return await get_run(call, run_id)


@routes.patch("/runs/{run_id}")
async def change_run(call: Call, run_id: str, change: RunChange) -> Run:
    await control.change(call.node, call.tenant, run_id, change)
    return await get_run(call, run_id)


@routes.post("/runs/{run_id}/requests/{request_id}")
@open_to_tokens("approve")
async def answer_request(call: Call, run_id: str, request_id: str, answer: Annotated[Json, Body()]) -> dict[str, str]:
    await browsers.require_plain_answer(call, run_id, request_id, answer)
    await control.answer(call.node, call.tenant, run_id, request_id, answer, call.caller.name)
    return {"id": request_id, "status": "answered"}


@routes.get("/requests")
async def list_requests(call: Call, cursor: Cursor = None, limit: Limit = 100) -> Page[Json]:
    """All that wait for an answer, oldest first."""
    rows = await call.node.database.read(lambda t: requests.waiting(t, call.tenant, cursor, limit + 1))
    return page_of([row.request for row in rows], limit, lambda request: str(request["id"]))


@routes.get("/runs/{run_id}/diff", response_class=Response, responses={200: {"content": {"text/x-diff": {}}}})
@open_to_tokens("files")
async def run_diff(call: Call, run_id: str) -> Response:
    """What the run changed, as a patch that `git apply` takes."""
    run = await call.node.database.read(lambda transaction: runs.get(transaction, run_id, call.tenant))
    if run.ended_at is None:
        raise conflict("run_active", "A run has a diff once it has ended.")
    headers = {"content-type": "text/x-diff", "x-content-type-options": "nosniff"}
    if not (run.start_manifest and run.end_manifest):
        return Response(headers=headers)
    patch = call.node.workspaces.diff(call.tenant, run.start_manifest, run.end_manifest)
    return StreamingResponse(await begun(patch), headers=headers)
