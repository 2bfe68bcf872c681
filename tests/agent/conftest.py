import os

import pytest

from app.agent.notes import Notes
from app.agent.processes import Processes
from app.agent.tools.base import ToolContext
from app.protocol.cell import Places
from tests.support.forked import ForkedService


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def context(tmp_path):
    """A tool's context on an empty workspace. It has no host: give one, or deny rules, with `dataclasses.replace`."""
    folders = {name: str(tmp_path / name) for name in ("workspace", "home", "outputs", "tmp")}
    for folder in folders.values():
        os.mkdir(folder)
    env = {"PATH": os.environ["PATH"], "HOME": folders["home"], "TMPDIR": folders["tmp"], "LANG": "C.UTF-8"}
    places = Places(**folders, env=env)
    return ToolContext(
        call_id="toolu_1",
        cwd=places.workspace,
        places=places,
        env=env,
        notes=Notes("main", {}, lambda noted: None),
        session_notes=Notes("session", {}, lambda noted: None),
        hidden=lambda path: False,
        processes=Processes(places),
        host=None,
    )


@pytest.fixture
def workspace(context, tmp_path):
    return tmp_path / "workspace"


@pytest.fixture
def call(context):
    """Checks an input and calls a tool with it, as the pipeline does."""

    async def call(tool, context=context, **given):
        return await tool.call(tool.check(given, context), context)

    return call


@pytest.fixture(scope="session")
def parking(model, new_database):
    """A shared service whose runs give up their worker at every client request."""
    settings = {"park_after_s": 0, "private_hosts": "127.0.0.1"}
    with ForkedService(model, database_url=new_database(), **settings) as shared:
        yield shared.start()
