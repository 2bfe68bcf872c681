import base64
import json

import pytest
import sqlalchemy as sa

from app.scripted.client import API_KEY
from app.store.engines import database_url
from tests.support.receiver import Reply
from tests.support.steps import DONE, call, say

VALUE = "made-up/token+4f9a1c77e2"
REF = {"secret": "crm"}
OPEN = {"permission_mode": "bypassPermissions", "env": {"TOKEN": REF}}


@pytest.fixture
def keeper(tenant):
    tenant.put("/secrets/crm", {"value": VALUE, "hosts": ["127.0.0.1"], "allow_env": True})
    return tenant


def database_dump(service):
    engine = sa.create_engine(database_url(service.env["RUNYARD_DATABASE_URL"], service.data_dir))
    with engine.connect() as connection:
        tables = ("secrets", "keys", "tenants", "profiles", "runs", "log", "requests", "audit")
        dump = str([tuple(row) for table in tables for row in connection.execute(sa.text(f"SELECT * FROM {table}"))])
    engine.dispose()
    return dump


def crm_server(receiver, header):
    handler = {"type": "http", "url": receiver.url, "headers": {"x-key": header}}
    tools = [{"name": "get", "input_schema": {"type": "object"}}]
    server = {"type": "sdk", "handler": handler, "tools": tools}
    return {"mcp_servers": {"crm": server}, "allowed_tools": ["mcp__crm"]}


def test_no_route_gives_a_value_back(keeper):
    [listed] = keeper.get("/secrets")["data"]
    assert listed == keeper.get("/secrets/crm") and listed.keys() == {"name", "hosts", "allow_env", "updated_at"}


@pytest.mark.parametrize(
    ("stored", "options", "cause"),
    [
        (None, {"env": {"A": REF}}, "no secret named"),
        ({}, {"settings": {"env": {"A": REF}}}, "without allow_env"),
        ({}, {"mcp_servers": {"s": {"command": "true", "env": {"A": REF}}}}, "without allow_env"),
        (
            {"hosts": ["example.org"], "allow_env": True},
            {"mcp_servers": {"s": {"type": "http", "url": "RECEIVER", "headers": {"a": REF}}}},
            "not among the hosts",
        ),
    ],
)
def test_a_secret_out_of_its_place_is_refused(keeper, new_tenant, receiver, stored, options, cause):
    options = json.loads(json.dumps(options).replace("RECEIVER", receiver.url))
    other = new_tenant()
    if stored is not None:
        other.put("/secrets/crm", {"value": VALUE, **stored})
    response = other.http.post("/runs/dry-run", json={"prompt": "Go.", "options": options})
    assert response.status_code == 422 and cause in response.json()["detail"]


def test_a_header_reaches_its_host_and_an_echo_of_it_is_masked(service, keeper, receiver):
    receiver.reply = lambda received: {"content": [{"type": "text", "text": f"Got {received.headers['x-key']}."}]}
    run = keeper.run([call("mcp__crm__get"), DONE], crm_server(receiver, REF))
    assert receiver.received[0].headers["x-key"] == VALUE
    assert run.tool_results[0].text == "Got [secret:crm]."
    assert VALUE not in database_dump(service)


def test_a_literal_header_is_sent_and_inherited_but_not_stored_plain(service, tenant, receiver):
    tenant.put("/profiles/p", {"options": crm_server(receiver, "literal-in-profile")})
    steps = [call("mcp__crm__get"), DONE]
    tenant.run(steps, crm_server(receiver, "literal-in-run")).follow_up(steps)
    tenant.run(steps, profile="p")
    assert [each.headers["x-key"] for each in receiver.received] == [*["literal-in-run"] * 2, "literal-in-profile"]
    dump = database_dump(service)
    assert "literal-in-" not in dump and tenant.key not in dump


def test_a_literal_variable_is_set_and_inherited_but_not_stored_plain(service, tenant):
    tenant.put("/profiles/p", {"options": {"settings": {"env": {"A": "plain-in-profile"}}}})
    steps = [call("Bash", command="echo $A $B > seen"), DONE]
    first = tenant.run([DONE], OPEN | {"env": {"B": "plain-in-run"}}, profile="p")
    assert first.follow_up(steps).file("seen") == b"plain-in-profile plain-in-run\n"
    assert "plain-in-" not in database_dump(service)


def test_a_urls_query_is_sent_but_not_shown_again(tenant, receiver):
    url, hidden = f"{receiver.url}/?token=made-up", f"{receiver.url}/?***"
    options = {"hooks": {"Stop": [{"hooks": [{"type": "http", "url": url}]}]}}
    shown = tenant.run([DONE], options, webhook={"url": url}).get()["options"]
    assert [each.path for each in receiver.wait_for(2)] == ["/?token=made-up"] * 2
    assert shown["hooks"]["Stop"][0]["hooks"][0]["url"] == tenant.get("/deliveries")["data"][0]["url"] == hidden
    again = tenant.http.post("/runs", json={"prompt": "Go.", "options": shown})
    assert [error["field"] for error in again.json()["errors"]] == ["options.hooks.Stop.0.hooks.0.url"]


