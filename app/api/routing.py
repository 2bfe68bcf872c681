"""What every route shares: the caller is known before its body is read, and a JSON body is bounded and clean."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import Any, ClassVar, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from app.api import errors
from app.api.auth import Caller, Scope, authenticate, forbidden
from app.api.lapses import Lapses, LapsingStream
from app.protocol import bounded
from app.protocol.access import Grant
from app.protocol.problems import Problem, invalid, not_found
from app.runner.node import Node
from app.store import runs

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

MAX_BODY_BYTES = 48 * 2**20
BODY_IDLE_S = 60

_REPEATABLE = {"group_by"}
_OPEN_TO_TOKENS: dict[Callable[..., Any], Grant | None] = {}


class Call(Request):
    """A request whose caller is known."""

    node: Node
    caller: Caller
    _document: Any = None

    async def json(self) -> Any:
        return self._document

    async def chunks(self) -> AsyncIterator[bytes]:
        """The body. One that stalls must not hold its memory, or its session's folder, for good."""
        chunks = self.stream()
        while True:
            try:
                async with asyncio.timeout(BODY_IDLE_S):
                    chunk = await anext(chunks)
            except TimeoutError:
                detail = f"No data came for {BODY_IDLE_S} s, so nothing was changed."
                raise Problem(408, "upload_stalled", detail) from None
            if not chunk:
                return
            yield chunk

    async def read_document(self) -> None:
        too_large = Problem(413, "too_large", f"The body is over {MAX_BODY_BYTES} bytes. Upload large files by PUT.")
        if int(self.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise too_large
        body = bytearray()
        async for chunk in self.chunks():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise too_large
        self._body = bytes(body)
        try:
            self._document = bounded.parse(self._body) if body else None
        except ValueError as error:
            raise invalid("body", str(error)) from None

    @property
    def tenant(self) -> str:
        return self.caller.tenant

    def while_valid(self) -> AbstractAsyncContextManager[None]:
        """For a long wait: it ends with a 401 when the key is revoked or the token expires."""
        lapses: Lapses = self.app.state.lapses
        return lapses.while_valid(self.caller)

    def accepts(self, media_type: str) -> bool:
        return media_type in self.headers.get("accept", "").lower()


class GuardedRoute(APIRoute):
    read: ClassVar[Scope | None]
    write: ClassVar[Scope]

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = [parameter.alias for parameter in self.dependant.query_params]
        # EventSource polyfills add parameters of their own to a stream's URL.
        is_list = "cursor" in known and not self.path.endswith("/events")

        async def guard(request: Request) -> Response:
            if self.body_field:
                # `curl -d` calls its JSON a form, and no route here takes one.
                headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
                request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
            call = Call(request.scope, request.receive)
            call.node = request.app.state.node
            call.caller = caller = await authenticate(call.node, call)
            if "session_id" in call.path_params:
                call.path_params["session_id"] = call.path_params["session_id"].lower()
            if caller.token:
                await self._admit_token(call)
            else:
                self._admit_key(call)
            if call.scope["query_string"]:
                _check_query(call, known if is_list else None)
            if self.body_field:
                await call.read_document()
            response = await handle(call)
            if (caller.key_id or caller.token) and response.media_type == "text/event-stream":
                return LapsingStream(response, request.app.state.lapses, caller)
            return response

        return guard

    def _admit_key(self, call: Call) -> None:
        scopes, needed = call.caller.scopes, self.read if call.method == "GET" else self.write
        if needed is None or needed in scopes:
            return
        # A key may look at what it may change. For `run`, that is what it has the id of: it cannot list or search.
        by_id = call.path_params.keys() & {"run_id", "session_id"}
        if needed == "read" and self.write in scopes and (self.write != "run" or by_id):
            return
        raise forbidden(
            "Only the admin key may do this." if needed == "admin" else f"This key lacks the scope `{needed}`."
        )

    async def _admit_token(self, call: Call) -> None:
        if self.endpoint not in _OPEN_TO_TOKENS:
            raise forbidden("A token cannot do this. It needs a key, which belongs on your server.")
        if session_id := call.path_params.get("session_id"):
            call.caller.require_session(session_id)
        if (run_id := call.path_params.get("run_id")) and (token := call.caller.token):
            run = await call.node.database.read(lambda transaction: runs.get(transaction, run_id, call.tenant))
            if run.session_id != token.session_id:
                raise not_found("run")
        if grant := _OPEN_TO_TOKENS[self.endpoint]:
            call.caller.require_grant(grant)


def open_to_tokens(grant: Grant | None = None) -> Callable[[Endpoint], Endpoint]:
    """Lets a browser's token use a route. Its `session_id` or `run_id` in the path must be of the token's session."""

    def mark(endpoint: Endpoint) -> Endpoint:
        _OPEN_TO_TOKENS[endpoint] = grant
        return endpoint

    return mark


def router(tag: str, *, read: Scope | None = "read", write: Scope = "run") -> APIRouter:
    """Its GET routes need the scope `read`, and its others `write`. With None, any key may read."""
    route_class = type("Route", (GuardedRoute,), {"read": read, "write": write})
    problem = {"description": "A problem", "content": {errors.MEDIA_TYPE: {"schema": errors.SCHEMA}}}
    return APIRouter(route_class=route_class, tags=[tag], responses={"default": problem})


def _check_query(call: Call, known: list[str] | None) -> None:
    """A misspelt filter, or `status=failed&status=cancelled`, would give a wrong list without a word."""
    for name, count in Counter(name for name, _ in call.query_params.multi_items()).items():
        if count > 1 and name not in _REPEATABLE:
            raise invalid(name[:100], "may be given only once")
        if known and name not in (*known, "token"):
            raise unknown_parameter(name, known)


def unknown_parameter(name: str, known: list[str]) -> Problem:
    return invalid(name[:100], f"is not a known parameter. These are: {', '.join(known)}")
