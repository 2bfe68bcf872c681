"""Fixtures that run commands in real cells. SANDBOX_TEST_TIERS narrows the tiers."""

import asyncio
import json
import os
import sys
import tempfile
import uuid
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from app.protocol.cell import Cell
from app.runner.confining import forks, usage
from app.runner.confining.workers import NoSandboxError, Worker, Workers

TIERS = os.environ.get("SANDBOX_TEST_TIERS", "namespaces landlock none").split()


@dataclass
class Shell:
    worker: Worker
    folder: Path
    places: dict
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def send(self, *arguments):
        self.writer.write(json.dumps(list(map(str, arguments))).encode() + b"\n")

    async def run(self, *arguments):
        self.send(*arguments)
        return tuple(json.loads(await self.reader.readline()))

    async def bash(self, script):
        code, output = await self.run("bash", "-ec", script)
        assert code == 0, output
        return output.strip()

    async def python(self, code, *arguments):
        return await self.run(sys.executable, "-IS", "-c", code, *arguments)

    def pids(self):
        return [process.pid for process in usage.trees([self.worker.pid])[self.worker.pid]]


@dataclass
class Sandbox:
    workers: Workers
    data_dir: Path

    @asynccontextmanager
    async def shell(self, folder=None, **cell):
        folder = folder or self.data_dir / "sessions" / str(uuid.uuid4())
        self.workers.prepare(folder)
        worker = await self.workers.spawn(Cell(str(folder), entry="probe", **cell))
        reader, writer = await asyncio.open_unix_connection(sock=worker.connection)
        try:
            yield Shell(worker, folder, json.loads(await reader.readline()), reader, writer)
        finally:
            writer.close()
            await worker.stop()


@asynccontextmanager
async def started(tier):
    # Not pytest's folder, through which a session's own uid could not pass.
    with tempfile.TemporaryDirectory() as data_dir, pytest.MonkeyPatch.context() as patch:
        if tier == "oldest-landlock":
            tier = "landlock"
            patch.setattr(forks, "_MODULE", "tests.sandbox.oldest_landlock")
        try:
            workers = await Workers.start(Path(data_dir), tier)
        except NoSandboxError as error:
            pytest.skip(str(error))
        try:
            yield Sandbox(workers, Path(data_dir))
        finally:
            await workers.close()


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module", params=TIERS)
async def sandbox(request):
    async with started(request.param) as running:
        yield running


@pytest.fixture
async def open_shell(sandbox):
    async with AsyncExitStack() as stack:
        yield lambda *folder, **cell: stack.enter_async_context(sandbox.shell(*folder, **cell))


@pytest.fixture
async def shell(open_shell):
    return await open_shell()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)
