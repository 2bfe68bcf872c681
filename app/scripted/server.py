"""The scripted model's HTTP routes."""

import json
import logging
import socket
import time

import msgspec
import uvicorn
from starlette import requests
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Route

from app.scripted.delivery import Delivery, Dropped, error_response, json_response
from app.scripted.replies import reply
from app.scripted.request import Json, Request
from app.scripted.rules import rejection
from app.scripted.scripts import HttpFault, Received, Script, Scripts, Spec

MAX_BODY_BYTES = 32_000_000
_KEY_HEADERS = ("authorization", "x-api-key")


class Routes:
    def __init__(self, api_key: str | None) -> None:
        self.api_key = api_key
        self.scripts = Scripts()

    async def messages(self, http: requests.Request) -> Response:
        raw = await self._authorized_body(http)
        arrived = time.time()
        headers = {name: value for name, value in http.headers.items() if name not in _KEY_HEADERS}
        request = Request(_parse(raw), headers)
        script, index = self.scripts.locate(request)
        if len(raw) > MAX_BODY_BYTES:
            status, rejected = 413, "the request exceeds 32 MB"
        else:
            status, rejected = 400, (script.spec.strict and rejection(request.body, headers)) or ""
        received = Received(arrived, index, raw if script.spec.record else None, headers, rejected or None)
        script.received.append(received)
        if rejected:
            raise HTTPException(status, rejected)

        match fault := script.next_fault(index):
            case int():
                return error_response(HttpFault(fault))
            case HttpFault():
                return error_response(fault)
            case "too_long":
                raise HTTPException(400, "prompt is too long: 1000001 tokens > 1000000 maximum")
            case "error_event" if not request.body.get("stream"):
                return error_response(HttpFault(529))
        step = script.step(index)
        message = reply(step, request, len(raw))
        received.billed = message["usage"]
        return Delivery(message, step, bool(request.body.get("stream")), fault, script.released[index])

    async def count_tokens(self, http: requests.Request) -> Response:
        return json_response({"input_tokens": len(await self._authorized_body(http)) // 4})

    async def add_script(self, http: requests.Request) -> Response:
        try:
            script_id = self.scripts.add(msgspec.convert(_parse(await http.body()), Spec))
        except msgspec.ValidationError as error:
            raise HTTPException(400, f"not a script: {error}") from error
        return json_response({"id": script_id, "marker": f"[script:{script_id}]"})

    async def show_script(self, http: requests.Request) -> Response:
        return json_response({"requests": [_shown(received) for received in self._script(http).received]})

    async def remove_script(self, http: requests.Request) -> Response:
        self._script(http)
        self.scripts.remove(http.path_params["id"])
        return Response(status_code=204)

    async def release(self, http: requests.Request) -> Response:
        script = self._script(http)
        for index in [http.path_params["step"]] if "step" in http.path_params else range(len(script.spec.steps)):
            script.released[index].set()
        return Response(status_code=204)

    def _script(self, http: requests.Request) -> Script:
        if script := self.scripts.by_id.get(http.path_params["id"]):
            return script
        raise HTTPException(404, "no such script")

    async def _authorized_body(self, http: requests.Request) -> bytes:
        raw = await http.body()
        keys = [http.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS]
        if self.api_key and self.api_key not in keys:
            raise HTTPException(401, "invalid API key")
        return raw


def _parse(raw: bytes) -> Json:
    try:
        body = json.loads(raw.decode())
    except ValueError as error:
        raise HTTPException(400, f"the body is not JSON: {error}") from error
    if not isinstance(body, dict):
        raise HTTPException(400, "the body must be a JSON object")
    return body


def _shown(received: Received) -> Json:
    raw = received.raw.decode() if received.raw else None
    return msgspec.structs.asdict(received) | {"raw": raw, "body": raw and json.loads(raw)}


async def _refuse(http: requests.Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return error_response(HttpFault(error.status_code, error.detail))
    return error_response(HttpFault(400, "the request was broken off"))


def _is_unplanned(record: logging.LogRecord) -> bool:
    error = record.exc_info and record.exc_info[1]
    return not (isinstance(error, ExceptionGroup) and error.subgroup(Dropped))


def serve(port: int, api_key: str | None) -> None:
    routes = Routes(api_key)
    application = Starlette(
        routes=[
            Route("/v1/messages", routes.messages, methods=["POST"]),
            Route("/v1/messages/count_tokens", routes.count_tokens, methods=["POST"]),
            Route("/scripts", routes.add_script, methods=["POST"]),
            Route("/scripts/{id}", routes.show_script, methods=["GET"]),
            Route("/scripts/{id}", routes.remove_script, methods=["DELETE"]),
            Route("/scripts/{id}/release", routes.release, methods=["POST"]),
            Route("/scripts/{id}/release/{step:int}", routes.release, methods=["POST"]),
        ],
        exception_handlers={HTTPException: _refuse, requests.ClientDisconnect: _refuse},
    )
    # Idle connections stay open: one closed just as a client reuses it would look like an unscripted fault.
    config = uvicorn.Config(
        application, log_level="error", lifespan="off", ws="none", timeout_keep_alive=3600, timeout_graceful_shutdown=0
    )
    logging.getLogger("uvicorn.error").addFilter(_is_unplanned)
    with socket.create_server(("127.0.0.1", port), backlog=config.backlog) as listener:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(config).run([listener])
