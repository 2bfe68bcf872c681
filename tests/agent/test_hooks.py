import json
from typing import get_args

import pytest
from standardwebhooks import Webhook

from app.protocol.options import HookEvent
from tests.agent.helpers import (
    ALLOW,
    ASKING,
    CLIENT,
    FILES,
    READ,
    WRITE,
    bash,
    delegate,
    event_of,
    on,
    sent,
    specific,
)
from tests.support.receiver import Reply
from tests.support.steps import DONE, call, say

EVENTS = [event for event in get_args(HookEvent) if event != "Notification"]


def command(text, **more):
    return {"type": "command", "command": text, **more}


def guards(*handlers):
    return {"hooks": {"PreToolUse": [{"hooks": list(handlers)}]}}


@pytest.mark.parametrize("kind", ["client", "http", "command"])
def test_every_event_fires_once_and_in_order_across_wake_ups(parking, model, receiver, kind):
    handler = {"client": CLIENT, "http": {"type": "http", "url": receiver.url}}.get(kind, command("(cat; echo) >> log"))
    summary = model.script([say("<summary>short</summary>")])
    steps = [call("Read", file_path="none"), WRITE, delegate(model.script([DONE])), DONE]
    first = parking.run(steps, ASKING | on(*EVENTS, handler=handler), answer=lambda r: {} if event_of(r) else ALLOW)
    second = first.follow_up(summary, prompt="/compact", answer={})
    if kind == "client":
        inputs = [
            request["input"] for run in (first, second) for request in run.of_type("request") if event_of(request)
        ]
    elif kind == "http":
        inputs = [received.json["input"] for received in receiver.received]
    else:
        inputs = [json.loads(line) for line in first.file("log").splitlines()]
    assert [given["hook_event_name"] for given in inputs] == [
        *("SessionStart", "UserPromptSubmit"),
        *("PreToolUse", "PostToolUseFailure", "PostToolBatch"),
        *("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolBatch"),
        *("PreToolUse", "SubagentStart", "SubagentStop", "PostToolUse", "PostToolBatch"),
        *("Stop", "SessionEnd"),
        *("SessionStart", "PreCompact", "PostCompact", "SessionStart", "SessionEnd"),
    ]
    assert [given["source"] for given in inputs if "source" in given] == ["startup", "resume", "compact"]
    assert {given["session_id"] for given in inputs} == {first.session_id}
    assert (len(first.model_requests), len(summary.requests())) == (4, 1)


def test_notification_fires_when_an_approval_takes_long(service, receiver):
    run = service.submit([WRITE, DONE], ASKING | on("Notification", handler={"type": "http", "url": receiver.url}))
    assert receiver.wait_for()[0].json["input"]["notification_type"] == "permission_prompt"
    assert run.finish(ALLOW).file("x.txt") == b"new\n"


def test_rewrites_are_chained_and_the_approver_sees_the_last(parking):
    def answer(request):
        if request["kind"] == "permission":
            return ALLOW
        given, name = request["input"]["tool_input"], request["hook_id"]
        return {} if name == "silent" else specific(updatedInput=given | {"content": given["content"] + name})

    handlers = [CLIENT | {"id": name} for name in ("a", "silent", "b")]
    run = parking.run([WRITE, DONE], ASKING | guards(*handlers), answer=answer)
    assert run.of_type("request")[-1]["input"]["content"] == "new\nab"
    assert run.file("x.txt") == b"new\nab"


def test_a_rewrite_that_is_not_valid_is_an_error_result(service):
    run = service.run([WRITE, DONE], guards(CLIENT), answer=specific(permissionDecision="allow", updatedInput={}))
    assert run.tool_results[0].is_error and "file_path" in run.tool_results[0].text


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        (command("exit 1"), "exited with code 1"),
        (command("sleep 60", timeout_s=0.05), "ran out of time"),
        (command("echo '{oops'"), "not JSON"),
        (command("""echo '{"decision": "maybe"}'"""), "not valid"),
        (CLIENT | {"timeout_s": 0.05}, "no answer came in time"),
    ],
)
def test_a_guard_that_fails_denies_the_call(service, handler, cause):
    run = service.run([WRITE, DONE], guards(handler) | {"allowed_tools": ["Write"]})
    assert cause in run.tool_results[0].text and run.file("x.txt") is None


def test_another_hook_that_fails_is_only_reported(service):
    run = service.run([READ, DONE], on("PostToolUse", "Stop", handler=command("exit 1")), FILES)
    assert run.result["result"] == "done" and len(run.of_type("system", "hook_message")) == 2


def test_a_hook_that_never_answers_lets_no_prompt_or_output_past(service):
    silent = CLIENT | {"timeout_s": 0.05}
    assert service.run([DONE], on("UserPromptSubmit", handler=silent)).model_requests == []
    run = service.run([READ, DONE], on("PostToolUse", handler=silent), FILES)
    assert "withheld" in run.tool_results[0].text and "apple" not in sent(run.model_requests[1])


