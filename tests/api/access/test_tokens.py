import pytest

from tests.support.steps import DONE, HOLD, call
from tests.support.waiting import wait_until

CLIENT = {"type": "client"}
OPEN = {"permission_mode": "bypassPermissions"}
WRITE = call("Write", file_path="a.txt", content="one")
QUESTION = {
    "question": "Which?",
    "header": "Pick",
    "multiSelect": False,
    "options": [{"label": "A", "description": "a"}, {"label": "B", "description": "b"}],
}


def browser(tenant, session_id, *grants, **fields):
    return tenant.with_key(tenant.post(f"/sessions/{session_id}/tokens", {"grants": grants, **fields})["token"])


def test_a_token_reads_its_session_and_changes_nothing(tenant):
    run, other = tenant.run([DONE], {"system_prompt": "Be brief."}, metadata={"plan": "gold"}), tenant.run([DONE])
    token = browser(tenant, run.session_id)
    seen = token.get(f"/runs/{run.id}")
    assert (seen["status"], seen["options"], seen["metadata"]) == ("succeeded", None, {})
    events = list(token.stream(f"/runs/{run.id}/events"))
    assert [event["type"] for event in events] == [event["type"] for event in run.events]
    assert not any("tools" in event for event in events)
    assert token.http.get(f"/runs/{other.id}").status_code == 404
    assert token.http.get(f"/sessions/{other.session_id}/events").status_code == 404
    assert token.http.post("/runs", json={"prompt": "Go."}).status_code == 403
    assert token.http.post(f"/runs/{run.id}/cancel").status_code == 403
    assert token.http.get(f"/sessions/{run.session_id}/files").status_code == 403


def test_only_a_token_and_only_a_get_may_use_the_query(service, tenant):
    run = tenant.run([DONE])
    token, nobody = browser(tenant, run.session_id, "cancel").key, tenant.with_key(None)
    assert nobody.get(f"/runs/{run.id}", token=token)["id"] == run.id
    assert nobody.http.post(f"/runs/{run.id}/cancel", params={"token": token}).status_code == 401
    assert nobody.http.get(f"/runs/{run.id}", params={"token": tenant.key}).status_code == 401
    assert token not in service.log


def test_a_token_with_other_claims_is_refused(tenant):
    session_id = tenant.post("/sessions")["id"]
    plain, granted = browser(tenant, session_id).key, browser(tenant, session_id, "files").key
    forged = f"{granted.partition('.')[0]}.{plain.partition('.')[2]}"
    assert tenant.with_key(forged).http.get(f"/sessions/{session_id}").status_code == 401


def test_a_token_expires_with_its_stream(tenant):
    session_id = tenant.post("/sessions")["id"]
    token = browser(tenant, session_id, ttl_s=1.5)
    assert list(token.stream(f"/sessions/{session_id}/events")) == []
    wait_until(lambda: token.http.get(f"/sessions/{session_id}").json().get("code") == "token_expired")


def test_a_prompt_joins_the_session_with_its_options_and_user(tenant):
    first = tenant.run([DONE], {"max_turns": 3}, user="u1", timeout_s=77)
    second = browser(tenant, first.session_id, "prompt").run([DONE])
    seen = tenant.get(f"/runs/{second.id}")
    assert (seen["session_id"], seen["user"], seen["timeout_s"]) == (first.session_id, "u1", 77)
    assert seen["options"]["max_turns"] == 3


@pytest.mark.parametrize(
    "fields",
    [
        {"options": {"permission_mode": "bypassPermissions"}},
        {"options": {"fork_session": True}},
        {"profile": "other"},
        {"user": "someone-else"},
        {"timeout_s": 99999},
        {"metadata": {"plan": "gold"}},
        {"workspace": {"read_only": False}},
        {"workspace": {"files": {"a": "b"}}},
        {"if_busy": "interrupt"},
    ],
    ids=str,
)
def test_a_token_sets_nothing_but_the_prompt(tenant, fields):
    token = browser(tenant, tenant.post("/sessions")["id"], "prompt")
    assert token.http.post("/runs", json={"prompt": "Go.", **fields}).status_code == 403


def test_a_token_may_be_bound_to_a_profile(tenant):
    tenant.put("/profiles/chat", {"options": {"tools": ["Read"]}})
    run = browser(tenant, tenant.post("/sessions")["id"], "prompt", profile="chat").run([DONE])
    assert tenant.get(f"/runs/{run.id}")["profile"] == "chat"
    assert [tool["name"] for tool in run.model_requests[0]["body"]["tools"]] == ["Read"]


