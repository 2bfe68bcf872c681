from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.steps import DONE, HOLD


def key_with(service, tenant, *scopes):
    return service.with_key(service.post(f"/tenants/{tenant.id}/keys", {"scopes": scopes})["key"])


def test_a_key_knows_its_tenant_and_is_shown_once(service, new_tenant):
    tenant = new_tenant(max_active_runs=2)
    me = tenant.get("/me")
    assert (me["tenant"]["id"], me["tenant"]["limits"]) == (tenant.id, {"max_active_runs": 2})
    assert (me["scopes"], me["key_id"]) == (["manage", "read", "run"], tenant.key_id)
    [listed] = service.get(f"/tenants/{tenant.id}/keys")["data"]
    assert listed == service.get(f"/keys/{tenant.key_id}")
    assert tenant.key.endswith(listed["hint"]) and tenant.key not in str(listed)
    assert service.get("/me")["tenant"]["id"] == "default"


def test_a_change_touches_only_the_limits_that_it_names(service, new_tenant):
    tenant = new_tenant(max_active_runs=2, monthly_usd=5, tools=["Read"])
    changed = service.patch(f"/tenants/{tenant.id}", {"limits": {"monthly_usd": None, "max_active_runs": 3}})
    assert (changed["name"], changed["limits"]) == ("acme", {"max_active_runs": 3, "tools": ["Read"]})


@pytest.mark.parametrize(
    ("limits", "field"),
    [
        ({"max_runs": 1}, "limits.max_runs"),
        ({"monthly_usd": -1}, "limits.monthly_usd"),
        ({"tools": ["bash"]}, "limits.tools.0"),
        ({"modes": ["yolo"]}, "limits.modes.0"),
        ({"hosts": ["https://example.org"]}, "limits.hosts.0"),
    ],
)
def test_a_bad_limit_is_named(service, limits, field):
    problem = service.http.post("/tenants", json={"name": "x", "limits": limits}).json()
    assert [fault["field"] for fault in problem["errors"]] == [field]


def test_a_run_key_follows_what_it_started_but_cannot_look_around(service, tenant):
    runner = key_with(service, tenant, "run")
    run = runner.run([DONE], files={"a.txt": "one"})
    assert (run.status, run.file("a.txt")) == ("succeeded", b"one")
    for path in ("/runs", "/sessions", "/requests", "/audit", "/usage", "/secrets", "/signing-secret"):
        assert runner.http.get(path).status_code == 403, path
    assert runner.http.put("/profiles/p", json={}).status_code == 403


def test_a_manage_key_sees_what_it_manages_and_no_run(service, tenant):
    manager, run = key_with(service, tenant, "manage"), tenant.run([DONE])
    manager.put("/profiles/p", {})
    assert [profile["name"] for profile in manager.get("/profiles")["data"]] == ["p"]
    assert manager.http.get(f"/runs/{run.id}").status_code == 403
    assert manager.http.get("/tenants").status_code == 403


def test_revoking_a_key_ends_its_tokens_streams_and_waits_but_not_its_runs(service, tenant):
    run, reader = tenant.submit([DONE | HOLD]), key_with(service, tenant, "read")
    token = tenant.with_key(tenant.post(f"/sessions/{run.session_id}/tokens")["token"])
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(tenant.http.get, f"/runs/{run.id}?wait=60")
        streams = [caller.stream(f"/runs/{run.id}/events") for caller in (tenant, token)]
        assert [next(stream)["type"] for stream in streams] == ["run", "run"]
        service.delete(f"/keys/{tenant.key_id}")
        assert [caller.http.get(f"/runs/{run.id}").status_code for caller in (tenant, token)] == [401, 401]
        assert not [event for stream in streams for event in stream if event["type"] == "result"]
        assert waiting.result().status_code == 401
    run.script.release()
    assert reader.get(f"/runs/{run.id}", wait=30)["status"] == "succeeded"
    assert service.get(f"/keys/{tenant.key_id}")["revoked_at"]


def test_a_revocation_holds_on_another_node(postgres, start_service, tmp_path):
    shared = {"database_url": postgres.new_database(), "blob_url": tmp_path.as_uri()}
    one, other = (start_service(**shared, arguments=["--role", "api"]) for _ in range(2))
    key = one.post("/tenants/default/keys")
    assert other.with_key(key["key"]).get("/me")["key_id"] == key["id"]
    one.delete(f"/keys/{key['id']}")
    assert other.with_key(key["key"]).http.get("/me").status_code == 401


def test_a_tenant_is_deleted_only_once_it_has_no_sessions(service, tenant):
    session_id = tenant.post("/sessions")["id"]
    assert service.http.delete(f"/tenants/{tenant.id}").json()["code"] == "tenant_in_use"
    tenant.delete(f"/sessions/{session_id}")
    service.delete(f"/tenants/{tenant.id}")
    assert tenant.http.get("/me").status_code == 401
    assert service.http.delete("/tenants/default").status_code == 409


def test_changes_are_audited_with_who_made_them(service, tenant):
    service.patch(f"/tenants/{tenant.id}", {"limits": {"max_active_runs": 1}})
    tenant.put("/secrets/s", {"value": "made-up-value"})
    tenant.put("/profiles/p", {})
    rows = tenant.get("/audit", kind="change")["data"]
    assert {(row["action"], row["user"]) for row in rows} == {
        *((action, "admin") for action in ("tenant.create", "key.create", "tenant.update")),
        *((action, tenant.key_id) for action in ("secret.put", "profile.put")),
    }
    assert "made-up-value" not in str(rows) and tenant.key not in str(rows)
