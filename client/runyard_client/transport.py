"""HTTP with retries, and event streams that go on where they broke off."""

import asyncio
import json
import os
import random
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import TypedDict, TypeVar, Unpack
from urllib.parse import urlencode, urlsplit

from runyard_client.errors import ApiError, RunyardError, UnreachableError
from runyard_client.plain import Json
from runyard_client.wire import BrokenError, NeverSentError, Response, Wire

DEFAULT_URL = "http://127.0.0.1:8000"
ENDED = ("succeeded", "failed", "cancelled")
FIRST_CONTACT_S = 2
"""An address that has never answered is more likely wrong than restarting."""

_PASSING = (429, 502, 503, 504)

T = TypeVar("T")


class Request(TypedDict, total=False):
    body: Json
    content: bytes | Callable[[], AsyncIterator[bytes]]
    """Bytes, or a function that gives them anew for each attempt."""
    params: Json
    headers: dict[str, str]
    repeatable: bool
    """If not, it is sent again only where it surely had no effect."""
    done_if: str
    """After a lost reply, a refusal with this code means that the lost attempt did the work."""


class Patience:
    """The waits between the attempts of one outage."""

    def __init__(self, seconds: float) -> None:
        self._deadline, self._delay = time.monotonic() + seconds, 0.05

    async def wait(self, error: RunyardError, at_least: float = 0) -> None:
        delay = max(at_least, self._delay * random.uniform(0.5, 1))
        if time.monotonic() + delay > self._deadline:
            raise error
        self._delay = min(self._delay * 2, 3)
        await asyncio.sleep(delay)


def service_url(given: str | None) -> str:
    url = (given or os.environ.get("RUNYARD_URL") or DEFAULT_URL).strip().rstrip("/")
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not re.search(r"[\s?#]", url):
            return url
    raise RunyardError(f"The service's address (RUNYARD_URL) must be like {DEFAULT_URL}, but is {url!r}.")


class Transport:
    def __init__(self, url: str | None, key: str | None, retry_s: float, wire: Wire | None) -> None:
        self.url = service_url(url)
        key = (key or os.environ.get("RUNYARD_KEY", "")).strip()
        if not (key and key.isascii() and key.isprintable()):
            raise RunyardError("Set RUNYARD_KEY to an API key of the service.")
        if wire is None:
            from runyard_client.httpx_wire import HttpxWire

            wire = HttpxWire(self.url)
        self._wire, self._retry_s, self._reached = wire, retry_s, False
        self._headers = {"authorization": f"Bearer {key}", "accept": "application/json"}

    async def aclose(self) -> None:
        await self._wire.aclose()

    async def send(self, method: str, path: str, **request: Unpack[Request]) -> bytes:
        """The reply's body."""
        return await self._exchange(method, path, request, Response.read)

    async def stream(self, method: str, path: str, **request: Unpack[Request]) -> Response:
        """An event stream, for the caller to read and close."""

        async def unread(response: Response) -> Response:
            return response

        request["headers"] = request.get("headers", {}) | {"accept": "text/event-stream"}
        return await self._exchange(method, path, request, unread)

    async def download(self, path: str, target: Path, params: Json | None = None) -> None:
        async def save(response: Response) -> None:
            async with aclosing(response):
                with target.open("wb") as file:
                    async for chunk in response.chunks:
                        file.write(chunk)

        await self._exchange("GET", path, {"params": params or {}}, save)

    async def json(self, method: str, path: str, **request: Unpack[Request]) -> Json:
        try:
            return dict(json.loads(await self.send(method, path, **request)))
        except json.JSONDecodeError:
            raise RunyardError(f"{self.url} did not answer with JSON. Is it a Runyard service?") from None

    async def pages(self, path: str, params: Json) -> AsyncIterator[Json]:
        cursor = None
        while True:
            page = await self.json("GET", path, params=params | {"cursor": cursor})
            for item in page["data"]:
                yield item
            if not (cursor := page["next"]):
                return

    async def events(
        self, run_id: str, after: int, response: Response | None, on_replay: Callable[[], None]
    ) -> AsyncGenerator[Json, None]:
        """A run's events, each once and whole, to its last. `response` is a stream that is open already."""
        patience = None
        while True:
            if response is None:
                on_replay()
                response = await self.stream("GET", f"/runs/{run_id}/events", params={"after": after})
            if response.status == 204:
                await response.aclose()
                return
            cause: Exception = EOFError("the stream ended early")
            try:
                async with aclosing(_frames(response)) as frames:
                    async for event_id, event in frames:
                        patience = None
                        if event is None:
                            continue
                        if "content_url" in event:
                            event = await self.json("GET", event["content_url"])
                        after = event_id or after
                        yield event | {"event_id": event_id}
                        if event["type"] == "run" and event["status"] in ENDED:
                            return
            except BrokenError as error:
                cause = error
            finally:
                await response.aclose()
            response, patience = None, patience or Patience(self._retry_s)
            await patience.wait(self._unreachable(cause))

    async def _exchange(self, method: str, path: str, request: Request, take: Callable[[Response], Awaitable[T]]) -> T:
        patience = Patience(self._retry_s if self._reached else min(self._retry_s, FIRST_CONTACT_S))
        content, repeatable = request.get("content", b""), request.get("repeatable", True)
        headers = self._headers | request.get("headers", {})
        if "body" in request:
            content, headers["content-type"] = json.dumps(request["body"]).encode(), "application/json"
        query = urlencode({name: value for name, value in request.get("params", {}).items() if value is not None})
        url = self.url + path + (query and f"?{query}")
        lost = False
        while True:
            try:
                response = await self._wire.send(method, url, headers, content() if callable(content) else content)
                if not self._reached:
                    self._reached, patience = True, Patience(self._retry_s)
                if 200 <= response.status < 300:
                    return await take(response)
                refusal = await self._refusal(response)
            except BrokenError as error:
                lost |= not isinstance(error, NeverSentError)
                if lost and not repeatable:
                    raise self._unreachable(error) from error
                await patience.wait(self._unreachable(error))
                continue
            if lost and refusal.code == request.get("done_if"):
                return await take(response)
            lost |= response.status in (502, 504)  # A proxy says so of a reply that it lost.
            if response.status not in (_PASSING if repeatable else (429,)):
                raise refusal
            after = response.headers.get("retry-after", "")
            await patience.wait(refusal, int(after) if after.isdecimal() else 0)

    async def _refusal(self, response: Response) -> ApiError:
        body = await response.read()
        if response.headers.get("content-type", "").startswith("application/problem+json"):
            return ApiError(response.status, json.loads(body))
        return ApiError(response.status, {"detail": f"{self.url} answered, but not as a Runyard service does."})

    def _unreachable(self, cause: Exception) -> UnreachableError:
        return UnreachableError(f"Runyard at {self.url} cannot be reached: {cause}. Check RUNYARD_URL and the service.")


async def _frames(response: Response) -> AsyncGenerator[tuple[int | None, Json | None], None]:
    """Each frame's id and data. Lines are split as bytes, since JSON text may hold Unicode's other line breaks."""
    rest, event_id, data = b"", None, None
    async for chunk in response.chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"id:"):
                event_id = int(line[3:])
            elif line.startswith(b"data:"):
                data = json.loads(line[5:])
            elif not line.strip():
                yield event_id, data
                event_id, data = None, None
