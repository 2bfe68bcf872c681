import asyncio
import socket
import subprocess

import pytest

from app.outbound import OutboundError
from tests.support.tls import self_signed

pytestmark = pytest.mark.anyio


async def through(outbound, allow, sent, audit=None):
    """What a command reads after sending `sent`, and what was audited."""
    rows = []

    async def keep(*row):
        rows.append(row)

    ours, theirs = socket.socketpair()
    serving = asyncio.create_task(outbound.proxy(theirs, allow, audit or keep))
    reader, writer = await asyncio.open_unix_connection(sock=ours)
    writer.write(sent.encode())
    received = await reader.read()
    writer.close()
    await serving
    return received.decode(), rows


async def test_a_plain_request_goes_to_the_host_of_its_url(site, outbound_to):
    site.reply("/x?y=1", 200, b"hello")
    host = f"a.test:{site.port}"
    sent = f"POST http://{host}/x?y=1 HTTP/1.1\r\nHost: b.test\r\nProxy-Connection: a\r\nContent-Length: 2\r\n\r\nhi"
    received, rows = await through(outbound_to(site.host), ["a.test"], sent)
    assert received.endswith("hello")
    assert site.requests == [("/x?y=1", {"host": host, "connection": "close", "content-length": "2"}, b"hi")]
    assert rows == [("a.test", site.port, True, "network.allow")]


async def test_a_tunnel_carries_bytes_that_were_sent_early(site, outbound_to):
    site.reply("/", 200, b"x" * 3_000_000)
    sent = f"CONNECT a.test:{site.port} HTTP/1.0\r\n\r\nGET / HTTP/1.1\r\nHost: a\r\n\r\n"
    received, _ = await through(outbound_to(site.host), ["*.test"], sent)
    assert received.startswith("HTTP/1.1 200 Connection established")
    assert received.count("x") == 3_000_000


async def test_a_host_that_is_not_allowed_is_not_even_resolved(site, outbound_to, lookups):
    sent = f"CONNECT b.test:{site.port} HTTP/1.0\r\n\r\n"
    received, [row] = await through(outbound_to(site.host), ["a.test"], sent)
    assert received.startswith(f"HTTP/1.1 403 Runyard: b.test:{site.port} is not among")
    assert row[:3] == ("b.test", site.port, False) and "network.allow" in row[3]
    assert lookups == []


async def test_an_allowed_host_still_passes_the_address_policy(site, outbound_to):
    received, [row] = await through(outbound_to(), [site.host], f"GET {site.url()} HTTP/1.0\r\n\r\n")
    assert "403" in received and "RUNYARD_PRIVATE_HOSTS" in received
    assert row[2] is False and site.requests == []


async def test_nothing_flows_if_the_audit_fails(site, outbound_to):
    async def audit(*row):
        raise LookupError

    with pytest.raises(LookupError):
        await through(outbound_to(site.host), [site.host], f"GET {site.url()} HTTP/1.0\r\n\r\n", audit)
    assert site.requests == []


@pytest.mark.parametrize("sent", ["nonsense\r\n\r\n", "GET / HTTP/1.0\r\n\r\n", "x" * 100_000], ids=len)
async def test_what_is_not_a_proxy_request_is_told_so(outbound_to, sent):
    received, rows = await through(outbound_to(), ["a.test"], sent)
    assert received.startswith("HTTP/1.1 400") and rows == []


@pytest.fixture
async def tls_site(site, tmp_path):
    """The port of a site with a certificate for a.test, and that certificate."""
    pem = tmp_path / "a.pem"
    context = self_signed(pem, "DNS:a.test")
    site.reply("/", 200, b"over tls")
    async with await asyncio.start_server(site.serve, "127.0.0.1", 0, ssl=context) as server:
        yield server.sockets[0].getsockname()[1], str(pem)


async def test_curl_reaches_a_tls_host_through_the_proxy(tls_site, outbound_to):
    port, pem = tls_site

    async def audit(*row):
        pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        proxy = f"http://127.0.0.1:{listener.getsockname()[1]}"
        argv = ["curl", "-q", "-sS", "--noproxy", "", "--proxy", proxy, "--cacert", pem, f"https://a.test:{port}"]
        curl = asyncio.create_task(asyncio.to_thread(subprocess.check_output, argv))
        connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        await outbound_to(f"a.test:{port}").proxy(connection, ["a.test"], audit)
    assert await curl == b"over tls"


async def test_a_certificate_is_checked_against_the_name_not_the_address(tls_site, outbound_to, monkeypatch):
    port, pem = tls_site
    monkeypatch.setenv("SSL_CERT_FILE", pem)
    outbound = outbound_to(f"127.0.0.1:{port}")
    assert (await outbound.fetch(f"https://a.test:{port}", None))["text"] == "over tls"
    with pytest.raises(OutboundError, match="TLS handshake failed"):
        await outbound.fetch(f"https://b.test:{port}", None)
