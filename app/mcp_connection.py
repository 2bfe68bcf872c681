"""A connection to one MCP server, which opens at first use and again after it is lost.

The `mcp` package takes half a second to import, so nothing here loads it until a server is used.
"""

import asyncio
import importlib
import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from app.protocol.base import Json

if TYPE_CHECKING:
    from mcp import Client

START_TIMEOUT_S = 30
MIN_START_TIMEOUT_S = 10
CALL_TIMEOUT_S = 600
CLOSE_TIMEOUT_S = 2
SETTLE_S = 0.1
"""How long replies that were read just before a loss have to reach their callers."""

MAX_MESSAGE_BYTES = 16 * 2**20
TOO_LARGE = f"it sent a message over the limit of {MAX_MESSAGE_BYTES // 2**20} MiB"

DESCRIBE = "server/discover"
"""Answered with the server's `capabilities`, whichever handshake it speaks."""

Lost = Callable[[BaseException], None]
Opener = Callable[[Lost], AbstractAsyncContextManager[Any]]
"""Gives the `mcp` package's pair of streams. It reports to its argument once they are no longer of use."""

Send = Callable[[Any], Awaitable[Json]]
Middleware = Callable[[Any, Send], Awaitable[Json]]

_METHODS: dict[str, Callable[["Client", Json], Awaitable[object]]] = {
    "tools/list": lambda client, params: client.list_tools(cursor=params.get("cursor")),
    "tools/call": lambda client, params: client.call_tool(params["name"], params.get("arguments")),
    "resources/list": lambda client, params: client.list_resources(cursor=params.get("cursor")),
    "resources/read": lambda client, params: client.read_resource(params["uri"]),
}

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)

_replies: ContextVar[list[Json]] = ContextVar("replies")


class McpError(Exception):
    """Why a server did not start or answer. The text has no subject: the caller names the server."""


def start_timeout(timeout_s: float | None) -> float:
    return START_TIMEOUT_S if timeout_s is None else max(timeout_s, MIN_START_TIMEOUT_S)


def mended(message: bytes) -> bytes:
    """JSON without the bad bytes and halves of surrogate pairs for which the `mcp` package drops a whole message."""
    message = message.decode(errors="replace").encode()
    return _ESCAPE.sub(lambda match: match[1] or rb"\ufffd", message) if _SURROGATE.search(message) else message


async def load_mcp() -> None:
    await asyncio.to_thread(importlib.import_module, "mcp")
    # Their records quote URLs and servers' messages, and every failure reaches the run as an McpError anyway.
    for name in ("mcp", "httpx2"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


async def _keep_reply(message: Any, send: Send) -> Json:
    """Keeps each result as it came, since the package refuses a whole page of tools for one odd schema."""
    reply = await send(message)
    _replies.get([]).append(reply)
    return reply


def _skipping_first_probe() -> Middleware:
    """Makes the package start with `initialize`. It still probes if the server answers that it is too new for that."""
    from mcp.shared.exceptions import MCPError

    skipped = False

    async def middleware(message: Any, send: Send) -> Json:
        nonlocal skipped
        if message.method == DESCRIBE and not skipped:
            skipped = True
            raise MCPError(-32601, "not asked")
        return await send(message)

    return middleware


class _Link:
    """One life of a connection. A task of its own opens and closes it, as the package's cancel scopes demand."""

    def __init__(self, opener: Opener, probe: bool, start_timeout_s: float) -> None:
        self.client: Client | None = None
        self.cause: BaseException | None = None
        self.settled = asyncio.Event()
        self._lost = asyncio.Event()
        self.owner = asyncio.create_task(self._own(opener, probe, start_timeout_s))

    def lose(self, cause: BaseException) -> None:
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        self.cause = self.cause or cause
        self._lost.set()

    async def _own(self, opener: Opener, probe: bool, start_timeout_s: float) -> None:
        try:
            async with asyncio.timeout(start_timeout_s) as deadline, opener(self.lose) as streams:
                from mcp import Client

                layers = [_keep_reply] if probe else [_skipping_first_probe(), _keep_reply]
                options: Json = {"middleware": layers, "validate_tool_results": False, "cache": None}
                async with Client(nullcontext(streams), **options) as self.client:
                    deadline.reschedule(None)
                    self.settled.set()
                    await self._lost.wait()
                    deadline.reschedule(asyncio.get_running_loop().time() + CLOSE_TIMEOUT_S)
                    if not isinstance(self.cause, asyncio.CancelledError):
                        await asyncio.sleep(SETTLE_S)
        except TimeoutError:
            self.lose(McpError(f"it did not finish the handshake within {start_timeout_s:g} s"))
        except Exception as error:
            self.lose(error)
        finally:
            self.lose(McpError("the connection was closed"))
            self.settled.set()


class Connection:
    def __init__(self, opener: Opener, *, probe: bool) -> None:
        """`probe` tries the newest protocol first. On a single stream, older servers may hang or die of that."""
        self._opener, self._probe = opener, probe
        self._link: _Link | None = None
        self._owners: set[asyncio.Task[None]] = set()

    @property
    def alive(self) -> bool:
        return self._link is not None and self._link.cause is None

    async def call(self, method: str, params: Json, timeout_s: float | None) -> Json:
        """The result in its wire spelling. A request is sent once, whatever becomes of it."""
        if method != DESCRIBE and method not in _METHODS:
            raise McpError(f"the method {method!r} is not supported")
        if self._link is None or not self.alive:
            self._link = _Link(self._opener, self._probe, start_timeout(timeout_s))
            self._owners.add(self._link.owner)
            self._link.owner.add_done_callback(self._owners.discard)
        link = self._link
        await link.settled.wait()
        if link.client is None or link.cause is not None:
            raise McpError(_words(link.cause)) from link.cause
        if method == DESCRIBE:
            return {"capabilities": link.client.server_capabilities.model_dump(by_alias=True, exclude_none=True)}
        return await _request(link, link.client, method, params, timeout_s or CALL_TIMEOUT_S)

    async def close(self) -> None:
        if self._link is not None:
            self._link.lose(asyncio.CancelledError("the connection was closed"))
            if not self._link.settled.is_set():
                self._link.owner.cancel()
                self._link.settled.set()
        await asyncio.gather(*self._owners, return_exceptions=True)


async def _request(link: _Link, client: "Client", method: str, params: Json, timeout_s: float) -> Json:
    from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

    replies: list[Json] = []
    token = _replies.set(replies)
    try:
        async with asyncio.timeout(timeout_s):
            with suppress(ValidationError, KeyError):  # An odd reply is kept; odd parameters leave none.
                await _METHODS[method](client, params)
    except TimeoutError:
        raise McpError(f"it did not answer within {timeout_s:g} s") from None
    except SessionNotFoundError as error:
        link.lose(error)
        raise McpError("it has forgotten this session; the next call starts a new one") from None
    except ConnectionClosedError as error:
        link.lose(error)
        raise McpError(_words(link.cause)) from link.cause
    except (MCPError, RuntimeError) as error:
        raise McpError(_words(error)) from None
    finally:
        _replies.reset(token)
    if not replies:
        raise McpError(f"the parameters of {method} are not valid")
    return replies[-1]


def _words(cause: BaseException | None) -> str:
    return str(cause)[:4000] or type(cause).__name__
