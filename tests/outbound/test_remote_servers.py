import asyncio
import json
import socket
from contextlib import asynccontextmanager

import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import JSONResponse, Response

from app.outbound import OutboundError

pytestmark = pytest.mark.anyio

both = pytest.mark.parametrize("transport", ["http", "sse"])


@asynccontextmanager
async def serving(app, port=0, lifespan="on"):
    with socket.create_server(("127.0.0.1", port)) as listener:
        config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0, lifespan=lifespan, interface="asgi3")
        config.load()
        server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        await server.startup([listener])
        try:
            yield listener.getsockname()[1]
        finally:
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            await server.shutdown()


def shop(transport, keys):
    server = MCPServer("shop")

    @server.tool(structured_output=False)
    async def repeat(text: str, times: int = 1, after_s: float = 0) -> str:
        await asyncio.sleep(after_s)
        return text * times

    @server.resource("note://a")
    def note() -> str:
        return "a note"

    inner = server.streamable_http_app() if transport == "http" else server.sse_app(sse_path="/mcp")

    async def app(scope, receive, send):
        if scope["type"] == "http":
            keys.append(dict(scope["headers"]).get(b"x-key"))
        await inner(scope, receive, send)

    return app


@pytest.fixture
async def caller(outbound_to):
    made = []

    def caller(port, transport, private=True):
        servers = outbound_to(*[f"127.0.0.1:{port}"] * private).remote_servers()
        made.append(servers)
        url = f"http://127.0.0.1:{port}/mcp"
        return lambda method, timeout_s=None, **params: servers.call(
            "shop", url, transport, {"X-Key": "hush"}, method, params, timeout_s
        )

    yield caller
    for servers in made:
        await servers.close()


async def repeated(call, timeout_s=None, **arguments):
    return (await call("tools/call", timeout_s, name="repeat", arguments=arguments))["content"][0]["text"]


@both
async def test_tools_and_resources_work_and_the_connection_outlives_errors(caller, transport):
    keys = []
    async with serving(shop(transport, keys)) as port:
        call = caller(port, transport)
        assert "tools" in (await call("server/discover"))["capabilities"]
        assert [tool["name"] for tool in (await call("tools/list"))["tools"]] == ["repeat"]
        assert (await call("resources/read", uri="note://a"))["contents"][0]["text"] == "a note"
        with pytest.raises(OutboundError, match="note://b"):
            await call("resources/read", uri="note://b")
        with pytest.raises(OutboundError, match=r"within 0\.05 s"):
            await repeated(call, 0.05, text="a", after_s=60)
        with pytest.raises(OutboundError, match="not supported"):
            await call("prompts/list")
        with pytest.raises(OutboundError, match="parameters of tools/call"):
            await call("tools/call")
        assert await asyncio.gather(*(repeated(call, text=text) for text in "abc")) == ["a", "b", "c"]
        assert len(await repeated(call, text="x", times=5_000_000)) == 5_000_000
    assert set(keys) == {b"hush"}


@both
async def test_an_oversized_reply_fails_only_its_call(caller, transport):
    async with serving(shop(transport, [])) as port:
        call = caller(port, transport)
        with pytest.raises(OutboundError, match="16 MiB"):
            await repeated(call, text="x", times=18_000_000)
        assert await repeated(call, text="a") == "a"


@both
async def test_a_server_that_dies_fails_the_call_and_is_reached_again_later(caller, transport):
    keys = []
    async with serving(shop(transport, keys)) as port:
        call = caller(port, transport)
        await call("server/discover")
        keys.clear()
        cut = asyncio.create_task(repeated(call, text="a", after_s=60))
        while not keys:
            await asyncio.sleep(0.01)
    with pytest.raises(OutboundError):
        await cut
    async with serving(shop(transport, []), port):
        assert await repeated(call, text="b") == "b"


@both
async def test_a_private_server_is_refused(caller, site, transport):
    with pytest.raises(OutboundError, match="RUNYARD_PRIVATE_HOSTS") as raised:
        await caller(site.port, transport, private=False)("tools/list")
    assert raised.value.refused and site.requests == []


@both
async def test_a_refusal_shows_its_status(caller, site, transport):
    site.reply("/mcp", 401, b"bad key hush")
    with pytest.raises(OutboundError, match="HTTP 401") as raised:
        await caller(site.port, transport)("tools/list")
    assert "hush" not in str(raised.value)


@both
async def test_a_redirect_to_another_origin_is_not_followed(caller, site, other_site, transport):
    site.reply("/mcp", 307, location=other_site.url("/mcp"))
    with pytest.raises(OutboundError, match=r"307|Redirect"):
        await caller(site.port, transport)("tools/list")
    assert other_site.requests == []


@both
async def test_closing_does_not_wait_for_a_silent_server(site, outbound_to, transport):
    servers = outbound_to(site.host).remote_servers()
    waiting = asyncio.create_task(servers.call("a", site.url(), transport, {}, "tools/list", {}, 1000))
    while not site.requests:
        await asyncio.sleep(0.01)
    await servers.close()
    with pytest.raises(OutboundError, match="closed"):
        await waiting


async def test_an_older_server_gets_a_new_session_once_it_forgets_one(caller):
    sessions, calls = set(), []

    async def app(scope, receive, send):
        message = json.loads((await receive())["body"] or "{}")
        method, session = message.get("method"), dict(scope["headers"]).get(b"mcp-session-id")
        envelope = {"jsonrpc": "2.0", "id": message.get("id")}
        if method == "initialize":
            sessions.add(b"s")
            info = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}}
            response = JSONResponse(envelope | {"result": info}, headers={"mcp-session-id": "s"})
        elif session not in sessions:
            response = Response(status_code=404 if session else 400)
        elif method == "tools/call":
            calls.append(message)
            reply = json.dumps(envelope | {"result": {"content": [{"type": "text", "text": "half \ud83d"}]}})
            response = Response(f"data: {reply}\r\n\r\n", media_type="text/event-stream")
        else:
            response = Response(status_code=202 if method else 405)
        await response(scope, receive, send)

    async with serving(app, lifespan="off") as port:
        call = caller(port, "http")
        assert await repeated(call) == "half \ufffd"
        sessions.clear()
        with pytest.raises(OutboundError, match="forgotten"):
            await repeated(call)
        assert await repeated(call) == "half \ufffd"
    assert len(calls) == 2
