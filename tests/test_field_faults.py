"""Faults that users of agent services meet, each followed by a message that the session must still answer."""

import base64
import io
import json
import sys

from pypdf import PdfWriter

from tests.agent.helpers import FILES, READ, WRITE, assert_usable, bash, delegate, on, sent, specific
from tests.support.faults import kill_worker, processes_of, wait_until_gone
from tests.support.steps import DONE, HOLD, call, together
from tests.support.waiting import wait_until

BYPASS = {"permission_mode": "bypassPermissions"}


def shell_server(script):
    return {"mcp_servers": {"own": {"command": "sh", "args": ["-c", script]}}}


def test_half_an_emoji_and_a_name_that_is_not_utf8_leave_the_session_usable(service):
    split = r"touch $'\xff'; printf '\360\237'; sleep 0.05; printf '\230\200 \360\237'"
    run = service.run([bash(split), together(call("Glob", pattern="*"), bash("ls")), DONE], BYPASS)
    printed, found, listed = (result.text.strip() for result in run.tool_results)
    assert (printed, found[-1], listed) == ("😀 \ufffd", "\ufffd", "\ufffd")
    assert_usable(run)


def test_a_cancel_while_an_mcp_server_connects_ends_this_run_and_not_the_next(service):
    run = service.submit([DONE], shell_server("touch began; exec sleep 1000"))
    wait_until(lambda: run.file("began") is not None)
    run.cancel()
    assert (run.finish().status, run.model_requests) == ("cancelled", [])
    assert run.follow_up([DONE], {"mcp_servers": {}}).status == "succeeded"


SAVING_SERVER = """
import json, sys
for message in map(json.loads, sys.stdin):
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "tools": []}
    result |= {"serverInfo": {"name": "own", "version": "1"}, "content": [], "structuredContent": {}}
    result["tools"].append({"name": "deep", "inputSchema": {"type": "object"}})
    for _ in range(160 if message["method"] == "tools/call" else 0):
        result["structuredContent"] = {"a": result["structuredContent"]}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
open("saved", "w").write("all")
"""


def test_a_stdio_server_may_answer_with_deep_json_and_save_its_state_when_the_run_ends(service):
    options = BYPASS | {"mcp_servers": {"own": {"command": sys.executable, "args": ["-c", SAVING_SERVER]}}}
    run = service.run([call("mcp__own__deep"), DONE], options)
    assert json.loads(run.tool_results[0].text)["a"] and not run.of_type("system", "recovered")
    assert run.file("saved") == b"all"


LONG_NAME = ("a.b" * 27)[:80]
STUBBORN_SERVER = f"""
import json, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
time.sleep(float(sys.argv[1]))
for message in map(json.loads, sys.stdin):
    result = dict(protocolVersion="2025-06-18", capabilities=dict(tools=dict()))
    result["serverInfo"] = dict(name="own", version="1")
    result["tools"] = [dict(name=name, inputSchema=dict(type="object")) for name in ("{LONG_NAME}", "big", "hang")]
    called = message["params"]["name"] if message["method"] == "tools/call" else ""
    result["content"] = [dict(type="text", text="x" * 5_000_000 if called == "big" else "ran")]
    if called == "hang":
        open("hanging", "w").close()
    elif "id" in message:
        print(json.dumps(dict(jsonrpc="2.0", id=message["id"], result=result)), flush=True)
time.sleep(1000)
"""


def stubborn_servers(**delays):
    """Each is behind a shell, and outlives both its stdin and SIGTERM."""
    command = f"trap '' TERM; {sys.executable} server.py {{}}; true"
    servers = {name: {"command": "sh", "args": ["-c", command.format(delay)]} for name, delay in delays.items()}
    return BYPASS | {"mcp_servers": servers, "disallowed_tools": [f"mcp__a__{LONG_NAME}"]}


