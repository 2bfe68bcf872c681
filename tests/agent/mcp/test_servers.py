import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from app import mcp_connection
from app.agent.mcp import Servers
from app.agent.tools.base import ToolError
from app.protocol.base import text_of
from app.protocol.frames import AskCaller, Failure, FailureError
from app.protocol.log import Closed
from app.protocol.options import Options
from tests.support.waiting import wait_until

pytestmark = pytest.mark.anyio

ROOT = Path(__file__).parents[3]
ODD = {"command": sys.executable, "args": [str(Path(__file__).with_name("odd_server.py"))]}
LOOKUP = {"name": "look.up", "input_schema": {"properties": {"id": {"type": "string"}}, "required": ["id"]}}
SHOP = {"type": "sdk", "handler": {"type": "client"}, "tools": [LOOKUP]}


class ScriptedHost:
    def __init__(self):
        self.asked, self.closed, self.results = [], None, {}

    async def ask_caller(self, call, *, client):
        self.asked.append((call, client))
        return self.closed

    async def call_out(self, call):
        self.asked.append(call)
        if (call.server, call.method) not in self.results:
            raise FailureError(Failure("mcp_failed", "it answered HTTP 401"))
        return self.results[call.server, call.method]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def host():
    return ScriptedHost()


@pytest.fixture
async def connect(host, tmp_path):
    made = []

    async def connect(declared=None, **given):
        given, declared = (Options(mcp_servers=servers).mcp_servers for servers in (given, declared or {}))
        env = {"PATH": os.environ["PATH"], "SHARED": "run"}
        made.append(await Servers.connect(given, declared, host=host, cwd=str(tmp_path), env=env))
        return made[-1]

    yield connect
    for servers in made:
        await servers.close()


@pytest.fixture
def use(host):
    async def use(servers, name, **given):
        [tool] = [tool for tool in servers.tools if name in (tool.name, *tool.aliases)]
        context = SimpleNamespace(call_id="toolu_1", host=host)
        return await tool.call(tool.check(given, context), context)

    return use


async def test_servers_that_others_wrote_work(connect, use):
    everything = ROOT / "node_modules/.bin/mcp-server-everything"
    servers = await connect(
        time={"command": sys.executable, "args": ["-m", "mcp_server_time", "--local-timezone", "UTC"]},
        all={"command": str(everything), "args": ["stdio"]},
    )
    assert servers.warnings == [], "`npm install` brings server-everything"
    assert servers.statuses == [{"name": "all", "status": "connected"}, {"name": "time", "status": "connected"}]
    assert servers.holding

    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    assert "21:00" in text_of((await use(servers, "mcp__time__convert_time", time="12:00", **zones)).content)
    assert (await use(servers, "mcp__time__get_current_time", timezone="Nowhere")).is_error
    assert "5" in text_of((await use(servers, "mcp__all__get-sum", a=2, b=3)).content)
    first = (await use(servers, "ListMcpResourcesTool")).data[0]
    assert first["uri"] in text_of((await use(servers, "ReadMcpResourceTool", server="all", uri=first["uri"])).content)
    with pytest.raises(ToolError, match="These do: all"):
        await use(servers, "ReadMcpResourceTool", server="other", uri="a://b")


async def test_odd_tools_are_adapted_or_named_in_a_warning(connect, use):
    servers = await connect(odd=ODD)
    names = [tool.name for tool in servers.tools]
    assert len(names) == 506 and names == sorted(names)
    assert [tool.name for tool in servers.tools if tool.read_only] == ["mcp__odd__echo"]
    assert [warning.code for warning in servers.warnings] == [
        "mcp_tool_skipped",
        "mcp_input_unchecked",
        "mcp_tool_skipped",
    ]
    output = await use(servers, "mcp__odd__" + "a.b" * 50)
    assert text_of(output.content) == "a.b" * 50 + ' half \ufffd\n{"type": "video"}'
    assert not (await use(servers, "mcp__odd__broken", a=1)).is_error
    assert not (await use(servers, "mcp__odd__either", b=1)).is_error
    with pytest.raises(ToolError, match='"a" is a required property'):
        await use(servers, "mcp__odd__either")


async def test_a_server_that_has_dropped_the_handshake_works(connect, use):
    servers = await connect(odd=ODD | {"env": {"ONLY_NEW": "yes"}})
    assert text_of((await use(servers, "mcp__odd__act", what="ONLY_NEW")).content) == "yes"


async def test_a_server_gets_the_runs_environment_and_its_own(connect, use):
    servers = await connect(odd=ODD | {"env": {"OWN": "server"}})
    seen = [text_of((await use(servers, "mcp__odd__act", what=name)).content) for name in ("SHARED", "OWN", "HOME")]
    assert seen == ["run", "server", "The tool succeeded and returned nothing."]


@pytest.mark.parametrize(("what", "cause"), [("die", "code 1.*out of cheese"), (17_000_000, "16 MiB")])
async def test_a_lost_server_starts_again_and_the_call_is_not_replayed(connect, use, tmp_path, what, cause):
    servers = await connect(odd=ODD)
    with pytest.raises(ToolError, match=cause):
        await use(servers, "mcp__odd__act", what=what)
    assert not servers.holding
    assert len(text_of((await use(servers, "mcp__odd__act", what=5_000_000)).content)) == 5_000_000
    assert (tmp_path / "calls").read_text().split() == [str(what), "5000000"]


