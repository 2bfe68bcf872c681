"""What every route shares: the caller is known before its body is read, and a JSON body is bounded and clean."""

import json
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from app.api import errors
from app.api.auth import Caller, Scope, authenticate
from app.protocol.base import clean
from app.protocol.problems import Problem, invalid
from app.runner.node import Node

MAX_BODY_BYTES = 48 * 2**20
MAX_BODY_DEPTH = 100


class Call(Request):
    """A request whose caller is known."""

    node: Node
    caller: Caller
    _document: Any = None

    async def json(self) -> Any:
        return self._document

    async def read_document(self) -> None:
        too_large = Problem(413, "too_large", f"The body is over {MAX_BODY_BYTES} bytes. Upload large files by PUT.")
        if int(self.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise too_large
        body = bytearray()
        async for chunk in self.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise too_large
        self._body = bytes(body)
        if body:
            self._document = _parse(self._body)

    @property
    def tenant(self) -> str:
        return self.caller.tenant

    def accepts(self, media_type: str) -> bool:
        return media_type in self.headers.get("accept", "").lower()


class GuardedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guard(request: Request) -> Response:
            if self.body_field:
                # `curl -d` calls its JSON a form, and no route here takes one.
                headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
                request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
            call = Call(request.scope, request.receive)
            call.node = request.app.state.node
            call.caller = await authenticate(call.node, call)
            if self.body_field:
                await call.read_document()
            return await handle(call)

        return guard


def router(tag: str, *, read: Scope = "read", write: Scope = "run") -> APIRouter:
    """Its GET routes need the scope `read`, and its others `write`."""
    problem = {"description": "A problem", "content": {errors.MEDIA_TYPE: {"schema": errors.SCHEMA}}}
    return APIRouter(route_class=GuardedRoute, tags=[tag], responses={"default": problem})


def _parse(body: bytes) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a number that JSON has")

    too_deep = invalid("body", f"is nested more than {MAX_BODY_DEPTH} deep")
    try:
        document = json.loads(body, parse_constant=refuse)
    except ValueError as error:
        raise invalid("body", f"is not JSON: {error}") from None
    except RecursionError:
        raise too_deep from None
    level = [document]
    for _ in range(MAX_BODY_DEPTH):
        nested = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        if not (level := [item for items in nested for item in items]):
            return clean(document)
    raise too_deep
