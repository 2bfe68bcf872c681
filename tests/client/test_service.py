import asyncio
import tarfile
from contextlib import suppress
from uuid import uuid4

import pytest
from runyard_cli.plain_wire import PlainWire
from runyard_client import (
    AgentOptions,
    ApiError,
    PermissionResultAllow,
    Runyard,
    RunyardError,
    UnreachableError,
    WebhookError,
    create_sdk_mcp_server,
    tool,
    verify_webhook,
)

from app.demo.launch import free_port
from tests.support.receiver import Reply
from tests.support.steps import DONE, HOLD, call, say
from tests.support.waiting import wait_until

pytestmark = pytest.mark.anyio


@pytest.fixture
async def runyard(connected):
    async with Runyard() as runyard:
        yield runyard


@pytest.fixture
async def flaky_url(service):
    """A way to the service that loses the first reply to each kind of change, and cuts streams at growing lengths."""
    lost, lengths = set(), iter(range(500, 10**6, 150))

    async def relay(reader, writer):
        from_service, to_service = await asyncio.open_connection("127.0.0.1", service.port)
        first = await reader.readline()
        left = next(lengths) if b"/events" in first or first.startswith(b"POST /runs ") else 10**9
        if not first.startswith(b"GET") and (kind := (first[:3], first.count(b"/"))) not in lost:
            lost.add(kind)
            left = 1

        async def upward():
            to_service.write(first + b"connection: close\r\n")
            while data := await reader.read(65536):
                to_service.write(data)

        sending = asyncio.create_task(upward())
        with suppress(ConnectionError):
            while left > 0 and (data := await from_service.read(left)):
                left -= len(data)
                writer.write(data)
        sending.cancel()
        writer.close()
        to_service.close()

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


@pytest.mark.parametrize("wire", [None, PlainWire()], ids=["httpx", "plain"])
async def test_over_a_flaky_connection_nothing_is_lost_or_repeated(flaky_url, service, model, wire):
    calls = []

    @tool("note", "Notes", {"n": int})
    async def note(given):
        calls.append(given["n"])
        await asyncio.sleep(0.05)
        return "noted"

    script = model.script([*(call("mcp__s__note", n=n) for n in range(3)), DONE])
    options = AgentOptions(mcp_servers={"s": create_sdk_mcp_server("s", tools=[note])}, allowed_tools=["mcp__s"])
    async with Runyard(flaky_url, service.key, wire=wire) as runyard:
        run = await runyard.start(script.marker, options)
        events = [event async for event in run.events()]
    assert [e["uuid"] for e in events] == [e["uuid"] for e in service.get(f"/runs/{run.id}/events")["data"]]
    assert (calls, len(script.requests())) == ([0, 1, 2], 4)


async def test_a_change_whose_reply_is_lost_counts_as_made(flaky_url, service):
    async with Runyard(flaky_url, service.key) as runyard:
        session = await runyard.create_session(str(uuid4()))
        await session.write("a", "text")
        await session.remove("a")
        with pytest.raises(ApiError, match="session_exists"):
            await runyard.create_session(session.id)
        await session.delete()
        with pytest.raises(ApiError, match="not_found"):
            await session.delete()


@pytest.mark.parametrize("replay", [True, False])
async def test_attaching_answers_only_what_is_still_open(runyard, service, replay):
    writes = [call("Write", file_path=name, content="x") for name in ("a", "b")]
    started = service.submit([*writes, DONE], {"can_use_tool": {"type": "client"}})
    started.answer(started.until(lambda event: event["type"] == "request"), {"behavior": "allow"})
    second, asked = started.until(lambda event: event["type"] == "request"), []

    def approve(name, given, context):
        asked.append(given["file_path"][-1])
        return PermissionResultAllow()

    run = await runyard.attach(started.id, AgentOptions(can_use_tool=approve), after=0 if replay else second.sse_id)
    assert ((await run.result()).result, asked) == ("done", ["b"])
    assert "+++ b/b" in await run.diff()
    assert (await (await runyard.attach(started.id, after=10**6)).result()).result == "done"


async def test_an_event_too_large_for_a_frame_arrives_whole(runyard, model):
    text = "long " * 250_000
    run = await runyard.start(model.script([say(text) | {"chunk_chars": 100_000}]).marker)
    assert (await run.result()).result.strip() == text.strip()


async def test_a_sessions_files_are_written_listed_read_and_removed(runyard, tmp_path):
    session = await runyard.create_session(user="files-test")
    await session.write("a/b #?.txt", "text")
    assert [row["path"] async for row in session.files()] == ["a", "a/b #?.txt"]
    await session.download_archive(tmp_path / "all.tar")
    with tarfile.open(tmp_path / "all.tar") as archive:
        assert archive.extractfile("a/b #?.txt").read() == await session.read("a/b #?.txt") == b"text"
    with pytest.raises(ApiError):
        await session.remove("..")
    await session.remove("a")
    assert [row["id"] async for row in runyard.sessions(user="files-test")] == [session.id]
    await session.delete()
    with pytest.raises(ApiError) as gone:
        await session.get()
    assert (gone.value.status, gone.value.code) == (404, "not_found")


async def test_a_run_is_steered_and_its_session_is_lent_to_a_browser(runyard, service, model):
    script = model.script([call("Glob", pattern="*") | HOLD, DONE])
    run = await runyard.start(script.marker)
    await asyncio.to_thread(wait_until, script.requests)
    await run.steer("Mind the tests.")
    script.release()
    result = await run.result()
    assert "Mind the tests." in str(script.requests()[1]["body"]["messages"])
    async with Runyard(key=await runyard.session(result.session_id).token(ttl_s=60)) as browser:
        assert (await browser.get_run(run.id))["status"] == "succeeded"
        with pytest.raises(ApiError, match="403"):
            await browser.submit("Go.", AgentOptions(resume=result.session_id))


async def test_a_webhook_is_verified(runyard, model, receiver):
    run = await runyard.submit(model.script([DONE]).marker, webhook={"url": receiver.url})
    [call], secret = receiver.wait_for(), await runyard.signing_secret()
    assert run["id"] in str(verify_webhook(call.body, call.headers, secret))
    with pytest.raises(WebhookError):
        verify_webhook(call.body + b" ", call.headers, secret)


async def test_an_upload_that_is_refused_early_gives_the_reason(connected, tmp_path):
    (tmp_path / "large.tar").write_bytes(bytes(20_000_000))
    async with Runyard(wire=PlainWire(), retry_s=1) as runyard:
        with pytest.raises(ApiError, match="not_found"):
            await runyard.session("missing").upload_archive(tmp_path / "large.tar")


async def test_a_busy_service_is_asked_again_with_the_same_key(receiver):
    replies = iter([Reply(503), Reply(429, headers={"retry-after": "0"}), {"id": "run_1"}])
    receiver.reply = lambda _: next(replies)
    async with Runyard(receiver.url, "key") as runyard:
        assert await runyard.submit("Go.") == {"id": "run_1"}
    assert len({each.headers["idempotency-key"] for each in receiver.received}) == 1


async def test_a_missing_key_and_a_wrong_address_say_what_to_set(monkeypatch):
    monkeypatch.delenv("RUNYARD_KEY", raising=False)
    with pytest.raises(RunyardError, match="RUNYARD_KEY"):
        Runyard()
    async with Runyard(f"http://127.0.0.1:{free_port()}", "key", retry_s=0.1, wire=PlainWire()) as runyard:
        with pytest.raises(UnreachableError, match="RUNYARD_URL"):
            await runyard.get_run("run_1")
