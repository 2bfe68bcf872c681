import json

import pytest

from tests.support.steps import DONE, HOLD, call

CLIENT = {"type": "client"}
ELSEWHERE = "RECEIVER"
NARROW = {"tools": ["Read", "Write", "Agent"], "modes": ["default"], "models": ["sonnet"], "hosts": ["example.org"]}
AGENT = {"description": "d", "prompt": "p"}


def offered(run):
    return {tool["name"] for tool in run.model_requests[0]["body"]["tools"]}


def fields_at_fault(response):
    assert response.status_code == 422, response.text
    return [fault["field"] for fault in response.json()["errors"]]


def test_past_its_queue_limit_a_tenant_gets_429_and_a_raised_limit_is_used(service, new_tenant):
    tenant = new_tenant(max_active_runs=1, max_queued_runs=1)
    first, second = tenant.submit([DONE | HOLD]), tenant.submit([DONE])
    refused = tenant.http.post("/runs", json={"prompt": "Go."})
    assert (refused.status_code, refused.json()["code"], refused.headers["retry-after"]) == (429, "queue_full", "5")
    assert (second.status, len(tenant.get("/sessions")["data"])) == ("queued", 2)
    assert new_tenant().run([DONE]).status == "succeeded"
    service.patch(f"/tenants/{tenant.id}", {"limits": {"max_active_runs": 2}})
    assert second.status != "queued"
    first.cancel()


def test_a_tenant_with_no_queue_limit_has_the_services(start_service):
    service = start_service(max_runs=1, max_queued_runs=1)
    first, _ = service.submit([DONE | HOLD]), service.submit([DONE])
    assert service.http.post("/runs", json={"prompt": "Go."}).json()["code"] == "queue_full"
    first.cancel()


def test_a_run_that_starts_at_once_needs_no_place_in_the_queue(new_tenant):
    assert new_tenant(max_queued_runs=0).run([DONE]).status == "succeeded"


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"options": {"model": "opus"}}, "options.model"),
        ({"options": {"settings": {"model": "opus"}}}, "options.model"),
        ({"options": {"fallback_model": "haiku"}}, "options.fallback_model"),
        ({"options": {"agents": {"a": AGENT | {"model": "opus"}}}}, "options.agents.a.model"),
        ({"options": {"agents": {"a": AGENT | {"permission_mode": "auto"}}}}, "options.agents.a.permission_mode"),
        ({"options": {"settings": {"permissions": {"defaultMode": "acceptEdits"}}}}, "options.permission_mode"),
        ({"options": {"tools": ["Read", "Bash"]}}, "options.tools.1"),
        ({"options": {"mcp_servers": {"s": {"command": "true"}}}}, "options.mcp_servers.s"),
        ({"options": {"mcp_servers": {"s": {"type": "http", "url": ELSEWHERE}}}}, "options.mcp_servers.s.url"),
        ({"options": {"can_use_tool": {"type": "http", "url": ELSEWHERE}}}, "options.can_use_tool.url"),
        ({"options": {"network": {"allow": ["localhost"]}}}, "options.network.allow.0"),
        ({"webhook": {"url": ELSEWHERE}}, "webhook.url"),
        ({"workspace": {"git": {"url": ELSEWHERE}}}, "workspace.git.url"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_lies_outside_the_limits_is_named(new_tenant, receiver, body, field):
    body = json.loads(json.dumps(body).replace(ELSEWHERE, receiver.url))
    assert fields_at_fault(new_tenant(**NARROW).http.post("/runs/dry-run", json={"prompt": "Go."} | body)) == [field]


def test_defaults_fall_within_the_limits(new_tenant):
    run = new_tenant(**NARROW | {"modes": ["bypassPermissions", "dontAsk"]}).run([DONE], {"allowed_tools": ["Bash"]})
    seen = run.get()
    assert "sonnet" in seen["model"] and seen["options"]["permission_mode"] == "dontAsk"
    assert offered(run) == set(NARROW["tools"])
    assert [warning["code"] for warning in seen["warnings"]] == ["outside_limits"]


def test_limits_bind_profiles_inherited_options_and_runs_already_queued(service, tenant):
    options = {"permission_mode": "bypassPermissions"}
    tenant.put("/profiles/p", {"options": options})
    earlier = tenant.run([DONE], options)
    service.patch(f"/tenants/{tenant.id}", {"limits": {"max_active_runs": 0}})
    queued = tenant.submit([DONE], options)
    service.patch(f"/tenants/{tenant.id}", {"limits": {"max_active_runs": None, "modes": ["default"]}})
    for body in ({"profile": "p"}, {"options": {"resume": earlier.session_id}}):
        assert fields_at_fault(tenant.http.post("/runs", json={"prompt": "Go."} | body)) == ["options.permission_mode"]
    assert (queued.finish().error["code"], queued.model_requests) == ("outside_limits", [])


def test_limits_bind_a_patch_and_an_answer(new_tenant):
    tenant = new_tenant(**NARROW)
    run = tenant.submit([call("Write", file_path="a", content="1"), DONE], {"can_use_tool": CLIENT})
    url = f"/runs/{run.id}/requests/{run.wait_for_request()['id']}"
    for change in ({"model": "opus"}, {"permission_mode": "acceptEdits"}):
        assert fields_at_fault(tenant.http.patch(f"/runs/{run.id}", json=change)) == list(change)
    answer = {"behavior": "allow", "updated_permissions": [{"type": "setMode", "mode": "bypassPermissions"}]}
    assert fields_at_fault(tenant.http.post(url, json=answer)) == ["updated_permissions"]
    run.cancel()


def test_limits_bind_a_subagent_that_the_model_chooses(new_tenant, model):
    child = model.script([DONE])
    delegate = call("Agent", description="d", prompt=child.marker, subagent_type="general-purpose", model="opus")
    run = new_tenant(**NARROW).run([delegate, DONE], {"allowed_tools": ["Agent"]})
    assert child.requests() == []
    assert "not among the models" in str(run.events)


def test_the_host_limit_confines_web_fetch(new_tenant, receiver):
    steps = [call("WebFetch", url=receiver.url, prompt="?"), DONE]
    run = new_tenant(hosts=["example.org"]).run(steps, {"allowed_tools": ["WebFetch"]})
    assert run.tool_results[0].is_error and receiver.received == []


def test_a_follow_up_cannot_slip_its_users_daily_limit(service, tenant):
    first = tenant.run([DONE], user="u1")
    assert first.follow_up([DONE]).get()["user"] == "u1"
    service.patch(f"/tenants/{tenant.id}", {"limits": {"user_daily_usd": 0.0001}})
    for more in ({}, {"fork_session": True}):
        body = {"prompt": "Go.", "options": {"resume": first.session_id, **more}}
        assert tenant.http.post("/runs", json=body).status_code == 402
