"""What went wrong with a request, whichever provider said it, and how long to wait before the next."""

import contextlib
import random
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Literal

from app.protocol.base import Json

Kind = Literal[
    "auth",
    "billing",
    "bad_request",
    "not_found",
    "too_long",
    "thinking_mismatch",
    "rate_limit",
    "overloaded",
    "server",
    "connection",
    "idle",
]

FIRST_DELAY_S = 0.5
LONGEST_DELAY_S = 32
LONGEST_RETRY_AFTER_S = 300

_PASSING: set[Kind] = {"rate_limit", "overloaded", "server", "connection", "idle"}
_KINDS: dict[int, Kind] = {
    401: "auth",
    402: "billing",
    403: "auth",
    404: "not_found",
    408: "server",
    409: "server",
    413: "too_long",
    429: "rate_limit",
    503: "overloaded",
    529: "overloaded",
}
# An error inside a stream has a name and no status. The second group is Bedrock's.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
} | {
    "validationException": 400,
    "modelTimeoutException": 408,
    "throttlingException": 429,
    "serviceUnavailableException": 503,
}
_OUT_OF_MONEY = {"enforced_spend_limit_reached", "contract_spend_limit_reached", "insufficient_quota"}
_TOO_LONG = re.compile(r"(prompt|input) is too long|context (length|size|window|limit)", re.IGNORECASE)
_THINKING_MISMATCH = re.compile(r"bound to a different conversation|invalid .?signature.? in .?thinking", re.IGNORECASE)


class ModelError(Exception):
    """A failed attempt. Its text is for users, and never holds a key."""

    def __init__(
        self,
        kind: Kind,
        message: str,
        *,
        status: int | None = None,
        retryable: bool | None = None,
        retry_after_s: float | None = None,
        maybe_billed: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.status = status
        self.retryable = kind in _PASSING if retryable is None else retryable
        self.retry_after_s = retry_after_s
        self.maybe_billed = maybe_billed


def retry_delay_s(attempt: int, error: ModelError) -> float:
    """The wait after `attempt` failures, counted from 1. Jitter keeps runs that failed together from retrying so."""
    backoff = min(FIRST_DELAY_S * 2.0 ** min(attempt - 1, 16), LONGEST_DELAY_S)
    asked = min(error.retry_after_s or 0, LONGEST_RETRY_AFTER_S)
    return max(backoff, asked) * random.uniform(1, 1.25)


def http_error(status: int, headers: Mapping[str, str], body: object, credentials: str) -> ModelError:
    """`credentials` names the setting to look at if the provider turned us away."""
    details = _details(body)
    kind = _kind(status, details)
    # Some servers quote part of the key that they refuse.
    message = f"The model provider answered {status}" + ("." if status == 401 else f": {_message(details)}")
    if kind == "auth":
        message = f"{message.rstrip('.')}. Check {credentials}."
    retryable = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
    return ModelError(kind, message, status=status, retryable=retryable, retry_after_s=_retry_after_s(headers))


def stream_error(event: Json) -> ModelError:
    details = _details(event)
    code = details.get("code")
    status = code if isinstance(code, int) and 400 <= code < 600 else _STATUSES.get(str(details.get("type")), 500)
    message = f"The model provider failed during its reply: {_message(details)}"
    return ModelError(_kind(status, details), message, status=status, maybe_billed=True)


def malformed(what: str) -> ModelError:
    return ModelError("server", f"The model provider's reply is malformed: {what}.", maybe_billed=True)


def oversized(what: str, limit: int) -> ModelError:
    message = f"The model provider sent {what} of more than {limit >> 20} MiB."
    return ModelError("server", message, retryable=False, maybe_billed=True)


def _details(body: object) -> Json:
    """Anthropic and OpenAI nest under `error`, Google wraps that in a list, and AWS does neither."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    return body if isinstance(body, dict) else {"message": body}


def _message(details: Json) -> str:
    said = details.get("message") or details.get("Message") or details.get("detail") or "no reason given"
    return " ".join(str(said)[:1000].split())


def _kind(status: int, details: Json) -> Kind:
    message, extra = _message(details), details.get("details")
    code = extra.get("error_code") if isinstance(extra, dict) else details.get("code")
    if str(code) in _OUT_OF_MONEY or "credit balance is too low" in message:
        return "billing"
    if status == 400 and _THINKING_MISMATCH.search(message):
        return "thinking_mismatch"
    if status == 400 and _TOO_LONG.search(message):
        return "too_long"
    return _KINDS.get(status, "server" if status >= 500 else "bad_request")


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", value := headers.get(name, "")):
            return float(value) * unit_s
    with contextlib.suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0)
    return None
