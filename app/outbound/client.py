"""Signed calls to callers' URLs, and web pages for the model."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime
from functools import cached_property

import httpx2
import webencodings
from standardwebhooks import Webhook

from app.outbound.hosts import endpoint, parse_url
from app.outbound.policy import AddressPolicy, OutboundError, require_allowed
from app.outbound.proxy import Audit, serve
from app.outbound.remote_servers import RemoteServers
from app.outbound.transport import GuardedTransport, cause_of, checked_headers
from app.protocol.base import Json

MAX_REPLY_BYTES = 16 * 2**20
MAX_PAGE_BYTES = 10 * 2**20
MAX_REDIRECTS = 10
FETCH_TIMEOUT_S = 60

_OURS = {"user-agent": "Runyard", "accept-encoding": "gzip"}
_PAGE_TYPES = "text/markdown, text/html;q=0.9, */*;q=0.8"


class Outbound:
    def __init__(self, private_hosts: Sequence[str]) -> None:
        self._policy = AddressPolicy(private_hosts)

    @cached_property
    def _transport(self) -> GuardedTransport:
        """Made at first use, since loading the certificate store would slow the service's start."""
        return GuardedTransport(self._policy)

    async def post_signed(
        self, url: str, body: bytes, *, message_id: str, secret: str, headers: dict[str, str], timeout_s: float
    ) -> tuple[int, bytes]:
        """Posts JSON with a Standard Webhooks signature, and gives the reply's status and body."""
        target, given, now = _parsed(url), checked_headers(headers), datetime.now(UTC)
        signed = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(secret).sign(message_id, now, body),
        }
        async with _deadline(target, timeout_s):
            for _ in range(MAX_REDIRECTS + 1):
                request = httpx2.Request("POST", target, headers=_OURS | given | signed, content=body)
                async with aclosing(await self._transport.handle_async_request(request)) as response:
                    # Only these two say that the request was not acted on and belongs elsewhere.
                    if response.status_code not in (307, 308) or not response.has_redirect_location:
                        return response.status_code, await _read(response, MAX_REPLY_BYTES)
                moved = _location(target, response)
                if (target.scheme, moved.scheme) == ("https", "http"):
                    raise OutboundError(f"{target.host} redirected from HTTPS to HTTP, which is not followed")
                if endpoint(moved)[0] != endpoint(target)[0]:
                    raise OutboundError(
                        f"{target.host} redirected to another host, {moved.host}. Give that URL instead"
                    )
                if endpoint(moved) != endpoint(target):
                    given = {}
                target = moved
        raise OutboundError(f"{target.host} redirected more than {MAX_REDIRECTS} times")

    async def fetch(self, url: str, allow: Sequence[str] | None) -> Json:
        """A page's text. A redirect to another host is handed back, so that the rules can judge that host too."""
        target = _parsed(url)
        async with _deadline(target, FETCH_TIMEOUT_S):
            for _ in range(MAX_REDIRECTS + 1):
                if allow is not None:
                    require_allowed(*endpoint(target), allow)
                request = httpx2.Request("GET", target, headers=_OURS | {"accept": _PAGE_TYPES})
                async with aclosing(await self._transport.handle_async_request(request)) as response:
                    if not response.has_redirect_location:
                        return _page(target, response, await _read(response, MAX_PAGE_BYTES))
                moved = _location(target, response)
                if endpoint(moved)[0] != endpoint(target)[0]:
                    return {"redirect": str(moved)}
                target = moved
        raise OutboundError(f"{target.host} redirected more than {MAX_REDIRECTS} times")

    async def proxy(self, connection: socket.socket, allow: Sequence[str], audit: Audit) -> None:
        """Serves one proxy connection of a sandboxed command, and closes it."""
        await serve(connection, allow, self._policy, audit)

    def remote_servers(self) -> RemoteServers:
        return RemoteServers(lambda: self._transport)

    async def close(self) -> None:
        if "_transport" in vars(self):
            await self._transport.aclose()


def _parsed(url: str) -> httpx2.URL:
    try:
        return parse_url(url)
    except ValueError as error:
        raise OutboundError(str(error)) from None


def _location(source: httpx2.URL, response: httpx2.Response) -> httpx2.URL:
    try:
        return parse_url(str(source.join(response.headers["location"])))
    except (httpx2.InvalidURL, ValueError):
        raise OutboundError(f"{source.host} redirected to something that is not a plain HTTP or HTTPS URL") from None


@asynccontextmanager
async def _deadline(target: httpx2.URL, seconds: float) -> AsyncIterator[None]:
    """Bounds a whole exchange, and turns its failures into OutboundError."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise OutboundError(f"{target.host} did not answer within {seconds:g} s") from None
    except httpx2.HTTPError as error:
        raise OutboundError(f"the request to {target.host} failed: {cause_of(error)}") from None


async def _read(response: httpx2.Response, limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():  # httpx2 decompresses a megabyte at a time.
        body += chunk
        if len(body) > limit:
            raise OutboundError(f"the reply is larger than the limit of {limit // 2**20} MiB")
    return bytes(body)


def _page(url: httpx2.URL, response: httpx2.Response, body: bytes) -> Json:
    text, _ = webencodings.decode(body, webencodings.lookup(response.charset_encoding or "") or webencodings.UTF8)
    content_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return {"url": str(url), "status": response.status_code, "content_type": content_type, "text": text}
