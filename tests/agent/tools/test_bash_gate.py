"""Bash starts before its intent is durable, and must do nothing until then."""

import asyncio
from dataclasses import replace

import pytest

from app.agent.tools.bash import Bash

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("commits", [True, False])
async def test_a_command_runs_only_once_its_intent_is_committed(context, call, workspace, commits):
    committed = asyncio.Future()
    calling = asyncio.create_task(call(Bash(), replace(context, committed=committed), command="touch ran"))
    await call(Bash(), command="sleep 0.1")
    assert not (workspace / "ran").exists()

    committed.set_result(None) if commits else committed.cancel()
    await asyncio.wait([calling])
    await call(Bash(), command="sleep 0.1")
    assert (workspace / "ran").exists() == commits


async def test_a_syntax_error_quotes_only_the_models_own_line(call):
    output = await call(Bash(), command="echo a; fi")
    assert output.is_error and "`echo a; fi'" in output.content
