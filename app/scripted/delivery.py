"""Sends a reply as its step says: at once, late, held back, or broken off."""

import asyncio
import json
from collections import deque
from dataclasses import dataclass

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from app.scripted.replies import stream_events
from app.scripted.request import Json
from app.scripted.scripts import HttpFault, Step

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_EVENTS_BEFORE_A_BREAK = 4  # Up to the first delta.


def json_response(payload: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(payload), status, headers, "application/json")


def _error(fault: HttpFault) -> Json:
    error: Json = {"type": _ERROR_TYPES.get(fault.status, "api_error"), "message": fault.message}
    if fault.error_code:
        error["details"] = {"error_code": fault.error_code}
    return {"type": "error", "error": error}


def error_response(fault: HttpFault) -> Response:
    usual = {"retry-after": "1"} if fault.status == 429 else {}
    return json_response(_error(fault), fault.status, usual | fault.headers)


def _frames(*events: Json) -> bytes:
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


@dataclass
class Delivery(Response):
    message: Json
    step: Step
    streamed: bool
    fault: str | None
    released: asyncio.Event

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with asyncio.TaskGroup() as tasks:
            sending = tasks.create_task(self._send(send))
            await receive()  # Returns once the reply is complete or the caller has left.
            sending.cancel()

    async def _send(self, send: Send) -> None:
        async def write(data: bytes, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": data, "more_body": more})

        step = self.step
        if step.hold is True:
            await self.released.wait()
        await asyncio.sleep(step.delay_ms / 1000)
        kind = b"text/event-stream" if self.streamed else b"application/json"
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", kind)]})

        events = deque(stream_events(self.message, step.chunk_chars) if self.streamed else [])
        if self.fault or step.hold == "mid_stream":
            await write(_frames(*(events.popleft() for _ in range(min(_EVENTS_BEFORE_A_BREAK, len(events) - 1)))))
        if step.hold == "mid_stream":
            await self.released.wait()
        match self.fault:
            case "drop":
                raise Dropped
            case "stall":
                await asyncio.Future()
            case "error_event":
                events = deque([_error(HttpFault(529, "Overloaded"))])
        while step.chunk_delay_ms and events:
            event = events.popleft()
            await write(_frames(event))
            await asyncio.sleep(step.chunk_delay_ms / 1000 if event["type"] == "content_block_delta" else 0)
        await write(_frames(*events) if self.streamed else json.dumps(self.message).encode(), more=False)


class Dropped(Exception):
    """Makes the web server close the connection in the middle of a reply."""
