"""One pool of HTTP connections carries every provider's bytes."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator
from functools import cached_property, lru_cache

import aiohttp
import httpx2
from aiohttp.abc import AbstractStreamWriter
from httpx2._utils import URLPattern, get_environment_proxies
from yarl import URL

from app.gateway.errors import ModelError, http_error, oversized
from app.gateway.providers.base import Call
from app.gateway.sse import parse

MAX_STREAM_BYTES = 256 << 20
MAX_ERROR_BYTES = 64 << 10
CONNECT_TIMEOUT_S = 15
KEEP_ALIVE_S = 55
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

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """aiohttp's own trusts nothing where Python was built for another distribution's certificate paths."""
        return httpx2.create_ssl_context()

    async def _send(self, call: Call) -> aiohttp.ClientResponse:
        """Only once, even on a kept connection that dies: the provider may have begun, and a retry needs reserving."""
        self._session = self._session or self._open_session()
        url, proxy = self._route(call.url)
        tls = self._tls if "https" in (url.scheme, proxy and proxy.scheme) else True
        return await self._session.post(
            url, data=_Body(call.body), headers=call.headers, proxy=proxy, ssl=tls, allow_redirects=False
        )

    def _open_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            # Admission limits the runs. A limit here would only queue them where nobody can see it.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_S),
            timeout=aiohttp.ClientTimeout(total=None, connect=min(CONNECT_TIMEOUT_S, self._idle_timeout_s / 2)),
            headers={"User-Agent": "runyard", "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )


def _route(address: str) -> tuple[URL, URL | None]:
    """Reads the proxy variables as httpx2 does, which carries Anthropic's own client."""
    url = URL(address, encoded=True)  # Left encoded as it is, because AWS signs the path.
    proxies = {URLPattern(pattern): proxy for pattern, proxy in get_environment_proxies().items()}
    chosen = next((proxies[pattern] for pattern in sorted(proxies) if pattern.matches(httpx2.URL(address))), None)
    if chosen is None:
        return url, None
    with contextlib.suppress(ValueError):
        if (proxy := URL(chosen)).scheme in ("http", "https") and proxy.host:
            return url, proxy
    message = f"{url.scheme.upper()}_PROXY, or else ALL_PROXY, must be an http or https URL."
    raise ModelError("connection", f"The model provider cannot be reached: {message}", retryable=False)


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
        lasting = isinstance(error, ssl.CertificateError) or getattr(error, "status", None) in (403, 407)
        return ModelError("connection", f"The model provider cannot be reached: {reason}", retryable=not lasting)
    if isinstance(error, TimeoutError):
        message = f"The model provider sent nothing for {idle_timeout_s:g} s (RUNYARD_MODEL_IDLE_TIMEOUT_S)."
        return ModelError("idle", message, maybe_billed=True)
    return cut_off()


def cut_off() -> ModelError:
    return ModelError("connection", "The model provider's connection ended before its reply did.", maybe_billed=True)
