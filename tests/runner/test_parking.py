from datetime import UTC, datetime

import pytest

from tests.support.faults import ALLOW, ANSWERS, CLIENT, processes_of
from tests.support.forked import ForkedService
from tests.support.steps import DONE, call, together
from tests.support.waiting import wait_until

ASKING = {"can_use_tool": CLIENT, "allowed_tools": ["Bash"]}
WRITE = call("Write", file_path="out", content="written")


@pytest.fixture(scope="module")
def own(model, new_database):
    with ForkedService(model, database_url=new_database(), park_after_s=0, max_runs=1) as running:
        yield running.start()


def parked(run):
    """Returns the open requests once the run has given up the only slot."""
    run.wait_for_status("waiting")
    assert run.caller.run([DONE]).status == "succeeded"
    assert not processes_of(run.caller, run.session_id)
    shown = run.get()
    assert shown["status"] == "waiting"
    return shown["requests"]


def test_a_run_parks_in_the_middle_of_a_batch_and_wakes_after_a_kill_of_the_service(own):
    batch = together(call("Bash", command="echo before >> marks"), WRITE, call("Bash", command="cat out >> marks"))
    hooks = {"PreToolUse": [{"matcher": "Write", "hooks": [CLIENT]}]}
    run = own.submit([batch | {"thinking": "Hm."}, DONE], ASKING | {"hooks": hooks})
    run.answer(*parked(run), {})
    [permission] = parked(run)
    own.kill()
    own.start()
    assert own.get("/requests")["data"] == parked(run) == [permission]
    run.answer(permission, ALLOW)
    assert run.finish().file("marks") == b"before\nwritten"
    assert [request["kind"] for request in run.of_type("request")] == ["hook", "permission"]
    assert (len(run.model_requests), run.of_type("system", "recovered")) == (2, [])
    assert own.http.get(f"/runs/{run.id}/diff").text.count("new file") == 2


def test_parallel_requests_are_answered_one_wake_up_at_a_time(own):
    tool = {"name": "look", "input_schema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    server = {"type": "sdk", "handler": CLIENT, "tools": [tool]}
    options = {"mcp_servers": {"app": server}, "allowed_tools": ["mcp__app__look"]}
    run = own.submit([together(*[call("mcp__app__look")] * 3), DONE], options)
    for count in (3, 2, 1):
        requests = parked(run)
        assert len(requests) == count
        run.answer(requests[-1], ANSWERS["tool"])
    assert [result.text for result in run.finish().tool_results] == ["from the client"] * 3


def test_a_parked_run_keeps_its_session_and_takes_messages_and_a_cancel(own):
    run = own.submit([WRITE, WRITE | {"text": "Again."}], ASKING)
    behind = own.submit([DONE], {"resume": run.session_id})
    [request] = parked(run)
    own.post(f"/runs/{run.id}/messages", {"prompt": "And another thing."})
    assert (parked(run), behind.status) == ([request], "queued")
    run.answer(request, {"behavior": "deny"})
    parked(run)
    assert "And another thing." in run.model_requests[1]["raw"]
    assert (run.cancel()["status"], behind.finish().status) == ("cancelled", "succeeded")


def test_a_parked_runs_request_expires_into_a_denial(own):
    run = own.run([WRITE, DONE], {"can_use_tool": CLIENT | {"timeout_s": 0.3}})
    assert [event["status"] for event in run.of_type("run")][2:] == ["waiting", "queued", "running", "succeeded"]
    assert (run.tool_results[0].is_error, run.file("out")) == (True, None)


def test_a_request_that_expires_while_the_service_is_down_takes_no_answer(own):
    run = own.submit([WRITE, DONE], {"can_use_tool": CLIENT | {"timeout_s": 1}})
    request = run.wait_for_request()
    own.kill()
    wait_until(lambda: datetime.now(UTC) > datetime.fromisoformat(request["expires_at"]))
    own.start()
    assert own.http.post(f"/runs/{run.id}/requests/{request['id']}", json=ALLOW).status_code == 409
    assert (run.finish().of_type("request_closed")[0]["reason"], run.file("out")) == ("expired", None)


def test_a_background_command_keeps_the_worker_until_it_ends(own):
    background = call("Bash", command="until [ -e go ]; do sleep 0.02; done; echo ended > mark", run_in_background=True)
    run = own.submit([background, WRITE, DONE], ASKING)
    run.wait_for_status("waiting")
    other = own.submit([DONE])
    assert own.get(f"/runs/{other.id}", wait=0.3)["status"] == "queued"
    (own.data_dir / "sessions" / run.session_id / "workspace/go").touch()
    run.answer(*parked(run), ALLOW)
    assert (run.finish().status, run.file("mark")) == ("succeeded", b"ended\n")


def test_an_answer_that_races_with_parking_is_never_lost(own):
    steps = [call("Write", file_path=str(number), content="x") for number in range(15)]
    run = own.run([*steps, DONE], ASKING, answer=ALLOW)
    assert [result.is_error for result in run.tool_results] == [False] * 15
    assert len(run.of_type("request")) == 15


def test_the_timeout_counts_the_work_before_and_after_parking(own):
    run = own.submit([WRITE | {"delay_ms": 900}, DONE | {"delay_ms": 900}], ASKING, timeout_s=1.75)
    run.answer(*parked(run), ALLOW)
    assert run.finish().error["code"] == "timeout"
