"""Whatever a worker sends harms only its own run. The service runs in this process, with the test as its worker."""

import asyncio
import json
import random
import socket
from collections import deque
from contextlib import suppress
from types import SimpleNamespace

import httpx
import pytest

from app.api.application import Application
from app.runner.cluster.dispatch import Dispatcher
from app.runner.confining.workers import Workers
from app.runner.startup import open_node
from app.runner.supervising import allowance, link
from app.settings import Settings
from tests.agent.helpers import ASKING, on
from tests.support.caller import ok
from tests.support.service import ADMIN_KEY

pytestmark = pytest.mark.anyio

SEEDS = 40
CALL = "toolu_odd"
TEXT = {"type": "text", "text": "Go."}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
OURS = {"agent": "", "call_id": CALL}
WARNING = {"type": "notice", "subtype": "warning", "fields": {"code": "a", "field": "b", "message": "c"}}
ENTRIES = [
    {"type": "context", "agent": "", "system": "", "tools": [{"name": "Read", "input_schema": {"type": "object"}}]},
    {"type": "said", "agent": "", "content": [TEXT, IMAGE]},
    {"type": "decided", **OURS, "tool": "Read", "input": {"a": 1}, "decision": "allow", "step": "mode"},
    {"type": "returned", **OURS, "content": [TEXT, IMAGE], "outcome": "succeeded", "data": {}, "duration_ms": 1},
    {"type": "step", "agent": "", "key": "a", "value": 1},
    {"type": "noted", "agent": "", "name": "a", "value": 1},
    {"type": "compacted", "agent": "", "summary": "a", "trigger": "auto", "pre_tokens": 2, "post_tokens": 1},
    {"type": "notice", "subtype": "task_started", "fields": {"task_id": CALL}},
    {"type": "notice", "subtype": "hook_message", "fields": {"message": "a"}},
    WARNING,
]
APPROVAL = {"tool_use_id": CALL, "tool_name": "Read", "input": {}}
ASK = {"type": "askcaller", "key": "a", "handler": "can_use_tool", "kind": "permission", "fields": APPROVAL}
ENDING = {"text": "a", "structured_output": {}, "deferred": {"id": CALL}, "turns": 1}
# None of these can name a host: the run has no remote server, and nothing here fetches.
CALLS = [
    ASK,
    {"type": "askcaller", "key": "b", "handler": "hooks.Stop.0.0", "kind": "hook", "fields": {"input": {}}},
    {"type": "callmcp", "server": "a", "method": "tools/list", "params": {}},
    {"type": "finish", "ending": ENDING},
    {"type": "finish", "ending": {"failure": {"code": "a", "message": "b", "api_status": 1}}},
]
SOUND = [{"entries": [entry]} for entry in ENTRIES] + [{"calls": [[7, call]]} for call in CALLS]
ODD = [None, True, -1, 2**31, 10**400, 1e308, "", "a\0", "x" * 9000, CALL, [], {}, [{}], [TEXT], "<300>", "<800>"]


def framed(report):
    """`"<N>"` stands for N lists, one within the other."""
    data = report if isinstance(report, bytes) else json.dumps(report).encode()
    for depth in (140, 300, 800):
        data = data.replace(b'"<%d>"' % depth, b"[" * depth + b"]" * depth)
    return len(data).to_bytes(4) + data


def changed(value, rng, depth=0):
    """The value with one part of it left out or replaced, more often a deep one."""
    if not isinstance(value, dict | list) or not value or rng.random() < depth / 12:
        return rng.choice(ODD)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if depth > 1 and rng.random() < 0.15:
        del value[key]
    else:
        value[key] = changed(value[key], rng, depth + 1)
    return value


class Puppets:
    """In place of `Workers`. Each gets a reply with one call, sends the next list of `plays`, and finishes."""

    tier, gaps = "none", ()

    def __init__(self, script):
        self.plays, self._script = deque(), script

    def prepare(self, folder):
        for name in ("workspace", "home", "outputs"):
            (folder / name).mkdir(parents=True, exist_ok=True)

    def lease(self, seconds):
        pass

    async def close(self):
        pass

    async def spawn(self, cell):
        ours, theirs = socket.socketpair()
        playing = asyncio.create_task(self._play(ours, self.plays.popleft() if self.plays else None))

        async def stop():
            await asyncio.wait([playing])
            return "stopped"

        return SimpleNamespace(connection=theirs, stop=stop, breach=None)

    async def _play(self, connection, reports):
        reader, writer = await asyncio.open_unix_connection(sock=connection)
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            if reports is not None:
                prompt = {"type": "said", "agent": "", "content": [{"type": "text", "text": self._script.marker}]}
                writer.write(framed({"entries": [prompt], "calls": [[1, {"type": "askmodel", "agent": ""}]]}))
                await reader.readuntil(b'"type":"answer"')
            finish = {"calls": [[9, {"type": "finish", "ending": {"text": "done"}}]], "seen": 10**6}
            writer.write(b"".join(map(framed, [*(reports or ()), finish])))
            await reader.read()
        writer.close()


