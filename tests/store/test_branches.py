import pytest

from tests.support.steps import DONE, HOLD, call, say

BASH = {"allowed_tools": ["Bash"]}


def write(text):
    return call("Bash", command=f"echo -n {text} > a")


def fork(run, steps=(DONE,), at=None):
    return run.follow_up(list(steps), {"fork_session": True} | ({"resume_session_at": at["uuid"]} if at else {}))


def remembers(run, *others):
    return [other.script.marker in run.model_requests[0]["raw"] for other in others]


def rewind(run, **point):
    return run.caller.http.post(f"/sessions/{run.session_id}/rewind", json=point)


@pytest.fixture
def runs(service):
    first = service.run([write("one") | {"thinking": "Hm."}, DONE], BASH, {"a": "zero"})
    return first, first.follow_up([write("two"), DONE], files={"b": "brought"})


def test_a_fork_has_its_own_conversation_and_files(service, runs):
    first, second = runs
    forked = fork(first, [write("forked"), DONE])
    assert remembers(forked, first, second) == [True, True]
    assert (forked.file("a"), forked.file("b"), first.file("a")) == (b"forked", b"brought", b"two")
    assert remembers(first.follow_up([DONE]), forked) == [False]
    session = service.get(f"/sessions/{forked.session_id}")
    assert (session["forked_from"], session["cost_usd"]) == (first.session_id, forked.result["total_cost_usd"])
    service.delete(f"/sessions/{first.session_id}")
    assert fork(forked).file("b") == b"brought"


def test_a_fork_has_the_kept_tool_output(service):
    run = service.run([call("Bash", command="seq 20000"), DONE], BASH)
    listed = [service.get(f"/sessions/{each.session_id}/outputs")["data"] for each in (run, fork(run))]
    [original], [copy] = listed
    assert (copy["path"], copy["size"]) == (original["path"], original["size"])


def test_a_fork_at_an_event_has_the_files_as_they_were_then(service):
    steps = [call("Read", file_path="a"), write("one"), write("two"), DONE]
    run = service.run(steps, BASH, {"a": "zero"})
    [prompt], replies, results = run.of_type("system", "prompt"), run.of_type("assistant"), run.of_type("user")
    forks = [fork(run, at=event) for event in (prompt, replies[0], replies[1], results[1], results[2], run.result)]
    assert [each.file("a") for each in forks] == [b"zero", b"zero", b"zero", b"zero", b"two", b"two"]
    warned = [[warning["code"] for warning in each.get()["warnings"]] for each in forks]
    assert ["files_from_run_start" in codes for codes in warned] == [False, False, False, True, False, False]
    assert rewind(run, to_event=results[1]["uuid"]).status_code == 422


def test_a_fork_just_after_a_runs_only_change_has_that_change(service):
    run = service.run([write("one"), DONE], BASH, {"a": "zero"})
    assert fork(run, at=run.of_type("assistant")[-1]).file("a") == b"one"


def test_a_fork_of_a_busy_session_starts_from_before_its_active_run(service, runs):
    first, second = runs
    active = service.submit([write("three"), HOLD], {"resume": first.session_id})
    active.wait_for_model(2)
    forked = fork(first)
    assert (forked.file("a"), remembers(forked, second, active)) == (b"two", [True, False])
    assert rewind(first, before_run=second.id).status_code == 409
    active.cancel()


def test_resume_session_at_without_a_fork_takes_back_the_conversation_only(runs):
    first, second = runs
    resumed = first.follow_up([DONE], {"resume_session_at": first.result["uuid"]})
    assert (remembers(resumed, first, second), resumed.file("a")) == ([True, False], b"two")


def test_a_rewind_takes_back_conversation_and_files_together(runs):
    first, second = runs
    assert rewind(first, before_run=second.id).is_success
    assert (first.file("a"), first.file("b")) == (b"one", None)
    after = first.follow_up([call("Bash", command="cat *"), DONE])
    assert (remembers(after, first, second), after.tool_results[0].text) == ([True, False], "one")

    assert rewind(first, before_run=second.id).status_code == 422
    assert rewind(first, to_event=second.result["uuid"]).status_code == 422
    assert rewind(first, before_run=first.id).is_success
    assert (first.file("a"), remembers(first.follow_up([DONE]), first, after)) == (None, [False, False])


def test_a_rewind_to_before_a_run_that_never_began_keeps_all_of_the_run_ahead(service):
    ahead = service.submit([write("one") | HOLD, say("finished")], BASH)
    ahead.wait_for_model()
    dropped = service.submit([DONE], {"resume": ahead.session_id}, {"b": "brought"})
    dropped.cancel()
    ahead.script.release()
    assert rewind(ahead.finish(), before_run=dropped.id).is_success
    after = ahead.follow_up([DONE])
    assert "finished" in after.model_requests[0]["raw"]
    assert (after.file("a"), after.file("b")) == (b"one", None)


def test_a_point_in_another_session_is_refused(service):
    ours, theirs = service.run([DONE]), service.run([DONE])
    assert rewind(ours, before_run=theirs.id).status_code == 404
    assert rewind(ours, to_event=theirs.result["uuid"]).status_code == 422