def test_idempotency_keys_do_not_cross_sessions(tenant):
    _, body = tenant.prepare([DONE])
    tokens = [browser(tenant, tenant.post("/sessions")["id"], "prompt") for _ in range(2)]
    ids = [token.post("/runs", body, headers={"idempotency-key": "k"})["id"] for token in (*tokens, tokens[0])]
    assert ids[0] == ids[2] != ids[1]


def test_a_token_approves_a_call_only_as_it_stands(tenant):
    run = tenant.submit([WRITE, DONE], {"can_use_tool": CLIENT})
    request = run.wait_for_request()
    url, token = f"/runs/{run.id}/requests/{request['id']}", browser(tenant, run.session_id, "approve")
    allow = {"behavior": "allow"}
    assert browser(tenant, run.session_id).http.post(url, json=allow).status_code == 403
    for more in (
        {"updatedInput": request["input"] | {"content": "two"}},
        {"updated_permissions": [{"type": "setMode", "mode": "bypassPermissions"}]},
        {"behavior": "deny", "interrupt": True},
    ):
        assert token.http.post(url, json=allow | more).status_code == 403
    token.post(url, allow | {"updated_input": request["input"]})
    assert run.finish().file("a.txt") == b"one"


def test_a_token_answers_questions(tenant):
    run = tenant.submit([call("AskUserQuestion", questions=[QUESTION]), DONE], {"can_use_tool": CLIENT})
    request = run.wait_for_request()
    answer = {"behavior": "allow", "updated_input": request["input"] | {"answers": {"Which?": "B"}}}
    browser(tenant, run.session_id, "approve").post(f"/runs/{run.id}/requests/{request['id']}", answer)
    assert "answered: B" in run.finish().tool_results[0].text


def test_a_token_neither_sees_nor_answers_a_hook(tenant):
    run = tenant.submit([DONE], {"hooks": {"UserPromptSubmit": [{"hooks": [CLIENT]}]}})
    request, token = run.wait_for_request(), browser(tenant, run.session_id, "approve")
    number = run.until(lambda event: event["type"] == "request").sse_id
    assert token.get(f"/runs/{run.id}")["requests"] == []
    assert token.http.get(f"/sessions/{run.session_id}/events/{number}").status_code == 404
    assert token.http.post(f"/runs/{run.id}/requests/{request['id']}", json={}).status_code == 404
    run.answer(request, {})
    assert not [event for event in token.stream(f"/runs/{run.id}/events") if event["type"].startswith("request")]


def test_a_token_cancels_with_the_grant(tenant):
    run = tenant.submit([DONE | HOLD])
    browser(tenant, run.session_id, "cancel").post(f"/runs/{run.id}/cancel")
    assert run.finish().status == "cancelled"


def test_a_token_writes_files_but_no_settings(tenant):
    files = {"kit/p/.claude-plugin/plugin.json": '{"name": "p"}'}
    run = tenant.run([DONE], {"plugins": [{"type": "local", "path": "kit/p"}]}, files)
    token, base = browser(tenant, run.session_id, "files"), f"/sessions/{run.session_id}/files"
    token.put(f"{base}/notes.txt", content=b"hello")
    assert token.file(run.session_id, "notes.txt") == b"hello"
    for path in (".claude/settings.local.json", ".mcp.json", "kit/p/hooks/hooks.json", "x/%2E%2E/kit/p/hooks.json"):
        assert token.http.put(f"{base}/{path}", content=b"{}").status_code in (403, 422)
    assert token.http.delete(f"{base}/kit").status_code == 403


def test_a_token_writes_no_settings_through_a_symlink(tenant):
    run = tenant.run([call("Bash", command="mkdir conf && ln -s conf .claude"), DONE], OPEN)
    token, base = browser(tenant, run.session_id, "files"), f"/sessions/{run.session_id}/files"
    assert token.http.put(f"{base}/conf/settings.local.json", content=b"{}").status_code == 403
    token.put(f"{base}/notes.txt", content=b"hello")


def test_cors_is_off_unless_an_origin_is_named(service, start_service):
    def preflight(caller, origin):
        asked = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
        response = caller.with_key(None).http.options("/runs", headers=asked | {"origin": origin})
        return response.headers.get("access-control-allow-origin")

    own, origin = start_service(cors_origins="https://App.example.org/"), "https://app.example.org"
    assert preflight(service, origin) is None
    assert preflight(own, origin) == origin
    assert preflight(own, "https://other.example.org") is None
    assert own.http.get("/runs/none", headers={"origin": origin}).headers["access-control-allow-origin"] == origin
