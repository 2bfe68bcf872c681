import asyncio
from dataclasses import dataclass, field

import pytest

from app.outbound import Outbound, policy


@dataclass
class Site:
    """A loopback HTTP server that gives canned replies by path, and keeps the requests."""

    port: int = 0
    replies: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)

    @property
    def host(self):
        return f"127.0.0.1:{self.port}"

    def url(self, path="/"):
        return f"http://{self.host}{path}"

    def reply(self, path, status=200, body=b"", **headers):
        lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
        head = f"HTTP/1.1 {status} X\r\n{lines}content-length: {len(body)}\r\nconnection: close\r\n\r\n"
        self.replies[path] = head.encode() + body

    async def serve(self, reader, writer):
        try:
            start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            path = start.split()[1]
            self.requests.append((path, headers, await reader.readexactly(int(headers.get("content-length", 0)))))
            if path in self.replies:
                writer.write(self.replies[path])
            else:
                await reader.read()
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()


async def _site():
    site = Site()
    async with await asyncio.start_server(site.serve, "127.0.0.1", 0) as server:
        site.port = server.sockets[0].getsockname()[1]
        yield site


site = pytest.fixture(_site, name="site")
other_site = pytest.fixture(_site, name="other_site")


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    """Every name is loopback here, and no query leaves the process."""
    names = []

    async def resolve(host, port):
        names.append(host)
        return ["127.0.0.1"]

    monkeypatch.setattr(policy, "resolve", resolve)
    return names


@pytest.fixture
async def outbound_to():
    made = []
    yield lambda *private_hosts: made.append(Outbound(private_hosts)) or made[-1]
    for outbound in made:
        await outbound.close()
