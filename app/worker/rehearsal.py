"""Plays a short, made-up run that touches nothing, to warm what workers inherit.

Whatever is built on first use, such as validators, caches and specialised bytecode, would otherwise be built anew in
every worker, on pages that it then no longer shares with the others.
"""

import asyncio
import os
import socket
import sys
from contextlib import closing

import msgspec

from app.protocol.base import Json, text_block
from app.protocol.cell import Places
from app.protocol.channel import Channel
from app.protocol.frames import Answer, AskModel, Bounds, Finish, Job, Report, Tell
from app.protocol.log import MAIN, Logged, Queued, Reply
from app.worker import agent

_REPORTS = msgspec.json.Decoder(Report)
_OPTIONS = {"allowed_tools": ["Read", "Bash(ls *)"], "permission_mode": "dontAsk", "max_subagent_depth": 1}
_FOLDER = os.path.dirname(__file__)
# The first is read, and the others are refused: nothing may be started or written before confinement.
_CALLS: list[Json] = [
    {"name": "Read", "input": {"file_path": "__init__.py"}},
    {"name": "Edit", "input": {"file_path": "none", "old_string": "a", "new_string": "b"}},
    {"name": "Bash", "input": {"command": "no-such-program | ls"}},
]


def rehearse(times: int) -> None:
    for _ in range(times):
        with closing(asyncio.new_event_loop()) as loop:
            loop.run_until_complete(_play())


async def _play() -> None:
    ours, theirs = socket.socketpair()
    worker = asyncio.create_task(agent.work(theirs, Places(_FOLDER, _FOLDER, os.devnull, os.devnull, {})))
    channel = await Channel.open(ours, _REPORTS)
    worker.add_done_callback(lambda _: channel.close())
    prompt = Tell(Logged(1, "run", Queued([text_block("Rehearse.")])))
    channel.send(Job("run", "session", _OPTIONS, "model", True, Bounds(), 1), prompt)
    replies = iter([[{"type": "tool_use", "id": call["name"], **call} for call in _CALLS], [text_block("Done.")]])
    while (report := await channel.receive()) and not any(isinstance(call, Finish) for _, call in report.calls):
        for number, call in report.calls:
            assert isinstance(call, AskModel), "a rehearsal must have no effect"
            message = {"content": next(replies), "stop_reason": "end_turn", "usage": {}}
            channel.send(Answer(number, Reply(MAIN, number, message, sys.maxsize)))
    channel.close()
    await worker
    theirs.close()
