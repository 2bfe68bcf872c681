"""The way to a provider through proxies and TLS. Every server here is the test's own, on loopback."""

import asyncio

import pytest

from tests.gateway import wire
from tests.gateway.test_gateway import failure
from tests.gateway.wire import HELLO, request
from tests.support.tls import self_signed

pytestmark = pytest.mark.anyio


@pytest.fixture
async def secure(server, start_server, connect, tmp_path, monkeypatch):
    """The provider, over TLS with a certificate that SSL_CERT_FILE vouches for."""
    pem = tmp_path / "provider.pem"
    context = self_signed(pem, "IP:127.0.0.1")
    provider = await start_server(HELLO, tls=context)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url.replace("http:", "https:"))
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    return provider


@pytest.fixture
async def tunnel(secure):
    """A proxy that leads to the provider alone: its address, and the heads of the requests that it got."""
    heads = []

    async def carry(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)
        writer.close()

    async def serve(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        far_reader, far_writer = await asyncio.open_connection(*secure.url.removeprefix("http://").split(":"))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer), return_exceptions=True)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as listener:
        yield f"127.0.0.1:{listener.sockets[0].getsockname()[1]}", heads


@pytest.mark.parametrize(("name", "scheme"), [("HTTPS_PROXY", "http://"), ("https_proxy", ""), ("ALL_PROXY", "")])
async def test_a_provider_is_reached_through_a_proxy_that_never_sees_the_key(
    connect, secure, tunnel, monkeypatch, name, scheme
):
    address, heads = tunnel
    monkeypatch.setenv(name, f"{scheme}me:p%40ss@{address}")
    await (gateway := connect()).send(request(gateway))
    await gateway.close()
    [head], [seen] = heads, secure.seen
    assert head.startswith("CONNECT ") and "Basic bWU6cEBzcw==" in head and "made-up" not in head
    assert "made-up" in seen.headers["authorization"] and "proxy-authorization" not in seen.headers


@pytest.mark.parametrize("exempt", ["other.test", "127.0.0.1", "other.test, 127.0.0.0/8", "other.test,*"])
async def test_no_proxy_exempts_hosts_and_networks(connect, server, start_server, monkeypatch, exempt):
    proxy = await start_server(HELLO)
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", exempt)
    await (gateway := connect()).send(request(gateway))
    assert (len(proxy.seen), len(server.seen)) == ((1, 0) if exempt == "other.test" else (0, 1))


@pytest.mark.parametrize(("scheme", "cause"), [("http", "the proxy answered 407"), ("socks5", "HTTPS_PROXY")])
async def test_a_proxy_that_cannot_work_is_named_without_its_password(
    connect, secure, start_server, monkeypatch, scheme, cause
):
    proxy = await start_server(wire.plain(407, b""))
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("http://", f"{scheme}://me:hunter2@"))
    error = await failure(connect())
    assert cause in str(error) and "hunter2" not in str(error)
    assert (error.retryable, error.maybe_billed, secure.seen) == (False, False, [])


async def test_an_unknown_certificate_is_refused_for_good(connect, secure, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    error = await failure(connect())
    assert "certificate" in str(error) and (error.retryable, error.maybe_billed, secure.seen) == (False, False, [])
