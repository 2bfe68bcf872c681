"""One pool of HTTP connections carries every provider's bytes."""

import asyncio
import contextlib
import ssl
import time
import urllib.request
from collections.abc import AsyncIterator
from functools import lru_cache
from types import SimpleNamespace

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from app.gateway.errors import ModelError, http_error, oversized
from app.gateway.providers.base import Call
from app.gateway.sse import parse

MAX_STREAM_BYTES = 256 << 20
MAX_ERROR_BYTES = 64 << 10
CONNECT_TIMEOUT_S = 15
KEEP_ALIVE_S = 55
STALE_WITHIN_S = 1
LINGER_S = 0.1
FIRST_WRITE_BYTES = 64 << 10

_SECRET_HEADERS = ("authorization", "x-api-key", "api-key", "x-amz-security-token")
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class _Body(aiohttp.Payload):
    """aiohttp joins the headers to the first write, which for plain bytes is one more copy of the whole history."""

    _autoclose = True

    def __init__(self, body: bytes) -> None:
        super().__init__(memoryview(body))
        self._size = len(body)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self._value, encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        await writer.write(self._value[:FIRST_WRITE_BYTES])
        await writer.write(self._value[FIRST_WRITE_BYTES:])


class Stream:
    def __init__(self, response: aiohttp.ClientResponse, idle_timeout_s: float) -> None:
        self._response = response
        self._idle_timeout_s = idle_timeout_s

    @property
    def content_type(self) -> str:
        return self._response.content_type

    async def read(self) -> bytes:
        """All that has arrived, or nothing at the end."""
        content = self._response.content
        try:
            async with asyncio.timeout(self._idle_timeout_s):
                data = await content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise _broken(error, self._idle_timeout_s) from None
        if content.total_bytes > MAX_STREAM_BYTES:
            raise oversized("a stream", MAX_STREAM_BYTES)
        return data

    async def linger(self) -> None:
        """A connection is used again only once its response has ended, which may trail the last event a little."""
        if not self._response.content.is_eof():
            with contextlib.suppress(TimeoutError, ModelError):
                async with asyncio.timeout(LINGER_S):
                    while await self.read():
                        pass


class Transport:
    def __init__(self, idle_timeout_s: float) -> None:
        self._idle_timeout_s = idle_timeout_s
        self._session: aiohttp.ClientSession | None = None
        # aiohttp's own `trust_env` looks the proxy up in a thread, for every request.
        self._route = lru_cache(maxsize=256)(_route)

    @contextlib.asynccontextmanager
    async def post(self, call: Call) -> AsyncIterator[Stream]:
        """Gives the stream of a 200. Leaving early closes the connection, which stops the model."""
        try:
            async with asyncio.timeout(self._idle_timeout_s):
                response = await self._send(call)
        except (aiohttp.ClientError, OSError) as error:
            raise _broken(error, self._idle_timeout_s) from None
        try:
            stream = Stream(response, self._idle_timeout_s)
            if response.status != 200:
                raise http_error(response.status, response.headers, await _error_body(stream, call), call.credentials)
            yield stream
        finally:
            response.release()

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _send(self, call: Call, *, resent: bool = False) -> aiohttp.ClientResponse:
        self._session = self._session or self._open_session()
        url, proxy = self._route(call.url)
        connection, began = SimpleNamespace(reused=False), time.monotonic()
        try:
            return await self._session.post(
                url,
                data=_Body(call.body),
                headers=call.headers,
                proxy=proxy,
                allow_redirects=False,
                trace_request_ctx=connection,
            )
        except aiohttp.ClientConnectionError:
            # A kept connection that fails at once was already being closed, so the request was never read.
            if resent or not connection.reused or time.monotonic() - began > STALE_WITHIN_S:
                raise
        return await self._send(call, resent=True)

    def _open_session(self) -> aiohttp.ClientSession:
        tracing = aiohttp.TraceConfig()
        tracing.on_connection_reuseconn.append(_note_reuse)
        return aiohttp.ClientSession(
            # Admission limits the runs. A limit here would only queue them where nobody can see it.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_S),
            timeout=aiohttp.ClientTimeout(total=None, connect=min(CONNECT_TIMEOUT_S, self._idle_timeout_s / 2)),
            headers={"User-Agent": "runyard", "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            trace_configs=[tracing],
        )


async def _note_reuse(_session: object, context: SimpleNamespace, _details: object) -> None:
    context.trace_request_ctx.reused = True


def _route(address: str) -> tuple[URL, str | None]:
    # Left encoded as it is, because AWS signs the path.
    url = URL(address, encoded=True)
    direct = urllib.request.proxy_bypass(url.raw_authority)
    return url, None if direct else urllib.request.getproxies().get(url.scheme)


async def _error_body(stream: Stream, call: Call) -> object:
    body = b""
    with contextlib.suppress(ModelError):
        while len(body) < MAX_ERROR_BYTES and (data := await stream.read()):
            body += data
    text = body[:MAX_ERROR_BYTES].decode(errors="replace")
    # AWS and some proxies quote the request's headers. A short key is a placeholder, and may be a common word.
    for name, value in call.headers.items():
        if name.lower() in _SECRET_HEADERS and len(secret := value.removeprefix("Bearer ")) >= 8:
            text = text.replace(secret, "[hidden]")
    try:
        return parse(text)
    except (ValueError, RecursionError):
        return text


def _broken(error: Exception, idle_timeout_s: float) -> ModelError:
    if isinstance(error, _NEVER_SENT):
        # The text of a proxy's refusal holds its URL, and so its password.
        reason = f"the proxy answered {error.status}" if isinstance(error, aiohttp.ClientHttpProxyError) else error
        untrusted = isinstance(error, ssl.CertificateError)
        return ModelError("connection", f"The model provider cannot be reached: {reason}", retryable=not untrusted)
    if isinstance(error, TimeoutError):
        message = f"The model provider sent nothing for {idle_timeout_s:g} s (RUNYARD_MODEL_IDLE_TIMEOUT_S)."
        return ModelError("idle", message, maybe_billed=True)
    return cut_off()


def cut_off() -> ModelError:
    return ModelError("connection", "The model provider's connection ended before its reply did.", maybe_billed=True)
