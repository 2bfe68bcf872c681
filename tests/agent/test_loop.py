import json
from itertools import pairwise

import pytest

from tests.agent.helpers import ALLOW, ASKING, FILES, READ, WRITE, assert_usable, bash, on, sent
from tests.agent.test_media import pdf
from tests.support.steps import DONE, HOLD, call, say, together
from tests.support.waiting import wait_until

BYPASS = {"permission_mode": "bypassPermissions"}
AT_ONCE = {"headers": {"retry-after-ms": "1"}}
THINKS = {"thinking": "hmm", "redacted_thinking": True}


def stops(reason, step=None):
    return (step or say("part")) | {"stop_reason": reason}


@pytest.mark.parametrize(
    ("step", "outcome"),
    [
        (say("first"), "first"),
        (stops("end_turn", {}) | {"text": None}, ""),
        (stops("stop_sequence"), "part"),
        (stops("tool_use"), "part"),
        (stops("end_turn", WRITE | say("no call")), "no call"),
        (stops("max_tokens"), "done"),
        (stops("pause_turn") | {"web_search": {"query": "q"}}, "done"),
        (stops("refusal", WRITE) | {"stop_details": {"type": "refusal", "explanation": "unsafe"}}, "refusal"),
        (stops("server_timeout", WRITE), "model_stopped"),
        (stops("schema_enforcement_failed", WRITE), "model_stalled"),
    ],
    ids=lambda value: value.get("stop_reason", "") if isinstance(value, dict) else value,
)
def test_each_stop_reason_has_its_outcome_runs_no_call_and_leaves_the_session_usable(service, step, outcome):
    run = service.run([step, DONE], BYPASS)
    assert (run.error["code"] if run.result["is_error"] else run.result["result"]) == outcome
    assert run.file("x.txt") is None
    assert_usable(run)


def test_a_run_that_ends_in_a_paused_reply_can_be_followed_up(service):
    run = service.run([stops("pause_turn") | {"web_search": {"query": "q"}, "thinking": "hmm"}], {"max_turns": 1})
    assert run.result["subtype"] == "error_max_turns"
    assert_usable(run)


def test_a_cut_off_write_never_runs_and_its_repeats_are_capped(service):
    cut = stops("max_tokens", call("Write", file_path="a.txt", content="long " * 50))
    run = service.run([READ, cut], BYPASS, FILES)
    assert (run.error["code"], run.file("a.txt"), len(run.model_requests)) == ("model_stalled", b"apple\n", 7)
    assert "smaller parts" in sent(run.model_requests[2])


def test_viewers_see_each_retry_and_the_text_once(service):
    run = service.run([DONE | {"faults": [{"status": status} | AT_ONCE for status in (429, 500)]}])
    retries = [
        (each["attempt"], each["max_retries"], each["error_status"]) for each in run.of_type("system", "api_retry")
    ]
    assert retries == [(1, 10, 429), (2, 10, 500)]
    assert [event["message"]["content"] for event in run.of_type("assistant")] == [[{"type": "text", "text": "done"}]]


def test_the_fallback_model_answers_after_three_overloads_and_is_billed(service):
    options = {"model": "claude-sonnet-4-5", "fallback_model": "claude-haiku-4-5"}
    run = service.run([DONE | {"faults": [{"status": 529} | AT_ONCE] * 3}], options)
    assert [request["body"]["model"] for request in run.model_requests] == [options["model"]] * 3 + ["claude-haiku-4-5"]
    assert len(run.of_type("system", "api_retry")) == 3
    assert run.result["total_cost_usd"] == run.result["modelUsage"]["claude-haiku-4-5"]["costUSD"] == 0.0002


def test_a_session_outlives_silence_and_a_restart_and_each_request_begins_with_the_one_before(start_service):
    service = start_service(model_idle_timeout_s=0.5, model_retries=1, park_after_s=0)
    options = ASKING | {"setting_sources": ["project"], "allowed_tools": ["Bash"], "include_partial_messages": True}
    steps = [THINKS | bash("echo changed > CLAUDE.md"), THINKS | WRITE, bash("echo rule > CLAUDE.md"), DONE]
    runs = [service.run(steps, options, {"CLAUDE.md": "rule\n"}, answer=ALLOW)]

    runs.append(silent := runs[0].follow_up([DONE | {"faults": ["drop", "stall"]}]))
    assert (silent.error["code"], silent.error["retryable"]) == ("model_idle", True)
    assert [event["error"] for event in silent.of_type("system", "api_retry")] == ["connection"]
    assert silent.of_type("assistant") == [] and silent.result["unconfirmed_usd"] > 0

    service.restart()
    runs.append(runs[0].follow_up([THINKS | READ, DONE]))

    raws = [request["raw"] for run in runs for request in run.model_requests]
    assert len(raws) == 8 and runs[-1].result["result"] == "done"
    # Only the closing brackets differ: a message that got no reply stays open for the next prompt.
    assert all(later.startswith(earlier.removesuffix("]}]}")) for earlier, later in pairwise(raws))


