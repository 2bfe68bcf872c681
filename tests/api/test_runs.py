import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.faults import ALLOW, CLIENT, processes_of
from tests.support.steps import DONE, HOLD, call, say, together
from tests.support.waiting import wait_until

WRITE = call("Write", file_path="out.txt", content="written")
ASKING = {"can_use_tool": CLIENT}


def test_a_run_is_accepted_at_once_and_can_be_waited_for(service):
    script, body = service.prepare([say("hello") | HOLD], user="ada", metadata={"ticket": "T-9"})
    response = service.http.post("/runs", json=body)
    accepted = response.json()
    assert (response.status_code, response.headers["location"]) == (202, f"/runs/{accepted['id']}")
    assert accepted["status"] in ("queued", "running")
    assert (accepted["result"], accepted["error"], accepted["ended_at"]) == (None, None, None)
    script.release()
    run = service.get(f"/runs/{accepted['id']}", wait=60)
    assert (run["status"], run["result"]["result"], run["error"]) == ("succeeded", "hello", None)
    assert (run["user"], run["metadata"]) == ("ada", {"ticket": "T-9"})
    assert run["cost_usd"] == run["result"]["total_cost_usd"] > 0
    assert (run["usage"]["input_tokens"], run["usage"]["output_tokens"]) == (100, 20)
    assert run["created_at"][:19] <= run["started_at"][:19] <= run["ended_at"][:19]
    assert run["ended_at"].endswith("Z")


@pytest.mark.parametrize(
    ("steps", "wait", "code", "statuses"),
    [([DONE], 60, 200, ["succeeded"]), ([WRITE], 60, 200, ["waiting"]), ([HOLD], 0.05, 202, ["queued", "running"])],
)
def test_wait_returns_when_the_run_ends_or_waits_or_time_is_up(service, steps, wait, code, statuses):
    response = service.http.post("/runs", params={"wait": wait}, json=service.prepare(steps, ASKING)[1])
    run = response.json()
    assert response.status_code == code
    assert run["status"] in statuses
    assert [request["tool_name"] for request in run["requests"]] == (["Write"] if run["status"] == "waiting" else [])
    service.post(f"/runs/{run['id']}/cancel")


def test_the_stream_begins_and_ends_with_the_runs_status(service):
    run = service.run([call("Read", file_path="a.txt"), DONE], files={"a.txt": "hello"})
    assert [event.get("status") or event.get("subtype") or event["type"] for event in run.events] == [
        *("queued", "running", "init", "prompt", "assistant", "user", "assistant", "success", "succeeded")
    ]
    ids = [event.sse_id for event in run.events]
    assert ids == sorted(set(ids))


def test_one_idempotency_key_makes_one_run(service):
    script, body = service.prepare([DONE])
    headers = {"idempotency-key": uuid.uuid4().hex}
    with ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(lambda _: service.post("/runs?wait=60", body, headers=headers), range(6)))
    assert len({run["id"] for run in runs}) == len(script.requests()) == 1
    replayed = list(service.stream("/runs", body, headers=headers))
    assert (replayed[0]["run_id"], replayed[-1]["status"]) == (runs[0]["id"], "succeeded")

    other = service.http.post("/runs", json=body | {"priority": 1}, headers=headers)
    assert (other.status_code, other.json()["code"]) == (409, "idempotency_key_reused")


def test_a_refused_request_does_not_use_up_its_key(service):
    _, body = service.prepare([DONE])
    headers = {"idempotency-key": uuid.uuid4().hex}
    refused = service.http.post("/runs", json=body | {"options": {"resume": str(uuid.uuid4())}}, headers=headers)
    assert refused.status_code == 404
    assert service.post("/runs?wait=60", body, headers=headers)["status"] == "succeeded"


def assert_cancelled_and_usable(service, run):
    run.finish()
    shown = run.get()
    assert (shown["status"], shown["requests"], run.result["is_error"]) == ("cancelled", [], True)
    assert not processes_of(service, run.session_id)
    assert run.cancel() == shown
    assert run.follow_up([DONE]).result["subtype"] == "success"


