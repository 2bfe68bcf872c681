import json
import secrets
from urllib.parse import urlsplit

from tests.support.steps import DONE, call, together


def audited(caller, *fields, **filters):
    return [tuple(row[field] for field in fields) for row in reversed(caller.get("/audit", **filters)["data"])]


def test_every_attempt_has_a_row_that_outlives_its_session(tenant, read_csv):
    made_up = secrets.token_hex(3000)
    steps = [call("Read", file_path="a.txt"), call("Read", file_path="b.txt"), call("Bash", command="rm a.txt")]
    steps += [call("Read"), call(made_up), DONE]
    script = tenant.model.script(steps, strict=False)
    run = tenant.run(script, {"disallowed_tools": ["Bash(rm *)"]}, {"a.txt": "a"}, user="ann")
    tenant.delete(f"/sessions/{run.session_id}")

    assert audited(tenant, "tool", "decision", "outcome", run_id=run.id) == [
        ("Read", "allow", "succeeded"),
        ("Read", "allow", "failed"),
        ("Bash", "deny", "denied"),
        ("Read", "deny", "invalid"),
        (made_up[:128], "deny", "invalid"),
    ]
    [denied] = tenant.get("/audit", tool="Bash", decision="deny", user="ann", session_id=run.session_id)["data"]
    assert "Bash(rm *)" in denied["decided_by"]["detail"]
    assert denied["input"] == {"command": "rm a.txt"}
    assert denied["duration_ms"] >= 0
    assert audited(tenant, "tool", kind="tool", since=denied["at"])[0] == ("Bash",)
    assert audited(tenant, "tool", kind="tool", until=denied["at"]) == [("Read",), ("Read",)]
    [exported] = read_csv(tenant, "/audit", tool="Bash")
    assert json.loads(exported["input"]) == denied["input"]
    assert exported["decided_by.detail"] == denied["decided_by"]["detail"]


def test_a_call_has_no_decision_while_it_waits_for_one(tenant):
    run = tenant.submit([call("Write", file_path="a.txt", content="a"), DONE], {"can_use_tool": {"type": "client"}})
    request = run.wait_for_request()
    fields = ("tool_use_id", "decision", "decided_by", "outcome")
    assert audited(tenant, *fields, kind="tool") == [(request["tool_use_id"], None, None, None)]
    run.finish({"behavior": "allow"})
    [(_, decision, decided_by, outcome)] = audited(tenant, *fields, kind="tool")
    assert (decision, outcome) == ("allow", "succeeded")
    assert decided_by["step"]


def test_changes_are_audited_in_their_tenant_alone(service, tenant):
    service.patch(f"/tenants/{tenant.id}", {"limits": {"monthly_usd": 5}})
    changes = audited(tenant, "action", "target", "user", "input", kind="change")
    assert changes[-1] == ("tenant.update", tenant.id, "admin", {"limits": {"monthly_usd": 5}})
    assert audited(service, "action", "target", "user", "input", tenant=tenant.id) == changes
    assert (tenant.id,) not in audited(service, "tenant")


def test_an_export_holds_every_row_once_unless_it_has_a_limit(tenant, read_csv):
    tenant.run([together(*[call("Read")] * 260), DONE])
    ids = [row["id"] for row in read_csv(tenant, "/audit", kind="tool")]
    assert ids == sorted(set(ids), reverse=True)
    assert len(ids) == 260
    assert [row["id"] for row in read_csv(tenant, "/audit", kind="tool", limit=2, cursor=ids[0])] == ids[1:3]


def test_no_route_alters_the_log(service):
    paths = service.get("/openapi.json")["paths"]
    assert {(path, method) for path in paths if "audit" in path for method in paths[path]} == {("/audit", "get")}


def test_a_commands_connections_are_audited(tenant, receiver):
    address = urlsplit(receiver.url)
    fetch = call("Bash", command=f"curl -s --noproxy '' {receiver.url}")
    run = tenant.run([fetch, DONE], {"allowed_tools": ["Bash"], "network": {"allow": [address.netloc]}})
    rows = audited(tenant, "run_id", "input", "decision", kind="egress")
    assert rows == [(run.id, {"host": address.hostname, "port": address.port}, "allow")]
