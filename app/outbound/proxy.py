"""The HTTP proxy through which sandboxed commands reach the hosts in `network.allow`."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

import h11

from app.outbound.hosts import authority, endpoint, parse_url
from app.outbound.policy import AddressPolicy, OutboundError, connect_first, require_allowed

Audit = Callable[[str, int, bool, str], Awaitable[None]]
"""Takes the host, the port, whether the connection is allowed, and why."""

HEAD_TIMEOUT_S = 30
HALF_CLOSED_TIMEOUT_S = 300
LINGER_S = 2
CHUNK_BYTES = 2**16

_FOR_THIS_HOP = {b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"upgrade"}


class _Request(NamedTuple):
    host: str
    port: int
    to_host: bytes
    to_command: bytes


async def serve(connection: socket.socket, allow: Sequence[str], policy: AddressPolicy, audit: Audit) -> None:
    reader, writer = await asyncio.open_connection(sock=connection, limit=CHUNK_BYTES)
    with closing(writer), suppress(ConnectionError, TimeoutError, asyncio.IncompleteReadError):
        try:
            request = _parse(await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), HEAD_TIMEOUT_S))
        except (ValueError, h11.ProtocolError, asyncio.LimitOverrunError):
            await _refuse(reader, writer, 400, "this proxy takes CONNECT host:port, or a full http:// URL")
            return
        try:
            upstream = await _connect(request.host, request.port, allow, policy, audit)
        except OutboundError as error:
            await _refuse(reader, writer, 403 if error.refused else 502, str(error))
            return
        with closing(upstream[1]):
            upstream[1].write(request.to_host)
            writer.write(request.to_command)
            await _relay(reader, writer, *upstream)


def _parse(head: bytes) -> _Request:
    parser = h11.Connection(h11.SERVER)
    parser.receive_data(head)
    request = parser.next_event()
    if not isinstance(request, h11.Request):
        raise ValueError("not a request")
    if request.method == b"CONNECT":
        host, port = endpoint(parse_url(f"https://{request.target.decode()}"))
        return _Request(host, port, b"", b"HTTP/1.1 200 Connection established\r\n\r\n")
    url = parse_url(request.target.decode())
    if url.scheme != "http":
        raise ValueError("not plain HTTP")
    # The host closes after one reply, so the command's next request comes on a new connection and is judged anew.
    lines = [
        b"%s %s HTTP/%s" % (request.method, url.raw_path, request.http_version),
        b"Host: " + url.netloc,
        b"Connection: close",
        *(name + b": " + value for name, value in request.headers.raw_items() if name.lower() not in _FOR_THIS_HOP),
    ]
    return _Request(*endpoint(url), b"\r\n".join(lines) + b"\r\n\r\n", b"")


async def _connect(
    host: str, port: int, allow: Sequence[str], policy: AddressPolicy, audit: Audit
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    try:
        require_allowed(host, port, allow)  # Before the name is resolved: a DNS query can carry data out too.
        addresses = await policy.addresses(host, port)
    except OutboundError as error:
        await audit(host, port, False, str(error))
        raise
    await audit(host, port, True, "network.allow")
    try:
        return await connect_first(addresses, lambda address: asyncio.open_connection(address, port))
    except OSError:
        raise OutboundError(f"{authority(host, port)} did not accept a connection") from None


async def _refuse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, status: int, reason: str) -> None:
    """The reason is in the status line too, since that is all that most programs show of a refused CONNECT."""
    text = f"Runyard: {reason}".encode("ascii", "replace")
    head = b"HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"
    writer.write(head % (status, text, len(text) + 1) + text + b"\n")
    writer.write_eof()
    # Closing with an upload unread would reset the connection before the command has read the reason.
    async with asyncio.timeout(LINGER_S):
        while await reader.read(CHUNK_BYTES):
            pass


async def _relay(
    from_command: asyncio.StreamReader,
    to_command: asyncio.StreamWriter,
    from_host: asyncio.StreamReader,
    to_host: asyncio.StreamWriter,
) -> None:
    directions = [asyncio.create_task(_copy(from_command, to_host)), asyncio.create_task(_copy(from_host, to_command))]
    try:
        await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait(directions, timeout=HALF_CLOSED_TIMEOUT_S)
    finally:
        for direction in directions:
            direction.cancel()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while chunk := await reader.read(CHUNK_BYTES):
            writer.write(chunk)
            await writer.drain()
        writer.write_eof()
    except (OSError, RuntimeError):  # uvloop raises RuntimeError for a write to a closed connection.
        writer.close()
