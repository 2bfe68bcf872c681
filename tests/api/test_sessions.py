import uuid

import pytest

from tests.support.steps import DONE, HOLD, call, say


def texts(run):
    """What the run's first request shows of the conversation's replies."""
    messages = run.model_requests[0]["body"]["messages"]
    blocks = [block for message in messages if message["role"] == "assistant" for block in message["content"]]
    return [block["text"] for block in blocks if block["type"] == "text"]


@pytest.fixture
def busy(service):
    run = service.submit([say("first") | HOLD])
    run.wait_for_model()
    yield run
    run.cancel()


def test_a_sessions_runs_take_turns_in_order_whatever_their_priority(service, busy):
    resume = {"resume": busy.session_id}
    second, dropped, last = (service.submit([say(str(rank))], resume, priority=rank) for rank in range(3))
    assert dropped.cancel()["status"] == "cancelled"
    assert (second.status, last.status) == ("queued", "queued")
    assert service.get(f"/sessions/{busy.session_id}")["active_run_id"] == busy.id
    busy.script.release()
    assert texts(last.finish()) == ["first", "0"]
    assert dropped.script.marker not in last.model_requests[0]["raw"]


def test_if_busy_reject_is_a_409(service, busy):
    _, body = service.prepare([DONE], {"resume": busy.session_id}, if_busy="reject")
    response = service.http.post("/runs", json=body)
    assert (response.status_code, response.json()["code"]) == (409, "session_busy")
    assert len(service.get("/runs", session_id=busy.session_id)["data"]) == 1


def test_if_busy_interrupt_cancels_all_that_is_ahead(service, busy):
    queued = service.submit([DONE], {"resume": busy.session_id})
    assert busy.follow_up([DONE], if_busy="interrupt").status == "succeeded"
    assert (busy.status, queued.status, queued.model_requests) == ("cancelled", "cancelled", [])


@pytest.mark.parametrize(
    ("method", "path"), [("PUT", "/files/a"), ("DELETE", "/files/a"), ("PUT", "/archive"), ("DELETE", "")]
)
def test_a_busy_session_cannot_be_changed(service, busy, method, path):
    response = service.http.request(method, f"/sessions/{busy.session_id}{path}")
    assert (response.status_code, response.json()["code"]) == (409, "session_busy")


def test_a_bare_follow_up_inherits_all_options_and_any_other_only_the_system_prompt(service):
    first = service.run([DONE], {"system_prompt": "Be a pirate.", "allowed_tools": ["Bash"], "max_turns": 7})
    assert first.follow_up([DONE]).get()["options"] == first.get()["options"]
    changed = first.follow_up([DONE], {"max_turns": 3}).get()["options"]
    assert (changed["system_prompt"], changed["max_turns"], changed.get("allowed_tools")) == ("Be a pirate.", 3, None)


def test_a_follow_up_belongs_to_its_sessions_user(service):
    assert service.run([DONE], user="ada").follow_up([DONE]).get()["user"] == "ada"


def test_continue_conversation_takes_the_users_latest_session(service):
    user, going_on = uuid.uuid4().hex, {"continue_conversation": True}
    first = service.run([DONE], going_on, user=user)
    latest = service.run([say("latest")], user=user)
    service.run([DONE], user=uuid.uuid4().hex)
    continued = service.run([DONE], going_on, user=user)
    assert continued.session_id == latest.session_id != first.session_id
    assert texts(continued) == ["latest"]


def test_session_id_names_a_new_session_in_any_letter_case(service):
    name = str(uuid.uuid4())
    assert service.run([DONE], {"session_id": name.upper()}).session_id == name
    assert service.get(f"/sessions/{name.upper()}")["id"] == name
    again = service.http.post("/runs", json={"prompt": "Go.", "options": {"session_id": name}})
    assert (again.status_code, again.json()["code"]) == (409, "session_exists")


def test_a_session_sums_its_runs_costs(service):
    first = service.run([DONE])
    second = first.follow_up([call("Glob", pattern="*"), DONE])
    session = service.get(f"/sessions/{first.session_id}")
    assert session["cost_usd"] == pytest.approx(first.result["total_cost_usd"] + second.result["total_cost_usd"])
    assert (session["usage"]["output_tokens"], second.result["usage"]["output_tokens"]) == (60, 40)


def test_sessions_are_listed_newest_first_in_pages(service):
    user = uuid.uuid4().hex
    ids = [service.post("/sessions", {"user": user})["id"] for _ in range(4)]
    first = service.get("/sessions", user=user, limit=2)
    second = service.get("/sessions", user=user, limit=2, cursor=first["next"])
    assert [session["id"] for session in first["data"] + second["data"]] == ids[::-1]
    assert second["next"] is None


def test_deleting_a_session_removes_its_runs_and_files_and_ends_its_stream(service):
    run = service.run([call("Read", file_path="a.txt"), DONE], files={"a.txt": "hello"})
    stream = service.stream(f"/sessions/{run.session_id}/events")
    next(stream)
    service.delete(f"/sessions/{run.session_id}")
    assert list(stream)[-1]["status"] == "succeeded"
    for path in (f"/runs/{run.id}", f"/sessions/{run.session_id}", f"/sessions/{run.session_id}/files/a.txt"):
        assert service.http.get(path).status_code == 404
    assert not (service.data_dir / "sessions" / run.session_id).exists()
    assert [row["tool"] for row in service.get("/audit", run_id=run.id)["data"]] == ["Read"]


def test_a_follow_up_with_options_stays_read_only_and_is_told_what_it_leaves_behind(service):
    hooks = {"PreCompact": [{"hooks": [{"type": "client", "id": "guard"}]}]}
    service.put("/profiles/left-behind", {"options": {"disallowed_tools": ["Bash"], "hooks": hooks, "tools": ["Read"]}})
    first = service.run([DONE], profile="left-behind", workspace={"read_only": True})
    assert first.follow_up([DONE]).get()["warnings"] == []
    steps, options = [call("Write", file_path="a", content="a"), DONE], {"allowed_tools": ["Write"]}
    second = first.follow_up(steps, options)
    assert second.tool_results[0].is_error
    assert [(each["code"], each["field"]) for each in second.get()["warnings"]] == [
        ("not_inherited", "options.disallowed_tools"),
        ("not_inherited", "options.hooks"),
        ("not_inherited", "options.tools"),
        ("not_inherited", "profile"),
    ]
    assert first.follow_up(steps, options, workspace={"read_only": False}).file("a") == b"a"


def test_a_follow_up_with_options_keeps_its_model_and_is_told_of_a_rule_that_it_replaces(service):
    first = service.run([DONE], {"model": "unheard-of", "disallowed_tools": ["Bash"]})
    second = first.follow_up([DONE], {"disallowed_tools": ["WebFetch"]})
    assert second.model_requests[0]["body"]["model"] == "unheard-of"
    assert [each["code"] for each in second.get()["warnings"]] == ["model_unpriced", "not_inherited"]


def test_a_misspelt_filter_is_refused(service):
    refused = service.http.get("/sessions", params={"usr": "ada"})
    assert (refused.status_code, refused.json()["errors"][0]["field"]) == (422, "usr")
