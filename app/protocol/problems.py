"""The errors that callers see. Each has a stable code and a detail that says what to do."""

from collections.abc import Mapping, Sequence
from typing import Any

from app.protocol.base import Json

Fault = tuple[str, str]
"""A field, and what is wrong with it."""


class Problem(Exception):
    def __init__(
        self, status: int, code: str, detail: str, *, headers: dict[str, str] | None = None, extra: Json | None = None
    ) -> None:
        super().__init__(detail)
        self.status, self.code, self.detail = status, code, detail
        self.headers, self.extra = headers or {}, extra or {}


def not_found(what: str) -> Problem:
    return Problem(404, "not_found", f"There is no such {what}. Check its id, and that the key is its tenant's.")


def conflict(code: str, detail: str) -> Problem:
    return Problem(409, code, detail)


def invalid(field: str, message: str) -> Problem:
    return invalid_fields([(field, message)])


def invalid_fields(faults: list[tuple[str, str]]) -> Problem:
    detail = "; ".join(f"{field}: {message}" for field, message in faults)
    errors = [{"field": field, "message": message} for field, message in faults]
    return Problem(422, "invalid_request", detail, extra={"errors": errors})


def from_faults(faults: Sequence[Mapping[str, Any]], body: Any) -> Problem:
    """Turns pydantic's errors about `body` into a problem that names each field as the caller wrote it."""
    named = [(_field(fault, body), _message(fault)) for fault in faults[:20]]
    # Each member of a union reports on its own. The one that got furthest says what is really wrong.
    deepest = [(field, text) for field, text in named if not any(other.startswith(f"{field}.") for other, _ in named)]
    return invalid_fields(list(dict.fromkeys(deepest)))


def _field(fault: Mapping[str, Any], value: Any) -> str:
    """Pydantic's path also holds the names of union members, which are not in the body."""
    path, steps = [], fault["loc"]
    for index, step in enumerate(steps):
        if (isinstance(value, dict) and step in value) or (isinstance(value, list) and step in range(len(value))):
            value = value[step]
            path.append(step)
        elif index == len(steps) - 1 and fault["type"] == "missing":
            path.append(step)
    return ".".join(map(str, path))[:300] or "body"


def _message(fault: Mapping[str, Any]) -> str:
    return "is not a known field" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