@pytest.fixture(scope="module")
async def play(model, new_database, tmp_path_factory):
    """Runs a worker that sends these reports, reads the run back in every way, and gives its view and events."""
    puppets = Puppets(model.script([{"tools": [{"name": "Read", "input": {}, "id": CALL}]}], strict=False))
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"), database_url=new_database(), admin_key=ADMIN_KEY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Workers, "start", lambda *_: asyncio.sleep(0, puppets))
        for name, value in model.env.items():
            patch.setenv(name, value)
        async with open_node(settings) as node:
            patch.undo()
            await (dispatcher := Dispatcher(node, "all")).start()
            transport, key = httpx.ASGITransport(Application(node, dispatcher)), f"Bearer {ADMIN_KEY}"
            http = httpx.AsyncClient(transport=transport, base_url="http://test", headers={"authorization": key})
            ok(await http.put("/profiles/odd", json={"options": ASKING | on("Stop")}))

            async def play(*reports):
                puppets.plays.append(reports)
                thread, said = random.randbytes(8).hex(), {"id": "m", "role": "user", "parts": [TEXT]}
                told = await http.post("/ai-sdk/odd", json={"id": thread, "messages": [said]})
                run = ok(await http.get(told.headers["location"], params={"wait": 30}))
                again = await http.post("/ag-ui/odd", json={"threadId": thread, "runId": "r", "messages": []})
                assert "[DONE]" in told.text and again.is_success
                for path in (f"/sessions/{run['session_id']}", "/runs?limit=1", f"/audit?run_id={run['id']}"):
                    ok(await http.get(path))
                path = f"/runs/{run['id']}/events"
                assert '"result"' in (await http.get(path, headers={"accept": "text/event-stream"})).text
                events = ok(await http.get(path, params={"limit": 1000}, headers={"accept": "application/json"}))
                follow_up = {"prompt": "Hello.", "options": {"resume": run["session_id"]}}
                assert ok(await http.post("/runs?wait=30", json=follow_up))["status"] == "succeeded"
                return run, events["data"]

            yield play
            await dispatcher.stop()


def crashes(events):
    return [event["reason"] for event in events if event.get("subtype") == "recovered"]


@pytest.mark.parametrize("first", range(0, SEEDS, 10))
async def test_any_frames_leave_the_service_whole_and_the_session_readable(play, first):
    for seed in range(first, first + 10):
        rng = random.Random(seed)
        *sound, last = rng.choices(SOUND[:-3], k=2) + rng.choices(SOUND)
        _, events = await play(*sound, changed(last, rng))
        assert all("broke the protocol" in reason for reason in crashes(events)), seed


def entry(number, **changes):
    return {"entries": [ENTRIES[number] | changes]}


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        (b"\xff{", "malformed"),
        (entry(3, data="<800>"), "nested"),
        (entry(3, duration_ms=2**63), "out of range"),
        (entry(-1, fields={}), "lacks a field"),
        ({"calls": [[2, ASK | {"fields": {}}]]}, "lacks a field"),
        ({"blocked": True, "holding": True}, "asked nothing"),
    ],
)
async def test_a_frame_that_would_trip_a_reader_is_refused_and_the_run_goes_on(play, report, cause):
    run, events = await play(report)
    [reason] = crashes(events)
    assert cause in reason and run["status"] == "succeeded"


async def test_the_deepest_frame_that_is_taken_can_be_read_back(play):
    deep = {"a": "<140>"}
    finish = {"calls": [[2, {"type": "finish", "ending": {"structured_output": deep}}]], "seen": 10**6}
    asking = {"calls": [[2, ASK | {"fields": APPROVAL | {"input": deep}}]]}
    run, events = await play(entry(2, input=deep), asking, entry(3, data=deep), finish)
    assert not crashes(events) and run["result"]["structured_output"]["a"]


async def test_a_worker_that_reports_without_end_fails_its_run(play, monkeypatch):
    monkeypatch.setattr(allowance, "MOST_REPORTED_BYTES", 100_000)
    monkeypatch.setattr(link, "MOST_WARNINGS", 5)
    run, _ = await play(*[{"entries": [WARNING]}] * 100)
    assert (run["error"]["code"], len(run["warnings"])) == ("log_limit", 5)
