"""HTTP with retries, and event streams that go on where they broke off."""

import asyncio
import json
import os
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from pathlib import Path
from typing import Any

import httpx

from runyard_client.errors import ApiError, RunyardError, UnreachableError
from runyard_client.messages import Json

DEFAULT_URL = "http://127.0.0.1:8000"
STREAM = {"accept": "text/event-stream"}
ENDED = ("succeeded", "failed", "cancelled")
SILENCE_S = 120
"""Streams carry heartbeats, so a connection that is silent for this long is dead."""
FIRST_CONTACT_S = 2
"""An address that has never answered is more likely wrong than restarting."""

_PASSING = (429, 502, 503, 504)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout)

Content = bytes | Callable[[], AsyncIterator[bytes]]
"""A body, or a function that gives it anew for each attempt."""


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


class Transport:
    def __init__(self, url: str | None, key: str | None, retry_s: float, http: httpx.AsyncBaseTransport | None) -> None:
        self.url = (url or os.environ.get("RUNYARD_URL") or DEFAULT_URL).strip().rstrip("/")
        key = (key or os.environ.get("RUNYARD_KEY", "")).strip()
        if not self.url.lower().startswith(("http://", "https://")):
            raise RunyardError(f"The service's address must begin with http:// or https://, but is {self.url!r}.")
        if not (key and key.isascii() and key.isprintable()):
            raise RunyardError("Set RUNYARD_KEY to an API key of the service.")
        self._retry_s, self._reached = retry_s, False
        try:
            self._http = httpx.AsyncClient(
                base_url=self.url,
                transport=http,
                headers={"authorization": f"Bearer {key}", "accept": "application/json"},
                timeout=httpx.Timeout(SILENCE_S, connect=10),
                # Each followed run holds a connection, and its answers must never wait for one.
                limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
                # Loading the trusted certificates is slow, and plain HTTP has no use for them.
                verify=self.url.lower().startswith("https://"),
            )
        except httpx.InvalidURL as error:
            raise RunyardError(f"The service's address {self.url!r} is not valid: {error}") from None

    async def aclose(self) -> None:
        await self._http.aclose()

    async def send(
        self,
        method: str,
        path: str,
        *,
        body: Json | None = None,
        content: Content | None = None,
        params: Json | None = None,
        headers: dict[str, str] | None = None,
        stream: bool = False,
        repeatable: bool = True,
    ) -> httpx.Response:
        """Retries what may pass. A request that is not `repeatable` is sent again only if it surely had no effect."""
        patience = Patience(self._retry_s if self._reached else min(self._retry_s, FIRST_CONTACT_S))
        if body is not None:
            content, headers = json.dumps(body).encode(), {"content-type": "application/json", **(headers or {})}
        params = {name: value for name, value in (params or {}).items() if value is not None}
        while True:
            data = content() if callable(content) else content
            request = self._http.build_request(method, path, content=data, params=params or None, headers=headers)
            try:
                response = await self._http.send(request, stream=stream)
                if not self._reached:
                    self._reached, patience = True, Patience(self._retry_s)
                if response.is_success:
                    return response
                await response.aread()
            except httpx.TransportError as error:
                if not (repeatable or isinstance(error, _NEVER_SENT)):
                    raise self._unreachable(error) from error
                await patience.wait(self._unreachable(error))
                continue
            if response.status_code not in (_PASSING if repeatable else (429,)):
                raise _refusal(response)
            after = response.headers.get("retry-after", "")
            await patience.wait(_refusal(response), int(after) if after.isdecimal() else 0)

    async def json(self, method: str, path: str, **arguments: Any) -> Json:
        response = await self.send(method, path, **arguments)
        try:
            return dict(response.json()) if response.content else {}
        except ValueError:
            raise RunyardError(f"{self.url} did not answer with JSON. Is it a Runyard service?") from None

    async def pages(self, path: str, params: Json) -> AsyncIterator[Json]:
        cursor = None
        while True:
            page = await self.json("GET", path, params=params | {"cursor": cursor})
            for item in page["data"]:
                yield item
            if not (cursor := page["next"]):
                return

    async def download(self, path: str, target: Path, params: Json | None = None) -> None:
        patience = None
        while True:
            response = await self.send("GET", path, params=params, headers={"accept": "*/*"}, stream=True)
            try:
                with target.open("wb") as file:
                    async for chunk in response.aiter_bytes():
                        file.write(chunk)
                return
            except httpx.TransportError as error:
                patience = patience or Patience(self._retry_s)
                await patience.wait(self._unreachable(error))
            finally:
                await response.aclose()

    async def events(
        self, run_id: str, after: int, response: httpx.Response | None, on_replay: Callable[[], None]
    ) -> AsyncGenerator[Json, None]:
        """A run's events, each once and whole, to its last. `response` is a stream that is open already."""
        patience = None
        while True:
            if response is None:
                on_replay()
                path = f"/runs/{run_id}/events"
                response = await self.send("GET", path, params={"after": after}, headers=STREAM, stream=True)
            if response.status_code == 204:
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
            except httpx.TransportError as error:
                cause = error
            finally:
                await response.aclose()
            response, patience = None, patience or Patience(self._retry_s)
            await patience.wait(self._unreachable(cause))

    def _unreachable(self, cause: Exception) -> UnreachableError:
        why = str(cause) or type(cause).__name__
        return UnreachableError(f"Runyard at {self.url} cannot be reached: {why}. Check RUNYARD_URL and the service.")


async def _frames(response: httpx.Response) -> AsyncGenerator[tuple[int | None, Json | None], None]:
    """Each frame's id and data. Lines are split as bytes, since JSON text may hold Unicode's other line breaks."""
    rest, event_id, data = b"", None, None
    async for chunk in response.aiter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"id:"):
                event_id = int(line[3:])
            elif line.startswith(b"data:"):
                data = json.loads(line[5:])
            elif not line.strip():
                yield event_id, data
                event_id, data = None, None


def _refusal(response: httpx.Response) -> ApiError:
    if response.headers.get("content-type", "").startswith("application/problem+json"):
        return ApiError(response.status_code, response.json())
    return ApiError(response.status_code, {"detail": f"{response.url.host} answered: {response.reason_phrase}"})
