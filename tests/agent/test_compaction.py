import uuid

import pytest

from tests.agent.helpers import CLIENT, FILES, READ, bash, delegate, event_of, sent
from tests.support.steps import DONE, HOLD, call, say, together

SMALL = {"model": "claude-haiku-4-5"}
FULL = {"usage": {"input_tokens": 190_000}}
HOOKED = {"hooks": {event: [{"hooks": [CLIENT, CLIENT]}] for event in ("PreCompact", "PostCompact")}}
TWICE = ["PreCompact", "PreCompact", "PostCompact", "PostCompact"]


def summary(then=None):
    return say(f"<summary>short {then.marker if then else ''}</summary>")


def fired(run):
    return [event_of(request) for request in run.of_type("request")]


def boundaries(run):
    return run.of_type("system", "compact_boundary")


@pytest.mark.parametrize("cause", ["full", "overflow"])
@pytest.mark.parametrize("in_subagent", [False, True])
def test_compaction_keeps_the_latest_round_and_is_done_once_across_wake_ups(parking, model, cause, in_subagent):
    after = model.script([{}, say("on")])
    last = bash("echo berry") | {"thinking": "hmm"} | (FULL if cause == "full" else {})
    script = model.script([READ, last, summary(after) | {"faults": ["too_long"] if cause == "overflow" else []}])
    run = parking.run([delegate(script), DONE] if in_subagent else script, SMALL | HOOKED, FILES, answer={})
    [request], [boundary] = after.requests(), boundaries(run)
    assert "berry" in sent(request) and "apple" not in sent(request) and not request["rejected"]
    assert (fired(run), bool(boundary["parent_tool_use_id"]), run.status) == (TWICE, in_subagent, "succeeded")
    assert len(script.requests()) == (3 if cause == "full" else 4)


@pytest.mark.parametrize("where", ["service", "parking"])
def test_a_follow_up_in_a_full_window_is_compacted_first_and_its_prompt_stays_whole(request, where):
    first = request.getfixturevalue(where).run([say("long") | FULL, summary()], SMALL | HOOKED)
    second = first.follow_up([DONE], prompt="New question.", answer={})
    [asked] = second.model_requests
    assert fired(second) == TWICE and "New question." in sent(asked) and "long" not in sent(asked).replace("longer", "")


def test_a_prompt_that_meets_an_overflow_stays_whole(service):
    second = service.run([say("old answer")]).follow_up([summary() | {"faults": ["too_long"]}], prompt="New question.")
    last = sent(second.model_requests[-1])
    assert len(boundaries(second)) == 1 and "New question." in last and "old answer" not in last


def test_compact_in_a_full_window_compacts_once(service):
    second = service.run([DONE | FULL], SMALL).follow_up([summary()], prompt="/compact")
    assert [each["compact_metadata"]["trigger"] for each in boundaries(second)] == ["manual"]


def test_a_reply_that_hit_the_windows_end_is_followed_by_a_compaction(service, model):
    cut = say("half") | {"stop_reason": "model_context_window_exceeded"}
    run = service.run([cut, summary(model.script([say("rest")]))])
    assert (len(boundaries(run)), run.result["result"]) == (1, "rest")


def test_a_batch_shares_the_window_and_a_history_too_long_to_summarise_is_abridged(service, model):
    batch = together(*[call("Read", file_path="big")] * 15) | {"usage": {"input_tokens": 160_000}}
    steps = [batch, summary(model.script([DONE])) | {"faults": ["too_long"] * 2}]
    run = service.run(steps, SMALL, {"big": ("x" * 99 + "\n") * 800})
    sizes = [len(request["raw"]) for request in run.model_requests[1:]]
    assert run.result["result"] == "done" and 240_000 > sizes[0] > sizes[1] > sizes[2]


def test_a_history_that_cannot_be_summarised_fails_the_run_and_is_kept(service):
    run = service.run([READ, DONE | {"faults": ["too_long"] * 20}], files=FILES)
    assert run.error["code"] == "context_overflow" and "system prompt" in run.error["message"] and not boundaries(run)
    assert "apple" in sent(run.follow_up([DONE]).model_requests[0])


def test_compaction_that_frees_nothing_stops(service, model):
    script = model.script([bash("ls") | FULL | say("<summary>again-and-again</summary>")] * 3, match="again-and-again")
    run = service.run(script, SMALL)
    assert (run.error["code"], len(boundaries(run))) == ("context_overflow", 3)


def test_a_prompt_that_cannot_fit_fails_its_run_and_no_later_one(service):
    prompt = "clause " * 20_000 + "MIDDLE"
    tail = service.model.script([DONE | {"faults": ["too_long"]}], match=(token := uuid.uuid4().hex))
    first = service.model.script([say(f"<summary>{token}</summary>") | {"faults": ["too_long"]}])
    run = service.run(first, {"permission_mode": "plan"}, prompt=prompt)
    assert run.error["code"] == "context_overflow" and prompt in sent(tail.requests()[0])
    assert run.follow_up([DONE]).status == "succeeded" and "MIDDLE" not in sent(tail.requests()[1])
    assert "plan mode" in sent(tail.requests()[1]).lower()


def test_background_reports_share_the_window_and_are_kept_whole(service, model):
    report = "word " * 16_000
    helper = model.script([say(report) | HOLD | {"chunk_chars": len(report)}], record=False)
    run = service.submit([together(*[delegate(helper, background=True)] * 8), DONE | HOLD, *[DONE] * 8], SMALL)
    run.wait_for_model(2)
    helper.release()
    run.script.release()
    run.finish()
    assert sent(run.model_requests[-1]).count("has ended") == 8 and len(run.model_requests[-1]["raw"]) < 7 * len(report)
    assert len(report) in [each["size"] for each in service.get(f"/sessions/{run.session_id}/outputs")["data"]]


@pytest.mark.parametrize("reply", [READ, say("<summary>1. The user ask") | {"stop_reason": "max_tokens"}])
def test_a_model_that_writes_no_whole_summary_leaves_the_history_unchanged(service, reply):
    second = service.run([say("old answer")]).follow_up([reply], prompt="/compact")
    assert second.error["code"] == "compaction_failed"
    assert "old answer" in sent(second.follow_up([DONE]).model_requests[0])