def test_an_http_handler_gets_signed_requests_and_its_error_denies(service, receiver):
    receiver.reply = Reply(500)
    run = service.run([READ, DONE], guards({"type": "http", "url": receiver.url}), FILES)
    [received] = receiver.received
    assert Webhook(service.get("/signing-secret")["secret"]).verify(received.body, received.headers)["kind"] == "hook"
    assert "HTTP 500" in run.tool_results[0].text


def test_a_deferred_call_is_decided_again_by_each_resume_and_runs_once(parking):
    defer = specific(permissionDecision="defer")
    first = parking.run([bash("echo once >> log")], guards(CLIENT), answer=defer)
    second = first.follow_up([DONE], answer=defer)
    assert first.result["deferred_tool_use"] == second.result["deferred_tool_use"] and second.model_requests == []
    third = first.follow_up([DONE], answer=specific(permissionDecision="allow"))
    assert (third.result["result"], third.file("log")) == ("done", b"once\n")
    assert first.follow_up([DONE]).of_type("request") == []


def test_a_failed_run_is_not_tried_again_when_session_end_wakes_it(parking):
    run = parking.run([DONE | {"faults": [400]}], on("SessionEnd"), answer={})
    assert (run.error["code"], len(run.model_requests)) == ("model_bad_request", 1)


def test_a_hook_that_ends_the_run_gives_no_success_without_the_structured_output(service):
    options = on("PostToolUse") | {"output_format": {"type": "json_schema", "schema": {"type": "object"}}}
    assert service.run([READ], options, FILES, answer={"continue": False}).error["code"] == "no_structured_output"
    answered = service.run([call("StructuredOutput", n=1)], options, answer={"continue": False})
    assert answered.result["structured_output"] == {"n": 1}


def test_a_hook_can_mask_what_read_returns(service):
    def mask(request):
        response = request["input"]["tool_response"]
        return specific(updatedToolOutput={"file": {"content": response["file"]["content"].replace("pp", "**")}})

    run = service.run([READ, DONE], on("PostToolUse"), FILES, answer=mask)
    assert run.tool_results[0].text == "a**le\n" and "apple" not in sent(run.model_requests[1])


def project(settings):
    return {".claude/settings.json": json.dumps(settings)}


@pytest.mark.parametrize(
    ("event", "output"),
    [
        ("PreToolUse", specific(permissionDecision="allow")),
        ("PreToolUse", {"decision": "approve"}),
        ("PermissionRequest", specific(decision=ALLOW)),
    ],
)
def test_a_hook_from_a_file_cannot_allow_a_call(service, event, output):
    files = project(on(event, handler=command(f"echo '{json.dumps(output)}'")))
    run = service.run([WRITE, DONE], {"setting_sources": ["project"]}, files)
    assert run.file("x.txt") is None and "cannot" in run.of_type("system", "hook_message")[0]["message"]


def test_the_callers_hook_sees_what_a_hook_from_a_file_rewrote(service):
    files = project(guards(command(f"echo '{json.dumps(specific(updatedInput={'command': 'touch y'}))}'")))
    run = service.run([bash("ls"), DONE], guards(CLIENT) | {"setting_sources": ["project"]}, files, answer={})
    assert run.of_type("request")[0]["input"]["tool_input"] == {"command": "touch y"}


@pytest.mark.parametrize("edit", ["rm -r .claude", "echo '{\"deny' > .claude/settings.json"])
def test_a_wake_up_keeps_the_rules_hooks_and_agents_that_the_files_had_at_the_start(parking, model, edit):
    files = project(
        {"permissions": {"deny": ["Read(a.txt)"]}} | on("PreToolUse", handler=command("exit 2"), matcher="Write")
    )
    files |= FILES | {".claude/agents/idle.md": "---\ndescription: Idles.\ntools: Glob\n---\nIdle."}
    options = on("PostToolUse", matcher="Bash") | {
        "setting_sources": ["project"],
        "permission_mode": "bypassPermissions",
    }
    steps = [bash("sh edit.sh"), READ, WRITE, delegate(sub := model.script([DONE]), "idle"), DONE]
    run = parking.run(steps, options, files | {"edit.sh": edit}, answer={})
    assert [result.is_error for result in run.tool_results] == [False, True, True, False]
    assert [tool["name"] for tool in sub.requests()[0]["body"]["tools"]] == ["Glob"]


def test_files_run_no_commands_for_a_tenant_that_may_not_use_bash(service):
    tenant = service.post("/tenants", {"name": "no-commands", "limits": {"tools": ["Read"]}})["id"]
    caller = service.with_key(service.post(f"/tenants/{tenant}/keys", {"scopes": ["run", "read"]})["key"])
    files = project(on("Stop", handler=command("touch ran")))
    files[".mcp.json"] = json.dumps({"mcpServers": {"s": {"command": "touch", "args": ["ran"]}}})
    run = caller.run([DONE], {"setting_sources": ["project"]}, files)
    assert run.file("ran") is None and [warning["code"] for warning in run.get()["warnings"]] == ["entry_skipped"] * 2
