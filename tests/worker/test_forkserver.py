"""A worker's life: spares, how it ends, and that nothing it started outlives it."""

import asyncio
import errno
import os
import signal
import socket
import sys

import pytest

from app.protocol.cell import Cell
from app.protocol.frames import FailureError
from app.runner.confining import usage
from tests.sandbox.cells import anyio_backend, open_shell, sandbox, shell, until

__all__ = ["anyio_backend", "open_shell", "sandbox", "shell"]
pytestmark = pytest.mark.anyio

DAEMONS = "for _ in 1 2; do (setsid bash -c 'trap \"\" TERM HUP; exec sleep 600' > /dev/null 2>&1 &); done"
SERVICE = f"""
import asyncio, pathlib, sys
from tests.sandbox.cells import Sandbox, Workers, usage, os
async def main(tier, data_dir):
    async with Sandbox(await Workers.start(data_dir, tier), data_dir).shell() as shell:
        await shell.bash({DAEMONS!r})
        print(*(each.pid for each in usage.trees([os.getpid()])[os.getpid()]), flush=True)
        await asyncio.sleep(600)
asyncio.run(main(sys.argv[1], pathlib.Path(sys.argv[2])))
"""


def running(pids):
    return [pid for pid in pids if usage.is_running(pid)]


@pytest.fixture
async def tree(shell):
    """The shell's processes: any keeper, the worker, and two daemons."""
    before = shell.pids()
    await shell.bash(DAEMONS)
    pids = [*before, *set(shell.pids()) - set(before)]
    assert len(running(pids)) == len(before) + 2
    return pids


async def test_stop_ends_the_tree_before_it_returns(shell, tree):
    assert await shell.worker.stop() == "killed by signal 9"
    assert running(tree) == []
    assert await shell.worker.stop() == "killed by signal 9"
    assert shell.worker.breach is None


async def test_the_tree_ends_when_the_worker_exits(shell, tree):
    shell.writer.write_eof()
    assert await shell.reader.read() == b""
    assert running(tree) == []
    assert await shell.worker.stop() == "exited with code 0"


@pytest.mark.parametrize("victim", [0, -3], ids=["root of the tree", "worker"])
async def test_the_tree_ends_when_a_process_of_ours_is_killed(shell, tree, victim):
    os.kill(tree[victim], signal.SIGKILL)
    assert await shell.reader.read() == b""
    assert running(tree) == []
    assert await shell.worker.stop() == "killed by signal 9"


async def test_the_tree_ends_when_the_connection_closes_under_a_busy_worker(shell, tree):
    shell.send("sleep", "600")
    shell.writer.close()
    await until(lambda: not running(tree))


async def test_the_tree_ends_when_the_fork_server_is_killed_and_the_next_spawn_works(sandbox, open_shell, shell, tree):
    shell.send("sleep", "600")
    sandbox.workers._server.process.kill()
    await until(lambda: not running(tree))
    assert "fork server" in await shell.worker.stop()
    assert await (await open_shell()).bash("echo again") == "again"


async def test_everything_ends_when_the_service_is_killed(sandbox):
    command = [sys.executable, "-c", SERVICE, sandbox.workers.tier, sandbox.data_dir]
    service = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    pids = list(map(int, (await service.stdout.readline()).split()))
    service.kill()
    await service.wait()
    assert len(pids) >= 5
    await until(lambda: not running(pids))


async def test_a_crash_is_told_with_its_traceback(shell):
    shell.writer.write(b"not json\n")
    await shell.reader.read()
    ending = await shell.worker.stop()
    assert ending.startswith("exited with code 1\nTraceback")
    assert "DecodeError" in ending


async def test_spares_that_failed_by_themselves_are_passed_over(sandbox, open_shell):
    await open_shell()
    await until(lambda: not sandbox.workers._refill)
    spares = list(sandbox.workers._spares)
    for spare in spares:
        spare.connection.send(b"not a cell\n")
    assert all(ending.startswith("exited") for ending in await asyncio.gather(*(spare.ended for spare in spares)))
    assert spares and await (await open_shell()).bash("echo fine") == "fine"


async def test_a_lack_of_descriptors_is_the_sandboxs_failure_and_passes(sandbox, open_shell, monkeypatch):
    def exhausted():
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    sandbox.workers._drop_spares()
    with monkeypatch.context() as patch, pytest.raises(FailureError, match="Too many open files") as raised:
        patch.setattr(socket, "socketpair", exhausted)
        await open_shell()
    assert (raised.value.failure.code, raised.value.failure.retryable) == ("sandbox_failed", True)
    assert await (await open_shell()).bash("echo fine") == "fine"


async def test_more_workers_than_spares_start_at_once_each_in_its_own_folder(open_shell):
    shells = await asyncio.gather(*(open_shell() for _ in range(12)))
    await asyncio.gather(*(shell.bash(f"echo {number} >> own") for number, shell in enumerate(shells)))
    assert [int((shell.folder / "workspace/own").read_text()) for shell in shells] == list(range(12))


async def test_a_folder_that_is_missing_or_no_sessions_is_refused(sandbox):
    with pytest.raises(FailureError, match="No such file"):
        await sandbox.workers.spawn(Cell(str(sandbox.data_dir / "sessions/missing"), entry="probe"))
    for folder in (sandbox.data_dir, sandbox.data_dir / "sessions/.."):
        with pytest.raises(ValueError, match="is not a folder in"):
            await sandbox.workers.spawn(Cell(str(folder), entry="probe"))
