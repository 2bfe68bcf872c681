"""The usual wire: httpx, with its connection pool, TLS and proxy variables."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import httpx

from runyard_client.wire import CONNECT_S, SILENCE_S, Body, BrokenError, NeverSentError, Response


class HttpxWire:
    def __init__(self, url: str) -> None:
        self._http = httpx.AsyncClient(
            timeout=httpx.Timeout(SILENCE_S, connect=CONNECT_S),
            # Each followed run holds a connection, and its answers must never wait for one.
            limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
            # Loading the trusted certificates is slow, and plain HTTP has no use for them.
            verify=not url.lower().startswith("http://"),
        )

    async def send(self, method: str, url: str, headers: dict[str, str], body: Body) -> Response:
        with _breaking():
            request = self._http.build_request(method, url, headers=headers, content=body)
            response = await self._http.send(request, stream=True)
        return Response(response.status_code, response.headers, _chunks(response), response.aclose)

    async def aclose(self) -> None:
        await self._http.aclose()


async def _chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    with _breaking():
        async for chunk in response.aiter_bytes():
            yield chunk


@contextmanager
def _breaking() -> Iterator[None]:
    try:
        yield
    except httpx.TransportError as error:
        kind = NeverSentError if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout) else BrokenError
        raise kind(str(error) or type(error).__name__) from error
