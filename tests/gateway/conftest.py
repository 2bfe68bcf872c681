import ipaddress
import os
import socket

import pytest

from app.gateway import Gateway
from app.settings import Settings
from tests.gateway import wire


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch, tmp_path):
    """Hides the machine's credentials, and fails a test in which a credential library looks beyond loopback."""
    prefixes = ("ANTHROPIC_", "AWS_", "AZURE_", "GOOGLE_", "GCLOUD_", "CLOUD", "RUNYARD_")
    for name in list(os.environ):
        if name.startswith(prefixes) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "google.json"))
    strayed, resolve = [], socket.getaddrinfo

    def loopback_only(host, *arguments, **keywords):
        if not (host.replace(".", "").isdigit() and ipaddress.ip_address(host).is_loopback):
            strayed.append(host)
            raise socket.gaierror(f"{host} is not loopback")
        return resolve(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    yield
    assert not strayed


@pytest.fixture
async def start_server():
    servers = []

    async def start(*answers, tls=None):
        servers.append(server := wire.Server())
        server.answer(*answers)
        await server.start(tls)
        return server

    yield start
    for server in servers:
        await server.stop()


@pytest.fixture
async def server(start_server):
    return await start_server(wire.HELLO)


@pytest.fixture
def configure(tmp_path):
    """Makes a gateway from the text of a models file."""

    def make(models="", **settings):
        (path := tmp_path / "models.toml").write_bytes(models.encode())
        return Gateway(Settings(models_file=path, **settings))

    return make


@pytest.fixture
async def connect(configure, server, monkeypatch):
    """Like `configure`, with `server` as the Anthropic API and as {url} in the file."""
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-model-key")
    gateways = []

    def make(models="", **settings):
        gateways.append(configure(models.replace("{url}", server.url), **settings))
        return gateways[-1]

    yield make
    for gateway in gateways:
        await gateway.close()


@pytest.fixture
def gateway(connect):
    return connect()
