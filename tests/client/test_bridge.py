"""The official Agent SDKs, with runyard-cli in place of their own binary."""

import asyncio
import json
import shutil
import subprocess
from pathlib import Path
from uuid import uuid4

import claude_agent_sdk as sdk
import pytest

from tests.client.official import CLI
from tests.support.steps import DONE, HOLD, call

pytestmark = pytest.mark.anyio

WRITE = call("Write", file_path="a.txt", content="one")


@pytest.fixture
def options(connected, folder):
    return lambda **more: sdk.ClaudeAgentOptions(cli_path=CLI, cwd=folder, **more)


async def turn(client, model, steps):
    await client.query((script := model.script(steps)).marker)
    return script, [message async for message in client.receive_response()][-1]


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
def test_the_typescript_sdk_runs_with_a_hook_an_approval_and_a_tool(connected, model, folder):
    script = model.script([call("mcp__calc__add", a=2, b=3), WRITE, DONE])
    program = Path(__file__).with_name("typescript_program.mjs")
    seen = json.loads(subprocess.check_output(["node", program, CLI, folder, script.marker]))
    assert seen["hooks"] == [["mcp__calc__add", str(folder)], ["Write", str(folder)]]
    assert seen["approvals"] == [["Write", str(folder / "a.txt")]]
    assert (seen["messages"][-1]["result"], (folder / "moved.txt").read_text()) == ("done", "one")
    body = script.requests()[1]["body"]
    assert "sum 5" in str(body["messages"]) and "Be brief." in str(body["system"])


async def test_a_client_is_interrupted_and_changes_its_model_and_mode(options, model, folder):
    asked = asyncio.Event()

    async def never(*_):
        asked.set()
        await asyncio.Event().wait()

    async with sdk.ClaudeSDKClient(options(can_use_tool=never)) as client:
        waiting = asyncio.create_task(turn(client, model, [WRITE, DONE]))
        await asked.wait()
        await client.interrupt()
        assert (await waiting)[1].subtype == "error_during_execution"

        await client.query(model.script([DONE | HOLD]).marker)
        await client.interrupt()
        assert [message async for message in client.receive_response()][-1].is_error

        with pytest.raises(Exception, match="bypassPermissions"):
            await client.set_permission_mode("bypassPermissions")
        with pytest.raises(Exception, match="get_context_usage is not supported"):
            await client.get_context_usage()
        await client.set_model("claude-haiku-4-5")
        script = model.script([WRITE | HOLD, DONE])
        await client.query(script.marker)
        await anext(client.receive_messages())
        await client.set_permission_mode("acceptEdits")
        script.release()
        assert not [message async for message in client.receive_response()][-1].is_error
    assert script.requests()[0]["body"]["model"].startswith("claude-haiku-4-5")
    assert (folder / "a.txt").read_text() == "one"


async def test_what_an_approval_grants_lasts_for_the_session(options, model, folder):
    asked = []

    async def always(name, given, context):
        asked.append(name)
        return sdk.PermissionResultAllow(updated_permissions=context.suggestions)

    run = call("Bash", command="uname -s")
    async with sdk.ClaudeSDKClient(options(can_use_tool=always)) as client:
        await turn(client, model, [run, WRITE, DONE])
        _, result = await turn(client, model, [run, call("Write", file_path="b.txt", content="two"), DONE])
    assert (asked, result.permission_denials, (folder / "b.txt").exists()) == (["Bash", "Write"], [], True)


async def test_a_hook_finds_the_written_file_at_the_path_it_is_shown(options, model, folder):
    found = []

    async def hook(given, *_):
        found.append(Path(given["tool_input"]["file_path"]).read_text())
        return {}

    script, hooks = model.script([WRITE, DONE]), {"PostToolUse": [sdk.HookMatcher(hooks=[hook])]}
    prompt = f"Write {folder}/a.txt. {script.marker}"
    async for _ in sdk.query(prompt=prompt, options=options(hooks=hooks, allowed_tools=["Write"])):
        pass
    assert found == ["one"]
    told = str(script.requests()[0]["body"]["messages"])
    assert prompt in told and "is your working directory" in told


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ({"add_dirs": ["/etc"]}, "--add-dir /etc"),
        ({"resume": str(uuid4())}, "No conversation found"),
        ({"settings": '{"statusLine": {}}'}, "statusLine"),
    ],
)
async def test_a_refusal_reaches_the_program_with_its_cause(options, more, named):
    with pytest.raises(Exception, match=named):
        async for _ in sdk.query(prompt="Go.", options=options(**more)):
            pass
