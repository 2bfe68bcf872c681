import json
import socket
from itertools import islice, takewhile

import pytest

from app.api import server
from app.api.events import bounded
from tests.support.faults import ALLOW, CLIENT, as_listed
from tests.support.steps import DONE, HOLD, call, say

LOOK = call("Glob", pattern="*") | {"thinking": "Hm.", "text": "Looking."}
PARTIAL = {"include_partial_messages": True}


def test_a_replay_goes_on_from_any_event_and_ends_in_204(service):
    run = service.run([LOOK, DONE])
    run.follow_up([DONE])
    path, events = f"/runs/{run.id}/events", run.events
    for index, event in enumerate(events):
        assert list(service.stream(path, after=event.sse_id)) == events[index + 1 :]
    assert list(service.stream(f"{path}?after={events[1].sse_id}")) == events[2:]
    assert list(service.stream(f"{path}?after={events[1].sse_id}", after=events[4].sse_id)) == events[5:]
    assert service.http.get(path, headers={"last-event-id": str(events[-1].sse_id)}).status_code == 204


def test_a_viewer_that_reconnects_after_each_event_misses_none(service):
    run = service.submit([LOOK | {"delay_ms": 20}] * 3 + [DONE])
    while run.until(lambda _: True).get("status") != "succeeded":
        pass
    assert run.events == list(service.stream(f"/runs/{run.id}/events"))


def test_a_stream_from_beyond_the_log_still_closes_with_its_run(service):
    run = service.submit([DONE | HOLD])
    with service.http.stream("GET", f"/runs/{run.id}/events?after=1000000", timeout=10) as response:
        run.script.release()
        assert b"data:" not in response.read()


def test_events_come_as_a_list_in_pages(service):
    run = service.run([LOOK, DONE])
    listed, cursor = [], {}
    while (page := service.get(f"/runs/{run.id}/events", limit=3, **cursor))["next"]:
        listed, cursor = listed + page["data"], {"cursor": page["next"]}
    assert listed + page["data"] == [as_listed(event) for event in run.events]


def test_deltas_spell_the_reply_ahead_of_it_and_are_not_replayed(service):
    text = "Many small pieces \u2028 😀 " * 20
    run = service.submit([say(text) | HOLD | {"chunk_chars": 7}], PARTIAL)
    stream = service.stream(f"/runs/{run.id}/events")
    next(stream)
    run.script.release()
    early = takewhile(lambda event: event["type"] != "assistant", stream)
    deltas = [event for event in early if event["type"] == "stream_event"]
    assert "".join(event["event"].get("delta", {}).get("text", "") for event in deltas) == text
    assert {event.sse_id for event in deltas} == {None}
    assert run.finish().of_type("stream_event") == []


def test_a_viewer_that_never_reads_does_not_hold_up_the_run(service):
    run = service.submit([say("x" * 30_000) | HOLD | {"chunk_chars": 1}], PARTIAL)
    with socket.socket() as viewer:
        viewer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        viewer.connect(("127.0.0.1", service.port))
        head = f"GET /runs/{run.id}/events HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {service.key}\r\n\r\n"
        viewer.sendall(head.encode())
        assert viewer.recv(12) == b"HTTP/1.1 200"
        run.script.release()
        assert service.get(f"/runs/{run.id}", wait=60)["status"] == "succeeded"


def test_a_caller_that_takes_nothing_loses_its_connection(monkeypatch):
    monkeypatch.setattr(server, "SEND_TIMEOUT_S", 0.1)
    with server.listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
        with connection, pytest.raises(TimeoutError):
            connection.sendall(bytes(50_000_000))


def test_an_event_too_large_for_a_frame_links_to_the_whole(service):
    content = "😀" * 300_000
    run = service.run([call("Write", file_path="big", content=content), DONE], {"can_use_tool": CLIENT}, answer=ALLOW)
    assert max(map(len, service.http.get(f"/runs/{run.id}/events").content.split(b"\n"))) < 2**20
    [request] = run.of_type("request")
    assert service.get(request["content_url"])["input"]["content"] == content
    assert run.file("big") == content.encode()


def test_a_frame_is_bounded_whatever_the_shape_of_its_event():
    data = "x" * 60
    for _ in range(4):
        data = dict.fromkeys("abcdefghijklmnop", data)
    frame = bounded("session", 7, {"type": "user", "tool_use_result": data})
    assert len(frame) < 2**20
    assert json.loads(frame)["content_url"] == "/sessions/session/events/7"


def test_the_sessions_stream_stays_open_across_runs(service):
    first = service.run([DONE])
    stream = service.stream(f"/sessions/{first.session_id}/events")
    assert list(islice(stream, len(first.events))) == first.events
    second = first.follow_up([LOOK, DONE])
    assert list(islice(stream, len(second.events))) == second.events
    stream.close()
