"""Nodes and what they rest on fail, and runs go on."""

import pytest

from app.demo.launch import StartError
from tests.support.cluster import freeze, thaw
from tests.support.processes import is_alive
from tests.support.steps import DONE, HOLD, call
from tests.support.storm import storm
from tests.support.waiting import wait_until

BYPASS = {"permission_mode": "bypassPermissions"}
EDIT_THEN_HANG = [
    call("Bash", command="echo once >> log"),
    call("Bash", command="touch begun; sleep 600"),
    call("Bash", command="cat log"),
    DONE,
]


def hanging_run(cluster):
    first, second = cluster.add(), cluster.add()
    run = first.submit(EDIT_THEN_HANG, BYPASS)
    owner = cluster.node_of(run)
    wait_until((owner.data_dir / "sessions" / run.session_id / "workspace/begun").exists, "the command to begin")
    run.caller = second if owner is first else first
    return run, owner


def assert_went_on(run):
    run.finish()
    assert run.status == "succeeded"
    assert [result.is_error for result in run.tool_results] == [False, True, False]
    assert "Outcome unknown" in run.tool_results[1].text
    assert run.tool_results[2].text == "once"


def test_a_killed_nodes_run_goes_on_elsewhere_with_its_edits(cluster):
    run, owner = hanging_run(cluster)
    owner.kill()
    assert_went_on(run)
    assert len(run.caller.get("/nodes")["data"]) == 1


def test_a_frozen_node_loses_its_workers_and_can_write_nothing(cluster):
    run, owner = hanging_run(cluster)
    workers = owner.descendants()[2:]
    freeze(owner)
    assert_went_on(run)
    assert not any(map(is_alive, workers))
    events = run.caller.get(f"/sessions/{run.session_id}/events")["data"]

    thaw(owner)
    wait_until(lambda: "run was taken over" in owner.log and len(owner.get("/nodes")["data"]) == 2, "it to rejoin")
    assert owner.get(f"/sessions/{run.session_id}/events")["data"] == events
    assert owner.file(run.session_id, "log") == b"once\n"


def test_a_rolling_restart_hands_runs_on_between_turns(cluster):
    first, second = cluster.add(), cluster.add(start=False)
    run = first.submit([call("Bash", command="echo once >> log") | HOLD, call("Bash", command="cat log"), DONE], BYPASS)
    run.wait_for_model()
    run.caller = second.start()
    first.process.terminate()
    wait_until(lambda: first.http.get("/readyz").status_code == 503, "the drain to begin")
    run.script.release()
    assert [result.text for result in run.finish().tool_results][1] == "once"
    assert not run.of_type("system", "recovered")
    assert (len(run.model_requests), first.process.wait()) == (3, 0)


def test_runs_pause_while_postgres_restarts_and_callers_are_told_to_retry(cluster, postgres):
    node = cluster.add(node_timeout_s=60)
    run = node.submit([call("Bash", command="echo once >> log") | HOLD, DONE], BYPASS)
    run.wait_for_model()
    postgres.stop()
    try:
        run.script.release()
        refused = node.http.post("/runs", json={"prompt": "Go."})
    finally:
        postgres.start()
    assert (refused.status_code, refused.json()["code"]) == (503, "database_unavailable")
    assert int(refused.headers["retry-after"]) > 0
    assert run.finish().status == "succeeded"
    assert (run.file("log"), len(run.model_requests)) == (b"once\n", 2)


def test_runs_pause_while_the_blob_store_is_away(cluster):
    node = cluster.add()
    run = node.submit([call("Bash", command="touch a"), call("Bash", command="echo new > b") | HOLD, DONE], BYPASS)
    run.wait_for_model(2)
    session, blobs = node.post("/sessions")["id"], cluster.home / "blobs"
    blobs.rename(cluster.home / "away")
    blobs.touch()
    run.script.release()
    wait_until((node.data_dir / "sessions" / run.session_id / "workspace/b").exists, "the edit")
    refused = node.http.put(f"/sessions/{session}/files/a.txt", content=b"text")
    assert (refused.status_code, "retry-after" in refused.headers) == (503, True)
    assert (run.status, len(run.model_requests)) == ("running", 2)
    blobs.unlink()
    (cluster.home / "away").rename(blobs)
    assert run.finish().status == "succeeded"


def test_nodes_work_through_pgbouncer_in_transaction_mode(cluster, needs):
    needs("pgbouncer")
    pooled = cluster.through_pgbouncer()
    api, _ = cluster.add("api", database_url=pooled), cluster.add("runner", database_url=pooled)
    steps = [call("Write", file_path=f"{n}.txt", content="x") for n in range(8)]
    options = {"can_use_tool": {"type": "client"}, "allowed_tools": ["Write(/[1-7].txt)"]}
    run = api.run([*steps, DONE], options, answer={"behavior": "allow"})
    assert [result.is_error for result in run.tool_results] == [False] * 8


def test_a_new_node_goes_on_with_a_session_behind_a_proxy_that_drops_quiet_streams(cluster):
    old = cluster.add()
    first = old.run([call("Bash", command="echo kept > file"), {"text": "first-answer"}], BYPASS)
    old.stop()
    cluster.nodes.remove(old)
    cluster.add(heartbeat_s=0.2)
    first.caller = cluster.behind_nginx(read_timeout_s=3)
    second = first.follow_up([call("Bash", command="sleep 3.5; cat file"), DONE])
    assert second.tool_results[0].text == "kept" and "first-answer" in second.model_requests[0]["raw"]


def test_an_evicted_workspace_comes_back_for_a_follow_up(cluster):
    node = cluster.add(workspace_cache_mb=1)
    run = node.run([call("Bash", command="head -c 2000000 /dev/urandom > big; cksum big"), DONE], BYPASS)
    wait_until(lambda: not (node.data_dir / "sessions" / run.session_id).exists(), "the eviction")
    assert run.follow_up([call("Bash", command="cksum big"), DONE]).tool_results[0].text == run.tool_results[0].text


@pytest.mark.parametrize(
    ("settings", "named"), [({"blob_url": None}, "RUNYARD_BLOB_URL"), ({"secret_key": "x" * 32}, "RUNYARD_SECRET_KEY")]
)
def test_a_node_that_shares_too_little_refuses_to_join(cluster, settings, named):
    cluster.add()
    with pytest.raises(StartError, match=named):
        cluster.add(**settings)


def test_runs_through_nginx_all_end_once_while_nodes_and_postgres_fail(cluster, postgres, needs):
    needs("nginx")
    outcome = storm(cluster, postgres, runs=40, seed=1, faults=["kill", "freeze", "postgres"])
    assert (outcome.runs, outcome.faults) == (40, 3)
