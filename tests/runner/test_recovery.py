import os
import shutil
import subprocess

import pytest

from app.runner.supervising.recap import CRASHES_IN_A_ROW
from tests.support.faults import ALLOW, CLIENT, kill_worker, wait_until_gone
from tests.support.forked import ForkedService
from tests.support.steps import DONE, HOLD, call, say
from tests.support.waiting import wait_until

BASH = {"allowed_tools": ["Bash"]}


@pytest.fixture(scope="module")
def own(model, new_database):
    with ForkedService(model, database_url=new_database(), drain_s=1) as running:
        yield running.start()


def test_a_run_that_keeps_crashing_fails_with_the_reason(service):
    run = service.submit([HOLD])
    for attempt in range(1, CRASHES_IN_A_ROW + 2):
        run.wait_for_model(attempt)
        kill_worker(service, run.session_id)
    error = run.finish().error
    assert (run.status, error["code"]) == ("failed", "crashed")
    assert "signal 9" in error["message"]
    assert run.result["unconfirmed_usd"] > 0
    assert run.follow_up([DONE]).status == "succeeded"


def test_a_recovered_run_remembers_what_it_read_and_where_its_shell_was(service):
    edit = call("Edit", file_path="a.txt", old_string="old", new_string="new")
    steps = [call("Read", file_path="a.txt"), call("Bash", command="cd sub"), edit | HOLD, call("Bash", command="ls")]
    run = service.submit([*steps, DONE], {"allowed_tools": ["Bash", "Edit"]}, {"a.txt": "old", "sub/inner": ""})
    run.wait_for_model(3)
    wait_until_gone(kill_worker(service, run.session_id))
    run.script.release()
    assert (run.finish().file("a.txt"), run.tool_results[-1].text) == (b"new", "inner")


def test_a_background_subagent_goes_on_after_a_crash(service):
    inner = service.model.script([call("Bash", command="echo once >> marks"), say("the report") | HOLD])
    steps = [call("Agent", description="Help", prompt=inner.marker), say("Waiting."), DONE]
    run = service.submit(steps, {"allowed_tools": ["Agent", "Bash"]})
    run.until(lambda event: "Waiting." in str(event))
    wait_until(lambda: len(inner.requests()) == 2)
    wait_until_gone(kill_worker(service, run.session_id))
    inner.release()
    assert (run.finish().result["result"], run.file("marks")) == ("done", b"once\n")
    assert "the report" in run.model_requests[-1]["raw"]


def test_what_was_acknowledged_survives_a_kill_of_the_service(own):
    finished = own.run([call("Bash", command="echo made > a") | {"thinking": "Hm."}, DONE], BASH)
    shown = finished.get()
    active = own.submit([DONE | HOLD], {"resume": finished.session_id})
    queued = own.submit([call("Bash", command="cat a b"), DONE], {"resume": finished.session_id}, {"b": "brought"})
    cancelled, steered = own.submit([HOLD]), own.submit([DONE | HOLD])
    steered.wait_for_model()
    own.post(f"/runs/{steered.id}/messages", {"prompt": "And another thing."})
    cancelled.cancel()
    own.kill()
    own.start()

    assert (finished.get(), list(own.stream(f"/runs/{finished.id}/events"))) == (shown, finished.events)
    assert cancelled.finish().status == "cancelled"
    steered.script.release()
    assert "And another thing." in steered.finish().model_requests[-1]["raw"]
    active.script.release()
    assert (queued.finish().tool_results[0].text, active.status) == ("made\nbrought", "succeeded")


def test_sigterm_lets_turns_finish_hands_runs_on_and_closes_streams(own):
    quick = own.submit([call("Bash", command="echo > began; until [ -e go ]; do sleep 0.02; done"), DONE], BASH)
    slow = own.submit([call("Bash", command="echo once >> began; sleep 600"), DONE], BASH)
    waiting = own.submit([call("Write", file_path="a", content="a"), DONE], {"can_use_tool": CLIENT})
    request = waiting.wait_for_request()
    wait_until(lambda: quick.file("began") and slow.file("began"))
    stream, tree = own.stream(f"/runs/{slow.id}/events"), own.descendants()
    slow.events.append(next(stream))

    own.process.terminate()
    wait_until(lambda: own.http.get("/readyz").status_code == 503)
    (own.data_dir / "sessions" / quick.session_id / "workspace/go").touch()
    assert slow.finish(stream=stream).events[-1]["status"] == "queued"
    assert own.process.wait(30) == 0
    wait_until_gone(tree)

    own.start()
    assert waiting.status == "waiting"
    waiting.answer(request, ALLOW)
    for run in (quick, slow, waiting):
        assert (run.finish().status, run.of_type("system", "recovered")) == ("succeeded", [])
    assert (quick.tool_results[0].is_error, len(quick.model_requests)) == (False, 2)
    assert "Outcome unknown" in slow.tool_results[0].text
    assert slow.file("began") == b"once\n"


def test_a_workspace_that_cannot_be_restored_is_never_taken_for_an_empty_one(own):
    run = own.run([DONE], files={"a": os.urandom(100_000)})
    shutil.rmtree(own.data_dir / "sessions" / run.session_id)
    for file in (own.data_dir / "blobs").rglob("*"):
        if file.is_file():
            file.unlink()
    for _ in range(2):
        assert own.http.get(f"/sessions/{run.session_id}/files/a").status_code == 410
        assert run.follow_up([DONE]).error["code"] == "workspace_lost"


@pytest.fixture
def small_disk(tmp_path):
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", tmp_path], capture_output=True)
    if mounted.returncode:
        pytest.skip("only root can mount a small disk")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_run_that_fills_the_disk_fails_and_its_session_can_be_deleted(small_disk, start_service):
    service = start_service(data_dir=small_disk / "data")
    run = service.submit([call("Bash", command="cat /dev/urandom > big"), DONE], BASH)
    shown = service.get(f"/runs/{run.id}", wait=20)
    assert shown["status"] == "failed"
    assert "space" in shown["error"]["message"]
    service.delete(f"/sessions/{run.session_id}")
    assert service.run([DONE], files={"a": "hello"}).status == "succeeded"