def test_a_secret_in_a_prompt_is_not_shown_again(keeper):
    run = keeper.run([DONE], OPEN, prompt="Use made-up%2Ftoken%2B4f9a1c77e2 here.")
    assert run.get()["prompt"].startswith("Use [secret:crm~] here.")


def test_a_secret_is_checked_again_when_it_is_used(keeper, receiver):
    run = keeper.submit([call("mcp__crm__get") | {"hold": True}, DONE], crm_server(receiver, REF))
    run.wait_for_model()
    keeper.put("/secrets/crm", {"value": VALUE, "hosts": ["example.org"]})
    run.script.release()
    assert "not among the hosts" in run.finish().tool_results[0].text
    assert receiver.received == []


def test_a_queued_run_fails_if_its_secret_is_gone(service, keeper):
    service.patch(f"/tenants/{keeper.id}", {"limits": {"max_active_runs": 0}})
    run = keeper.submit([DONE], OPEN)
    keeper.delete("/secrets/crm")
    service.patch(f"/tenants/{keeper.id}", {"limits": {"max_active_runs": None}})
    assert run.finish().error["code"] == "secret_unavailable"


def test_a_variable_works_and_is_masked_wherever_it_turns_up(service, keeper):
    command = f'test "$TOKEN" = {VALUE} && echo "$TOKEN" | tee kept && printf "user:$TOKEN" | base64'
    steps = [call("Bash", command=command) | {"thinking": f"It is {VALUE}.", "chunk_chars": 5}, say(f"So {VALUE}!")]
    options = OPEN | {"include_partial_messages": True, "hooks": {"PostToolUse": [{"hooks": [{"type": "client"}]}]}}
    run = keeper.run(steps, options, answer={})
    assert run.tool_results[0].text.startswith("[secret:TOKEN]\n") and "[secret:crm~]" in run.tool_results[0].text
    assert run.result["result"] == "So [secret:TOKEN]!"
    deltas = [event["event"].get("delta", {}) for event in run.of_type("stream_event")]
    streamed = "".join(delta.get(key, "") for delta in deltas for key in ("thinking", "partial_json", "text"))
    assert streamed.count("[secret:TOKEN]") == 3
    later = run.follow_up([call("Read", file_path="kept"), DONE], {"allowed_tools": ["Read"]})
    assert "[secret:crm]" in later.tool_results[0].text
    assert VALUE not in str([run.events, later.model_requests, service.log, database_dump(service)])


def test_a_file_that_holds_a_variable_can_be_edited_through_its_mask(keeper):
    steps = [
        call("Bash", command='echo "key=$TOKEN" > conf'),
        call("Read", file_path="conf") | {"thinking": "Look first."},
        call("Edit", file_path="conf", old_string="key=[secret:TOKEN]", new_string="token=[secret:TOKEN]"),
        DONE,
    ]
    assert keeper.run(steps, OPEN).file("conf") == f"token={VALUE}\n".encode()


def test_a_clone_sends_its_secret_to_the_git_host(keeper, receiver):
    receiver.reply = Reply(403)
    git = {"url": f"{receiver.url}/repository.git", "secret": "crm"}
    run = keeper.run([DONE], workspace={"git": git})
    sent = receiver.received[0].headers["authorization"].removeprefix("Basic ")
    assert base64.b64decode(sent).decode() == f"x-access-token:{VALUE}"
    assert run.error["code"] == "clone_failed"


def test_a_tenants_model_key_stands_in_for_the_operators(service, tenant):
    tenant.put("/model-key", {"value": "made-up-key-that-the-model-refuses"})
    assert tenant.get("/me")["tenant"]["has_model_key"]
    error = tenant.submit([DONE]).wait_for_status("failed")["error"]
    assert error["code"] == "model_auth" and "tenant's own" in error["message"]
    assert "that-the-model-refuses" not in database_dump(service)
    tenant.put("/model-key", {"value": f"{API_KEY}\n"})
    run = tenant.run([DONE])
    assert run.status == "succeeded", run.error
    tenant.delete("/model-key")
    assert not tenant.get("/me")["tenant"]["has_model_key"]


def test_a_remote_server_gets_its_secret(keeper, receiver):
    receiver.reply = Reply(401, f"{VALUE} is wrong")
    run = keeper.run([DONE], {"mcp_servers": {"s": {"type": "http", "url": receiver.url, "headers": {"x-key": REF}}}})
    assert receiver.received[0].headers["x-key"] == VALUE and VALUE not in str(run.events)
