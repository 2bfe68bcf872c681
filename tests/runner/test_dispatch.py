import pytest

from tests.support.faults import processes_of
from tests.support.forked import ForkedService
from tests.support.steps import DONE, HOLD


@pytest.fixture(scope="module")
def own(model, new_database):
    with ForkedService(model, database_url=new_database(), max_runs=2, heartbeat_s=0.05) as running:
        yield running.start()


@pytest.fixture
def holders(own):
    """Two runs that take both slots."""
    runs = [own.submit([DONE | HOLD]) for _ in range(2)]
    for run in runs:
        run.wait_for_model()
    yield runs
    for run in runs:
        run.cancel()


def test_runs_past_the_limit_queue_and_start_by_priority_then_by_age(own, holders):
    queued = [own.submit([DONE], priority=priority) for priority in (0, -1, 5, 0, 5)]
    assert {run.status for run in queued} == {"queued"}
    holders[0].script.release()
    started = sorted(queued, key=lambda run: run.finish().model_requests[0]["at"])
    assert [queued.index(run) for run in started] == [2, 4, 0, 3, 1]


def test_a_run_cancelled_in_the_queue_ends_without_a_worker(own, holders):
    run = own.submit([DONE])
    shown = run.cancel()
    assert (shown["status"], shown["started_at"], shown["cost_usd"]) == ("cancelled", None, 0)
    assert [event.get("status", event["type"]) for event in run.finish().events] == ["queued", "result", "cancelled"]
    holders[0].cancel()
    assert (run.follow_up([DONE]).status, run.model_requests) == ("succeeded", [])


def test_time_in_the_queue_does_not_use_up_the_timeout(own, holders):
    run = own.submit([DONE], timeout_s=1)
    assert own.get(f"/runs/{run.id}", wait=1.1)["status"] == "queued"
    holders[0].script.release()
    assert run.finish().status == "succeeded"


def test_a_quiet_stream_has_heartbeats_and_its_run_outlives_it(own, holders):
    run = holders[0]
    with own.http.stream("GET", f"/runs/{run.id}/events") as response:
        assert response.headers["x-accel-buffering"] == "no"
        assert any(line.startswith(":") for line in response.iter_lines())
    assert processes_of(own, run.session_id)
    run.script.release()
    assert run.finish().status == "succeeded"


def test_many_runs_with_viewers_leave_the_database_free(service):
    script = service.model.script([DONE | HOLD], record=False)
    streams = [service.stream("/runs", service.prepare(script)[1]) for _ in range(40)]
    for stream in streams:
        next(event for event in stream if event.get("subtype") == "prompt")
    assert len(service.get("/sessions", limit=40)["data"]) == 40
    script.release()
    assert {list(stream)[-1]["status"] for stream in streams} == {"succeeded"}