async def test_a_call_that_times_out_or_is_cancelled_leaves_the_server_usable(connect, use):
    servers = await connect(odd=ODD | {"timeout_s": 1})
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(use(servers, "mcp__odd__act", what="hang"), 0.05)
    with pytest.raises(ToolError, match=r"within 1 s.*may have taken effect"):
        await use(servers, "mcp__odd__act", what="hang")
    assert not (await use(servers, "mcp__odd__echo")).is_error


async def test_servers_close_in_any_order_and_from_any_task(connect, use):
    first, second = await asyncio.create_task(connect(odd=ODD)), await connect(odd=ODD)
    calling = asyncio.create_task(use(second, "mcp__odd__act", what="hang"))
    await first.close()
    calling.cancel()
    assert not (await use(second, "mcp__odd__echo")).is_error
    await asyncio.create_task(second.close())
    assert calling.cancelled() and not (first.holding or second.holding)


STUBBORN = {"command": "sh", "args": ["-c", "trap '' TERM; sleep 60 & echo $! > pid.new; mv pid.new pid; wait"]}


async def until_gone(pid_file):
    argv = ["ps", "-o", "stat=", "-p", pid_file.read_text().strip()]
    async with asyncio.timeout(20):
        while subprocess.run(argv, capture_output=True).stdout.strip()[:1] not in (b"", b"Z"):
            await asyncio.sleep(0.01)


async def test_servers_that_do_not_start_are_left_out_and_killed(connect, monkeypatch, tmp_path):
    await mcp_connection.load_mcp()
    monkeypatch.setattr(mcp_connection, "START_TIMEOUT_S", 1)
    servers = await connect(
        crash={"command": "sh", "args": ["-c", "echo no token >&2; exit 3"]},
        missing={"command": "no-such-program"},
        shop=SHOP,
        silent=STUBBORN,
    )
    assert [status["status"] for status in servers.statuses] == ["failed", "failed", "connected", "failed"]
    causes = ["code 3, and its stderr ends: no token", "no-such-program", "handshake within 1 s"]
    assert [cause in warning.message for cause, warning in zip(causes, servers.warnings, strict=True)] == [True] * 3
    assert not servers.holding
    await until_gone(tmp_path / "pid")


async def test_a_cancel_just_after_the_fork_kills_what_the_launcher_started(connect, monkeypatch, tmp_path):
    def cancelling(*arguments, **options):
        monkeypatch.undo()
        process = subprocess.Popen(*arguments, **options)
        wait_until((tmp_path / "pid").exists)
        asyncio.current_task().cancel()
        return process

    monkeypatch.setattr(subprocess, "Popen", cancelling)
    assert (await connect(silent=STUBBORN)).statuses == [{"name": "silent", "status": "failed"}]
    await until_gone(tmp_path / "pid")


async def test_cancelling_the_start_kills_the_servers(connect, tmp_path):
    connecting = asyncio.create_task(connect(silent=STUBBORN))
    while not (tmp_path / "pid").exists():
        await asyncio.sleep(0.01)
    connecting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await connecting
    await until_gone(tmp_path / "pid")


async def test_remote_servers_go_through_the_supervisor(connect, use, host):
    host.results = {
        ("docs", "server/discover"): {"capabilities": {"tools": {}}},
        ("docs", "tools/list"): {"tools": [{"name": "find", "inputSchema": {}}], "nextCursor": ""},
        ("docs", "tools/call"): {"content": [{"type": "text", "text": "found"}]},
    }
    docs = {"type": "http", "url": "https://docs.test/mcp", "headers": {}}
    servers = await connect({"docs": docs, "crm": docs}, crm={"type": "sse", "url": ""})
    assert text_of((await use(servers, "mcp__docs__find")).content) == "found"
    assert {call.server: call.declared for call in host.asked} == {"crm": None, "docs": docs}
    assert [(warning.field, "401" in warning.message) for warning in servers.warnings] == [
        ("options.mcp_servers.crm", True)
    ]
    assert servers.tools[0].remote and not servers.holding


async def test_a_custom_tool_asks_the_caller_under_its_own_name(connect, use, host):
    servers = await connect(shop=SHOP)
    with pytest.raises(ToolError, match='id: 7 is not of type "string"'):
        await use(servers, "mcp__shop__look_up", id=7)
    host.closed = Closed("r", "tool", "answered", {"content": [{"type": "text", "text": "closed"}], "isError": True})
    output = await use(servers, "mcp__shop__look_up", id="A7")
    assert (output.content, output.is_error) == ("closed", True)
    fields = {"server": "shop", "name": "look.up", "input": {"id": "A7"}, "tool_use_id": "toolu_1"}
    assert host.asked == [(AskCaller(key="tool:toolu_1", handler="mcp_servers.shop", kind="tool", fields=fields), True)]


@pytest.mark.parametrize("cause", [None, "the handler answered HTTP 500"])
async def test_an_unanswered_custom_tool_has_an_unknown_outcome(connect, use, host, cause):
    host.closed = Closed("r", "tool", "expired", answered_by=cause)
    with pytest.raises(ToolError, match=f"{cause or 'expired'}.*outcome is unknown"):
        await use(await connect(shop=SHOP), "mcp__shop__look_up", id="A7")


def test_importing_loads_no_heavy_package():
    code = "import app.agent.mcp, app.agent.tools.structured_output, app.outbound, json, sys\n"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code + "print(json.dumps([*sys.modules]))"]))
    assert not {"mcp", "jsonschema", "jsonschema_rs"} & set(loaded)
