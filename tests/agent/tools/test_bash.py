import asyncio
import os
import tracemalloc

import pytest

from app.agent.notes import Notes
from app.agent.tools import capture
from app.agent.tools.base import ToolError
from app.agent.tools.bash import Bash, shell_cwd
from app.agent.tools.read import Read
from app.agent.tools.task_stop import TaskStop

pytestmark = pytest.mark.anyio

AWAIT_GO = "until [ -e go ]; do sleep 0.01; done"


async def until(condition):
    async with asyncio.timeout(30):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


@pytest.mark.parametrize(
    ("command", "content", "is_error"),
    [
        ("true", "(No output.)", False),
        ("echo err >&2; echo out; exit 37", "out\nerr\nExit code 37", True),
        ("cd .; exit 3", "Exit code 3", True),
        ("kill -9 $$", "Exit code 137", True),
        ("echo a | grep 'b|c' 2>&1", "Exit code 1", False),
        ("grep -q a <<< a && false", "Exit code 1", True),
        ("cat", "(No output.)", False),
        (r"printf '\n M a\n\n'", " M a", False),
        (r"printf 'a\0b\xff \\u0000'", "a\ufffdb\ufffd \\u0000", False),
        (r"printf '\xf0\x9f'; sleep 0.02; printf '\x98\x80'", "😀", False),
        ("cd . # it's\ncat <<'E'\n$x\nE", "$x", False),
        pytest.param(f"wc -c <<'E'\n{'é' * 100_000}\nE\necho $#", "200001\n0", False, id="long"),
    ],
)
async def test_commands(call, command, content, is_error):
    output = await call(Bash(), command=command)
    assert (output.content, output.is_error) == (content, is_error)


async def test_hooks_get_the_streams_apart_and_trimmed(call):
    output = await call(Bash(), command="echo out; echo err >&2")
    assert output.data == {"stdout": "out", "stderr": "err", "interrupted": False}


async def test_a_nul_in_the_command_is_refused(call):
    with pytest.raises(ToolError, match="NUL"):
        await call(Bash(), command="echo \0")


async def test_the_folder_carries_over_but_variables_do_not(call, context):
    await call(Bash(), command="mkdir 'a b'; cd 'a b'; export FRUIT=plum; (cd /); false")
    assert shell_cwd(context) == f"{context.cwd}/a b"
    assert (await call(Bash(), command="echo $PWD$FRUIT")).content == f"{context.cwd}/a b"


@pytest.mark.parametrize("command", ["cd ~", "mkdir d; cd d; rmdir ../d"])
async def test_a_folder_outside_or_gone_does_not_carry_over(call, context, command):
    await call(Bash(), command=command)
    assert (await call(Bash(), command="pwd")).content == context.cwd


async def test_long_output_keeps_both_ends_and_can_be_read_whole(call):
    output = await call(Bash(), command="seq 50000; echo failed >&2")
    assert output.content.startswith("1\n2\n")
    assert "\n50000\nfailed\n" in output.content
    assert "\n25000\n" not in output.content
    middle = await call(Read(), file_path=output.data["persistedOutputPath"], offset=25000, limit=1)
    assert middle.content == "25000\t25000"


async def test_a_cut_falls_between_characters(call):
    output = await call(Bash(), command="printf x; printf '😀%.0s' {1..40000}; printf y")
    assert "left out" in output.content
    assert "\ufffd" not in output.content


@pytest.mark.parametrize("source", ["cat /dev/zero", "yes"])
async def test_a_flood_takes_little_memory_and_bounded_disk(call, monkeypatch, source):
    monkeypatch.setattr(capture, "MAX_SAVED_BYTES", 1 << 20)
    tracemalloc.start()
    try:
        output = await call(Bash(), command=f"{source} | head -c 200000000; echo end")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3_000_000
    assert output.data["stdout"].endswith("end")
    assert os.path.getsize(output.data["persistedOutputPath"]) < 1_100_000


@pytest.mark.parametrize("launcher", ["", "setsid"])
async def test_a_child_that_holds_the_pipe_neither_blocks_nor_dies(call, context, workspace, launcher):
    output = await call(Bash(), command=f"{launcher} sh -c '{AWAIT_GO}; echo late; touch lived' & echo done")
    assert output.content == "done"
    assert context.processes.holding
    (workspace / "go").touch()
    await until((workspace / "lived").exists)


@pytest.mark.parametrize("how", [{"run_in_background": True}, {"timeout": 50}])
async def test_a_background_command_tells_its_agent_when_it_ends(call, context, workspace, how):
    output = await call(Bash(), command=f"echo early; {AWAIT_GO}; echo late; exit 3", **how)
    task_id = output.data["backgroundTaskId"]
    assert context.processes.holding
    assert context.processes.notices(context.notes) == []
    (workspace / "go").touch()
    await until(lambda: not context.processes.task_ids)
    assert context.processes.notices(Notes("other", {}, print)) == []
    [notice] = context.processes.notices(context.notes)
    assert f"{task_id} ended with exit code 3" in notice
    assert context.processes.notices(context.notes) == []
    assert not context.processes.holding
    path = f"{context.places.outputs}/{task_id}.output"
    assert path in output.content
    assert (await call(Read(), file_path=path, limit=2)).content == "1\tearly\n2\tlate"


async def test_task_stop_kills_a_command(call, context):
    task_id = (await call(Bash(), command="sleep 300", run_in_background=True)).data["backgroundTaskId"]
    await call(TaskStop(), task_id=task_id)
    [notice] = await until(lambda: context.processes.notices(context.notes))
    assert "was stopped" in notice
    assert not context.processes.holding
    with pytest.raises(ToolError, match="No task"):
        await call(TaskStop(), task_id=task_id)


async def test_task_stop_stops_any_task_that_was_added(call, context):
    stopped = asyncio.Event()
    context.processes.add_task("a1", stopped.set)
    await call(TaskStop(), task_id="a1")
    assert stopped.is_set()


async def test_cancelling_the_call_kills_the_group(call, workspace):
    os.mkfifo(workspace / "held")
    task = asyncio.create_task(call(Bash(), command="sleep 300 > held & wait"))
    with await asyncio.to_thread(open, workspace / "held") as held:
        task.cancel()
        assert await asyncio.to_thread(held.read) == ""
