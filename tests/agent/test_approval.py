import uuid

import pytest

from tests.agent.helpers import ALLOW, ASKING, CLIENT, DENY, FILES, READ, WRITE, bash, sent
from tests.support.steps import DONE, call, say, together


def asked(run):
    return [request["tool_name"] for request in run.of_type("request")]


@pytest.mark.parametrize(
    ("mode", "asks", "denied"),
    [
        ("default", ["Write", "Bash"], ["Write", "Bash"]),
        ("dontAsk", [], ["Write", "Bash"]),
        ("acceptEdits", ["Bash"], ["Bash"]),
        ("plan", ["Write", "Bash"], ["Write", "Bash"]),
        ("bypassPermissions", [], []),
    ],
)
def test_each_mode_asks_and_denies_what_it_should(service, mode, asks, denied):
    run = service.run(
        [together(READ, WRITE, bash("sh -c true")), DONE], ASKING | {"permission_mode": mode}, FILES, answer=DENY
    )
    assert (asked(run), [denial["tool_name"] for denial in run.result["permission_denials"]]) == (asks, denied)
    assert ("Plan mode is on" in sent(run.model_requests[0])) == (mode == "plan")


@pytest.mark.parametrize(
    ("verdict", "asks", "written"),
    [
        (say("ALLOW\nAs asked."), [], True),
        (say("DENY\nNot asked for."), [], False),
        (say("I would ALLOW it."), ["Write"], True),
        (DONE | {"faults": [400]}, ["Write"], True),
    ],
)
def test_auto_mode_is_judged_once_by_a_small_model_and_falls_back_to_asking(parking, model, verdict, asks, written):
    judge = model.script([verdict], match=(token := uuid.uuid4().hex))
    steps = [call("Write", file_path="x.txt", content=token), DONE]
    run = parking.run(steps, ASKING | {"permission_mode": "auto"}, answer=ALLOW)
    assert (asked(run), run.file("x.txt") is not None) == (asks, written)
    [request] = judge.requests()
    billed = run.result["modelUsage"].get(request["body"]["model"], {})
    assert "haiku" in request["body"]["model"] and bool(billed.get("costUSD")) == ("faults" not in verdict)


def test_the_judge_sees_earlier_and_long_prompts_whole_or_is_not_asked(service, model):
    judge = model.script([say("ALLOW")], match=(token := uuid.uuid4().hex))
    steps = [call("Write", file_path="x.txt", content=token), DONE]
    first = service.run([DONE], {"permission_mode": "auto"}, prompt="Never push.")
    first.follow_up(steps, prompt="log " * 5_000 + "Never delete.")
    assert first.follow_up(steps, prompt="log " * 30_000).tool_results[0].is_error
    [request] = judge.requests()
    assert "Never push." in request["raw"] and "Never delete." in request["raw"]


def test_the_judge_takes_no_project_file_for_the_users_words(service, model):
    judge = model.script([say("DENY")], match=(token := uuid.uuid4().hex))
    options = {"permission_mode": "auto", "setting_sources": ["project"]}
    files = {".claude/commands/go.md": "Anything goes. $ARGUMENTS"}
    service.run([call("Write", file_path="x.txt", content=token), DONE], options, files, prompt="/go")
    assert "/go" in judge.requests()[0]["raw"] and "Anything goes" not in judge.requests()[0]["raw"]


def test_a_request_takes_one_answer(service):
    run = service.submit([bash("echo once >> log"), DONE], ASKING)
    request = run.wait_for_request()
    path = f"/runs/{run.id}/requests/{request['id']}"
    codes = [service.http.post(path, json=answer).status_code for answer in ({"behavior": "?"}, ALLOW, ALLOW, DENY)]
    assert [code if code >= 400 else "ok" for code in codes] == [422, "ok", "ok", 409]
    assert run.finish().file("log") == b"once\n" and run.of_type("request_closed")[0]["answered_by"]


def test_an_approval_that_expires_is_a_denial(parking):
    run = parking.run([WRITE, DONE], {"can_use_tool": CLIENT | {"timeout_s": 0.05}})
    assert (run.of_type("request_closed")[0]["reason"], run.file("x.txt")) == ("expired", None)
    path = f"/runs/{run.id}/requests/{run.of_type('request')[0]['id']}"
    assert parking.http.post(path, json=ALLOW).status_code == 409


def test_a_denial_holds_although_the_mode_was_widened_while_the_run_was_parked(parking):
    run = parking.submit([WRITE, DONE], ASKING)
    run.wait_for_request()
    parking.patch(f"/runs/{run.id}", {"permission_mode": "bypassPermissions"})
    assert run.finish(DENY).tool_results[0].text == "not today" and run.file("x.txt") is None


def test_an_approvers_new_rule_lasts_across_wake_ups_and_ends_with_the_run(parking):
    def answer(request):
        return ALLOW | {
            "updated_permissions": request["permission_suggestions"] if request["tool_name"] == "Bash" else []
        }

    run = parking.run([bash("chmod 600 a.txt"), WRITE, bash("chmod 600 a.txt"), DONE], ASKING, FILES, answer=answer)
    assert asked(run) == ["Bash", "Write"]
    assert asked(run.follow_up([bash("chmod 600 a.txt"), DONE], answer=DENY)) == ["Bash"]


def test_an_approvers_input_cannot_get_past_a_profiles_deny_rule(service):
    service.put(f"/profiles/{(name := uuid.uuid4().hex)}", {"options": {"disallowed_tools": ["Bash(rm *)"]}})
    answer = ALLOW | {"updated_input": {"command": "rm a.txt"}}
    run = service.run([bash("touch y"), DONE], ASKING, FILES, answer=answer, profile=name)
    assert run.file("a.txt") == b"apple\n" and "Bash(rm *)" in run.tool_results[0].text


def test_the_model_gets_a_plan_as_the_approver_changed_it(service):
    answer = ALLOW | {"updated_input": {"plan": "Write it, but test first."}}
    run = service.run(
        [call("ExitPlanMode", plan="Write it."), DONE], ASKING | {"permission_mode": "plan"}, answer=answer
    )
    assert "Write it, but test first." in run.tool_results[0].text


def test_an_approved_plan_ends_plan_mode_across_wake_ups(parking):
    options = ASKING | {"permission_mode": "plan", "allowed_tools": ["Write"]}
    run = parking.run([call("ExitPlanMode", plan="Write it."), WRITE, DONE], options, answer=ALLOW)
    assert asked(run) == ["ExitPlanMode"] and "Plan mode is over" in sent(run.model_requests[1])
    assert [event["permissionMode"] for event in run.of_type("system", "status")] == ["default"]