def test_a_missing_model_key_and_a_private_handler_fail_with_the_name_of_their_setting(start_service, receiver):
    hooks = on("SessionStart", handler={"type": "http", "url": receiver.url})
    run = start_service(ANTHROPIC_API_KEY=None).run([DONE], hooks)
    assert "RUNYARD_PRIVATE_HOSTS" in run.of_type("system", "hook_message")[0]["message"] and receiver.received == []
    assert run.error["code"] == "model_auth" and "ANTHROPIC_API_KEY" in run.error["message"]


def test_a_refused_model_key_is_not_tried_again_and_its_setting_is_named(service):
    run = service.run([DONE | {"faults": [401]}])
    assert (run.error["code"], run.error["retryable"], len(run.model_requests)) == ("model_auth", False, 1)
    assert "ANTHROPIC_API_KEY" in run.error["message"]


def test_a_follow_up_with_other_tools_drops_the_thinking_that_was_signed_for_the_old_ones(service):
    run = service.run([THINKS | READ, THINKS | DONE], files=FILES)
    [request] = run.follow_up([DONE], {"tools": ["Read"]}).model_requests
    assert "thinking" not in sent(request) and "apple" in sent(request)


def test_a_cancel_gives_each_call_one_result(service):
    run = service.submit([together(bash("touch began; sleep 60"), WRITE)], BYPASS)
    wait_until(lambda: run.file("began") is not None)
    run.cancel()
    run.finish()
    assert [("during" in result.text, result.is_error) for result in run.tool_results] == [(True, True), (False, True)]
    assert run.file("x.txt") is None
    assert_usable(run)


@pytest.mark.parametrize("hold", [True, "mid_stream"])
def test_a_cancel_during_a_reply_is_no_failure_and_keeps_no_part_of_it(service, hold):
    run = service.submit([READ, DONE | {"thinking": "hmm " * 100, "hold": hold}], files=FILES)
    run.wait_for_model(2)
    run.cancel()
    run.finish()
    assert (run.status, run.result["usage"]["output_tokens"], len(run.of_type("assistant"))) == ("cancelled", 20, 1)
    assert_usable(run)


def test_odd_characters_never_spoil_a_session(service):
    steps = [
        bash(r"printf 'a\0b'; touch $'\xff'; python -c 'print(\"\U0001f600\" * 50_001)'".replace('\\"', '"')),
        together(call("Glob", pattern="*"), call("Write", file_path="x.txt", content="\0 \\u0000 \ud83d")),
        DONE,
    ]
    script, body = service.prepare(steps, BYPASS, prompt="\0 \ud83d", metadata={"a": "\\u0000"})
    posted = service.post("/runs?wait=60", content=json.dumps(body), headers={"content-type": "application/json"})
    assert posted["result"]["result"] == "done" and not any(request["rejected"] for request in script.requests())
    assert service.file(posted["session_id"], "x.txt") == "\0 \\u0000 \ufffd".encode()


def test_a_follow_up_in_another_cwd_starts_its_commands_there(service):
    run = service.run([bash("cd sub"), DONE], BYPASS, {"sub/sub/a": ""})
    assert run.follow_up([bash("pwd"), DONE]).tool_results[0].text.endswith("/workspace/sub")
    assert run.follow_up([bash("pwd"), DONE], {"cwd": "sub"}).tool_results[0].text.endswith("/workspace/sub")


def test_more_pdf_pages_than_a_request_takes_never_spoil_a_session(service):
    read = call("Read", file_path="a.pdf")
    steps = [THINKS | together(*[read] * 3), THINKS | together(*[read] * 6), DONE]
    run = service.run(steps, {"model": "claude-haiku-4-5"}, {"a.pdf": pdf(20)})
    assert [sent(request).count("application/pdf") for request in run.model_requests] == [0, 3, 5]
    assert_usable(run)


def test_a_message_and_a_change_of_mode_and_model_reach_the_next_turn(service):
    run = service.submit([READ | HOLD, WRITE, DONE], files=FILES)
    run.wait_for_model()
    service.post(f"/runs/{run.id}/messages", {"prompt": "Also plums."})
    service.patch(f"/runs/{run.id}", {"permission_mode": "acceptEdits", "model": "claude-haiku-4-5"})
    run.script.release()
    second = run.finish().model_requests[1]["body"]
    assert [block["type"] for block in second["messages"][-1]["content"]] == ["tool_result", "text"]
    assert (second["model"], run.file("x.txt")) == ("claude-haiku-4-5", b"new\n")
    assert service.http.post(f"/runs/{run.id}/messages", json={"prompt": "Late."}).status_code == 409


@pytest.mark.parametrize("event", ["Stop", "SessionEnd"])
@pytest.mark.parametrize("where", ["service", "parking"])
def test_a_message_that_comes_while_the_last_hook_waits_is_answered(request, where, event):
    service = request.getfixturevalue(where)
    run = service.submit([say("first"), say("second")], on(event))
    run.wait_for_request()
    service.post(f"/runs/{run.id}/messages", {"prompt": "One more thing."})
    assert run.finish({}).result["result"] == "second"
