import pytest

from tests.agent.helpers import ALLOW, ASKING, DENY, FILES, READ, WRITE, assert_usable, bash, delegate, on, sent
from tests.support.caller import assert_nothing_rejected
from tests.support.steps import DONE, HOLD, call, say, together
from tests.support.waiting import wait_until

BYPASS = {"permission_mode": "bypassPermissions"}
STOP = call("TaskStop", task_id="helper")


def agent(**fields):
    return {"agents": {"picker": {"description": "Picks.", "prompt": "Pick.", **fields}}}


def outcomes(run):
    """Of the subagents' calls."""
    return [event["outcome"] for event in run.of_type("user") if event["parent_tool_use_id"] and "outcome" in event]


def test_subagents_run_together_up_to_the_limit(service, model):
    subs = [model.script([say(f"report {number}") | HOLD]) for number in range(3)]
    run = service.submit([together(*map(delegate, subs)), DONE], {"max_parallel_subagents": 2})
    wait_until(lambda: subs[0].requests() and subs[1].requests())
    assert subs[2].requests() == []
    for sub in subs:
        sub.release()
    assert [result.text for result in run.finish().tool_results] == ["report 0", "report 1", "report 2"]


def test_nested_parallel_and_background_subagents_ask_and_wake_without_doing_anything_twice(parking, model):
    subs = [model.script([bash(f"echo {name} >> log"), say(name)]) for name in ("deep", "near", "back")]
    middle = model.script([delegate(subs[0]), say("middle")])
    steps = [together(delegate(middle), delegate(subs[1]), delegate(subs[2], background=True)), DONE, DONE]
    run = parking.run(steps, ASKING, answer=ALLOW)
    assert sorted(run.file("log").split()) == [b"back", b"deep", b"near"]
    assert len({request["agent_id"] for request in run.of_type("request")}) == 3
    assert [len(script.requests()) for script in (*subs, middle)] == [2] * 4
    assert "Agent" not in [tool["name"] for tool in subs[0].requests()[0]["body"]["tools"]]
    assert [event["status"] for event in run.of_type("system", "task_notification")] == ["completed"] * 4
    assert sent(run.model_requests[-1]).count("has ended") == 1
    for script in (*subs, middle):
        assert_nothing_rejected(script)


def test_a_stopped_subagent_has_its_request_withdrawn_and_stays_stopped_after_a_wake_up(parking, model):
    sub = model.script([WRITE, DONE])
    steps = [delegate(sub, background=True, call_id="helper"), STOP | HOLD, DONE, DONE]
    run = parking.submit(steps, ASKING | on("PostToolUse", matcher="TaskStop"))
    run.until(lambda event: event["type"] == "request")
    run.script.release()
    hook = run.until(lambda event: event["type"] == "request")
    wait_until(lambda: [request["id"] for request in run.get()["requests"]] == [hook["id"]], "the withdrawal")
    run.answer(hook, {})
    run.finish()
    assert (outcomes(run), len(sub.requests()), run.file("x.txt")) == (["interrupted"], 1, None)
    assert run.of_type("system", "task_notification")[0]["status"] == "stopped"


def test_a_stopped_subagents_model_request_is_given_up(service, model):
    sub = model.script([DONE | HOLD])
    run = service.submit([delegate(sub, background=True, call_id="helper"), STOP | HOLD, DONE | HOLD, DONE])
    wait_until(sub.requests)
    run.script.release(1)
    costs = f"/runs/{run.id}/costs"
    wait_until(
        lambda: "unconfirmed" in [row["state"] for row in service.get(costs)["data"]], "the request to be given up"
    )
    run.script.release()
    assert run.finish().status == "succeeded"


def test_an_interrupt_in_the_background_ends_the_run_although_a_reply_is_under_way(service, model):
    run = service.submit([delegate(model.script([WRITE]), background=True), bash("ls") | HOLD, DONE], ASKING)
    run.wait_for_model(2)
    run.answer(run.wait_for_request(), DENY | {"interrupt": True})
    run.until(lambda event: event.get("outcome") == "denied")
    run.script.release()
    assert (run.finish().status, len(run.model_requests)) == ("cancelled", 2)
    assert_usable(run)


def test_structured_output_is_not_demanded_while_a_report_is_due(service, model):
    sub = model.script([say("seven") | HOLD])
    steps = [delegate(sub, background=True), say("waiting"), call("StructuredOutput", n=7)]
    run = service.submit(steps, {"output_format": {"type": "json_schema", "schema": {"type": "object"}}})
    run.until(lambda event: "waiting" in str(event.get("message")))
    sub.release()
    assert run.finish().result["structured_output"] == {"n": 7} and "seven" in sent(run.model_requests[2])


@pytest.mark.parametrize(
    ("fields", "allowed", "denied"),
    [
        ({"tools": ["Bash(touch *)"]}, [bash("touch y | head")], [bash("cat a.txt"), bash("touch y; rm a.txt")]),
        ({"tools": ["Read(src/**)", "Write(*.md)"]}, [call("Read", file_path="src/b")], [READ, WRITE]),
        ({"disallowedTools": ["Bash(rm *)"]}, [bash("touch y")], [bash("env rm a.txt"), bash("$(echo rm) a.txt")]),
        (
            {"disallowedTools": ["Read(a.txt)"]},
            [call("Grep", pattern="e", output_mode="content")],
            [READ, bash("cat a.txt")],
        ),
    ],
)
@pytest.mark.parametrize("nested", [False, True])
def test_scoped_entries_bind_a_subagent_and_those_below_it(service, model, fields, allowed, denied, nested):
    first = sub = model.script([together(*allowed, *denied), DONE])
    if nested:
        first = model.script([delegate(sub), DONE])
        fields = fields | ({"tools": [*fields["tools"], "Agent"]} if "tools" in fields else {})
    run = service.run([delegate(first, "picker"), DONE], BYPASS | agent(**fields), FILES | {"src/b": "berry"})
    assert sorted(outcomes(run)) == ["denied"] * len(denied) + ["succeeded"] * (1 + nested)
    assert "apple" not in sent(sub.requests()[1]) and run.file("a.txt") == b"apple\n"


def test_a_files_mode_is_never_wider_than_the_mode_that_the_run_was_changed_to(service, model):
    files = {".claude/agents/picker.md": "---\ndescription: Picks.\npermissionMode: default\n---\nPick."}
    steps = [delegate(model.script([WRITE, DONE]), "picker") | HOLD, DONE]
    run = service.submit(steps, ASKING | {"setting_sources": ["project"]}, files)
    run.wait_for_model()
    service.patch(f"/runs/{run.id}", {"permission_mode": "dontAsk"})
    run.script.release()
    assert outcomes(run.finish(ALLOW)) == ["denied"]


def test_a_subagents_progress_is_counted_across_wake_ups(parking, model):
    run = parking.run([delegate(model.script([READ, WRITE, DONE])), DONE], ASKING, FILES, answer=ALLOW)
    progress = run.of_type("system", "task_progress")
    counts = [(each["description"], each["usage"]["tool_uses"], each["usage"]["total_tokens"]) for each in progress]
    assert counts == [("side task", 1, 120), ("side task", 2, 120)]