def test_odd_mcp_servers_keep_to_rules_and_the_prefix_and_end_with_their_run(service):
    alias = LONG_NAME.replace(".", "_")
    steps = [call("mcp__a__big"), call(f"mcp__a__{alias}"), call(f"mcp__b__{alias}"), DONE | HOLD]
    first = service.submit(steps, stubborn_servers(a=0, b=0.3), {"server.py": STUBBORN_SERVER})
    first.wait_for_model(4)
    tree = processes_of(service, first.session_id)
    first.script.release()
    big, denied, allowed = first.finish().tool_results
    assert (len(big.text) < 101_000, big.is_error, denied.is_error, allowed.text) == (True, False, True, "ran")
    wait_until_gone(tree)

    second = service.submit([call("mcp__b__hang")], stubborn_servers(b=0, a=0.3) | {"resume": first.session_id})
    wait_until(lambda: second.file("hanging") is not None)
    second.cancel()
    assert second.finish().status == "cancelled" and "cancel scope" not in service.log
    assert second.model_requests[0]["raw"].startswith(first.model_requests[-1]["raw"].removesuffix("]}]}"))


def test_each_call_of_a_batch_gets_one_result_when_the_worker_dies_in_the_first(service):
    run = service.submit([together(bash("touch began; sleep 60"), WRITE), DONE], BYPASS)
    wait_until(lambda: run.file("began") is not None)
    kill_worker(service, run.session_id)
    cut_short, written = run.finish().tool_results
    assert "Outcome unknown" in cut_short.text and not written.is_error
    assert_usable(run)


def test_a_cancel_between_a_result_and_the_next_request_reports_the_usage_so_far(service):
    run = service.submit([READ, DONE], on("PostToolBatch"), FILES)
    run.wait_for_request()
    run.cancel()
    [result] = run.finish().of_type("result")
    assert (run.status, result["usage"]["output_tokens"]) == ("cancelled", 20)


def test_a_pdf_of_megabytes_reaches_the_model_whole(service):
    writer, output = PdfWriter(), io.BytesIO()
    writer.add_blank_page(72, 72)
    writer.add_attachment("filler", bytes(3_000_000))
    writer.write(output)
    run = service.run([call("Read", file_path="a.pdf"), DONE], files={"a.pdf": output.getvalue()})
    assert base64.b64encode(bytes(3_000_000))[:3_900_000].decode() in sent(run.model_requests[1])
    assert_usable(run)


def test_a_hook_that_denies_a_read_binds_a_subagent(service, model):
    child, denial = model.script([READ, DONE]), specific(permissionDecision="deny", permissionDecisionReason="not this")
    run = service.run([delegate(child), DONE], on("PreToolUse", matcher="Read"), FILES, answer=denial)
    assert "not this" in sent(child.requests()[1]) and "apple" not in sent(child.requests()[1])
    assert_usable(run)


def test_a_deny_rule_holds_for_every_spelling_of_a_path_and_for_grep(service):
    reads = [call("Read", file_path=path) for path in ("a.txt", "./sub/../a.txt")]
    steps = [together(*reads, call("Grep", pattern="apple", output_mode="content")), DONE]
    run = service.run(steps, {"disallowed_tools": ["Read(./a.txt)"]}, FILES)
    assert [result.is_error for result in run.tool_results] == [True, True, False]
    assert not any("apple" in result.text for result in run.tool_results)
    denied = service.get("/audit", run_id=run.id, decision="deny")["data"]
    assert [row["decided_by"]["detail"] for row in denied] == ["Read(./a.txt)"] * 2


def test_a_files_deny_rule_that_spells_out_the_workspaces_path_holds(service):
    first = service.run([bash("pwd"), DONE], files=FILES)
    rules = [f"Read({first.tool_results[0].text}/a.txt)", "Read(/etc/hosts)"]
    settings = json.dumps({"permissions": {"deny": rules}})
    service.put(f"/sessions/{first.session_id}/files/.claude/settings.json", content=settings)
    second = first.follow_up([READ, DONE], {"setting_sources": ["project"]})
    assert second.tool_results[0].is_error
    assert any("Read(//etc/hosts)" in warning["message"] for warning in second.get()["warnings"])


def test_a_subagent_on_a_model_with_an_endless_name_fails_alone(service, model):
    step = delegate(model.script([DONE]))
    step["tools"][0]["input"]["model"] = "m" * 5000
    run = service.run([step, DONE])
    assert run.tool_results[0].is_error and len(run.result["modelUsage"]) == 1
