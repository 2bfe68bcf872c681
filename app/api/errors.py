"""The one mapping from exceptions to RFC 9457 problems."""

import errno
from http import HTTPStatus

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from msgspec.json import encode
from sqlalchemy.exc import InterfaceError, OperationalError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.protocol.base import clean
from app.protocol.frames import FailureError
from app.protocol.problems import Problem, from_faults, invalid_fields
from app.store.workspaces import WorkspaceError

MEDIA_TYPE = "application/problem+json"

_WORKSPACE_STATUS = {"not_found": 404, "too_large": 413, "workspace_lost": 410, "blobs_unavailable": 503}
_RETRY_SOON = {"retry-after": "2"}

_TEXT = {"type": "string"}
SCHEMA = {
    "title": "Problem",
    "type": "object",
    "required": ["title", "status", "code", "detail"],
    "properties": {
        **dict.fromkeys(("type", "title", "code", "detail"), _TEXT),
        "status": {"type": "integer"},
        "errors": {"type": "array", "items": {"type": "object", "properties": {"field": _TEXT, "message": _TEXT}}},
    },
}


def install(app: FastAPI) -> None:
    known = (Problem, RequestValidationError, HTTPException, WorkspaceError, FailureError, ClientDisconnect)
    for kind in (*known, OperationalError, InterfaceError, OSError, Exception):
        app.add_exception_handler(kind, _respond)


async def _respond(request: Request, error: Exception) -> Response:
    problem = _problem(error)
    if problem.status >= 500:
        structlog.get_logger().error(
            "request failed", path=request.url.path, code=problem.code, error=repr(error)[:300]
        )
    body = {"type": "about:blank", "title": HTTPStatus(problem.status).phrase, "status": problem.status}
    body |= {"code": problem.code, "detail": problem.detail, **problem.extra}
    return Response(encode(clean(body)), problem.status, problem.headers, MEDIA_TYPE)


def _problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case RequestValidationError():
            if outside := [fault for fault in error.errors() if fault["loc"][0] != "body"]:
                return invalid_fields([(str(fault["loc"][-1]), fault["msg"]) for fault in outside])
            return from_faults([{**fault, "loc": fault["loc"][1:]} for fault in error.errors()], error.body)
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            detail = f"{error.detail}. The routes are described at /docs."
            return Problem(error.status_code, code, detail, headers=dict(error.headers or {}))
        case WorkspaceError():
            status = _WORKSPACE_STATUS.get(error.code, 422)
            return Problem(status, error.code, str(error), headers=_RETRY_SOON if status == 503 else None)
        case FailureError():
            return Problem(503, error.failure.code, error.failure.message, headers=_RETRY_SOON)
        case ClientDisconnect():
            return Problem(400, "incomplete_body", "The connection closed before the body was whole.")
        case OperationalError() | InterfaceError():
            return Problem(
                503, "database_unavailable", "The database cannot be used now. Try again.", headers=_RETRY_SOON
            )
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return Problem(507, "disk_full", "The service's disk is full, so nothing was changed.")
    return Problem(500, "internal_error", "The service failed. Its log has the cause.")
