"""HTTP whose every connection passes the address policy."""

import re
from collections.abc import Mapping
from typing import Any

import httpcore2
import httpx2

from app.outbound.hosts import authority
from app.outbound.policy import AddressPolicy, OutboundError, connect_first

# Under the 5 s after which uvicorn and Node drop an idle connection: a request lost to that race is not sent again.
KEEPALIVE_S = 4

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
_FRAMING = {"host", "content-length", "transfer-encoding", "connection", "upgrade"}


class _Backend(httpcore2.AsyncNetworkBackend):
    def __init__(self, policy: AddressPolicy) -> None:
        self._policy = policy

    async def connect_tcp(self, host: str, port: int, *args: Any, **kwargs: Any) -> httpcore2.AsyncNetworkStream:
        addresses = await self._policy.addresses(host, port)
        try:
            return await connect_first(addresses, lambda address: httpcore2.AnyIOBackend().connect_tcp(address, port))
        except (httpcore2.ConnectError, TimeoutError):
            raise OutboundError(f"{authority(host, port)} did not accept a connection") from None


class GuardedTransport(httpx2.AsyncHTTPTransport):
    """It keeps no cookies, follows no redirect and retries nothing, so all tenants can share it."""

    def __init__(self, policy: AddressPolicy) -> None:
        # The base class only builds this pool, and has no argument for its backend.
        self._pool = httpcore2.AsyncConnectionPool(
            ssl_context=httpx2.create_ssl_context(),
            max_connections=None,
            max_keepalive_connections=100,
            keepalive_expiry=KEEPALIVE_S,
            network_backend=_Backend(policy),
        )


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Checks a caller's headers here, because the HTTP library's own errors quote their values."""
    checked = {name.strip().lower(): value.strip() for name, value in headers.items()}
    for name, value in checked.items():
        if not _HEADER_NAME.fullmatch(name):
            raise OutboundError("a header's name holds a character that HTTP does not allow")
        if name in _FRAMING:
            raise OutboundError(f"the header {name} cannot be set")
        if not _HEADER_VALUE.fullmatch(value):
            raise OutboundError(f"the value of the header {name} must be printable ASCII on one line")
    return checked


def cause_of(error: httpx2.HTTPError) -> str:
    if isinstance(error, httpx2.ConnectError):
        return f"the TLS handshake failed ({error})"
    if isinstance(error, httpx2.DecodingError):
        return "the reply could not be decompressed"
    if isinstance(error, httpx2.HTTPStatusError):
        return f"it answered HTTP {error.response.status_code}"
    return f"the connection broke, or the reply was not valid ({type(error).__name__})"
