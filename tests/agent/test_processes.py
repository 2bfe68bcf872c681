import asyncio
import os

import pytest

from app.agent.processes import HOOK_OUTPUT_BYTES, Finished

pytestmark = pytest.mark.anyio


async def run(context, command, stdin=b"", timeout_s=30, cwd=None):
    return await context.processes.run(
        command, cwd=cwd or context.cwd, env={"FRUIT": "plum"}, stdin=stdin, timeout_s=timeout_s
    )


async def test_a_hook_gets_its_input_and_environment(context):
    assert await run(context, "cat; echo $FRUIT >&2; exit 2", b"{}") == Finished(2, "{}", "plum\n")


async def test_large_input_goes_in_while_output_comes_out_capped(context):
    assert await run(context, "cat", b"x" * (HOOK_OUTPUT_BYTES + 5)) == Finished(0, "x" * HOOK_OUTPUT_BYTES, "")


async def test_a_hook_need_not_read_its_input(context):
    assert await run(context, "exec <&-; echo ok", b"x" * 1_000_000) == Finished(0, "ok\n", "")


async def test_a_timeout_kills_the_whole_group(context, workspace):
    os.mkfifo(workspace / "held")
    reader = os.open(workspace / "held", os.O_RDONLY | os.O_NONBLOCK)
    assert (await run(context, "sleep 300 > held & wait", timeout_s=0.2)).code is None
    os.set_blocking(reader, True)
    assert await asyncio.to_thread(os.read, reader, 1) == b""
    os.close(reader)


async def test_a_hook_that_cannot_start_fails_like_a_missing_program(context):
    finished = await run(context, "true", cwd=context.cwd + "/gone")
    assert finished.code == 127
    assert "gone" in finished.stderr


async def test_commands_run_without_pidfds(context, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open")
    assert await run(context, "echo hi; exit 3") == Finished(3, "hi\n", "")


async def test_no_descriptor_is_left_open(context):
    before = len(os.listdir("/dev/fd"))
    await run(context, "cat", b"x")
    await run(context, "true", cwd=context.cwd + "/gone")
    assert len(os.listdir("/dev/fd")) <= before