@pytest.mark.parametrize("hold", [True, "mid_stream"])
def test_cancel_during_a_model_request(service, hold):
    run = service.submit([call("Glob", pattern="*"), {"thinking": "Hm.", "text": "never", "hold": hold}])
    run.wait_for_model(2)
    run.cancel()
    assert_cancelled_and_usable(service, run)
    assert run.result["usage"]["output_tokens"] == 20
    assert run.result["unconfirmed_usd"] > 0


def test_cancel_during_a_batch_gives_each_call_one_result(service):
    batch = together(call("Bash", command="echo > began; sleep 600"), WRITE)
    run = service.submit([batch], {"allowed_tools": ["Bash", "Write"]})
    wait_until(lambda: run.file("began"))
    run.cancel()
    assert_cancelled_and_usable(service, run)
    command, write = run.tool_results
    assert "may have had an effect" in command.text
    assert "did nothing" in write.text
    assert run.file("out.txt") is None
    assert b"began" in service.http.get(f"/runs/{run.id}/diff").content


def test_cancel_while_waiting_withdraws_the_request(service):
    run = service.submit([WRITE], ASKING)
    request = run.wait_for_request()
    run.cancel()
    assert_cancelled_and_usable(service, run)
    assert [event["reason"] for event in run.of_type("request_closed")] == ["withdrawn"]
    assert service.http.post(f"/runs/{run.id}/requests/{request['id']}", json=ALLOW).status_code == 409
    assert run.file("out.txt") is None


def test_a_cancel_during_the_start_is_never_lost(service):
    def start_and_cancel(_):
        run = service.submit([HOLD])
        run.cancel()
        return service.get(f"/runs/{run.id}", wait=20)["status"]

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(start_and_cancel, range(24))) == {"cancelled"}


def test_a_late_cancel_touches_neither_the_run_nor_the_next(service):
    first = service.run([DONE])
    second = service.submit([DONE | HOLD], {"resume": first.session_id})
    second.wait_for_model()
    assert first.cancel()["status"] == "succeeded"
    second.script.release()
    assert second.finish().status == "succeeded"


def test_a_message_reaches_the_model_at_its_next_turn_or_is_refused(service):
    run = service.submit([say("one") | HOLD, say("two")])
    run.wait_for_model()
    service.post(f"/runs/{run.id}/messages", {"prompt": "And another thing."})
    run.script.release()
    assert run.finish().result["result"] == "two"
    assert "And another thing." in run.model_requests[1]["raw"]
    late = service.http.post(f"/runs/{run.id}/messages", json={"prompt": "Too late."})
    assert (late.status_code, late.json()["code"]) == (409, "run_ended")


def test_an_answer_may_be_repeated_but_not_changed(service):
    run = service.submit([WRITE, DONE], ASKING)
    request = run.wait_for_request()
    path = f"/runs/{run.id}/requests/{request['id']}"
    answers = [{"behavior": "maybe"}, ALLOW, ALLOW, {"behavior": "deny"}]
    assert [service.http.post(path, json=answer).status_code for answer in answers] == [422, 200, 200, 409]
    assert run.finish().file("out.txt") == b"written"


def test_the_timeout_fails_a_run_and_leaves_its_session_usable(service):
    run = service.run([HOLD], timeout_s=0.3)
    assert (run.status, run.error["code"]) == ("failed", "timeout")
    assert run.follow_up([DONE]).status == "succeeded"


def test_waiting_does_not_use_up_the_timeout(service):
    run = service.run([WRITE, DONE], {"can_use_tool": CLIENT | {"timeout_s": 2.1}}, timeout_s=2)
    assert [event["reason"] for event in run.of_type("request_closed")] == ["expired"]
    assert (run.status, run.file("out.txt")) == ("succeeded", None)


def test_a_run_shows_no_variables_value(service):
    run = service.run([DONE], {"env": {"TOKEN": "made-up-value"}})
    assert run.get()["options"]["env"] == {"TOKEN": "***"}


def test_runs_are_listed_newest_first_in_pages(service):
    user = uuid.uuid4().hex
    ids = [service.run([DONE], user=user).id for _ in range(3)]
    first = service.get("/runs", user=user, limit=2)
    second = service.get("/runs", user=user, limit=2, cursor=first["next"])
    assert [run["id"] for run in first["data"] + second["data"]] == ids[::-1]
    assert second["next"] is None
