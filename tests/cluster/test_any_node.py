"""Any node serves any run."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from app.store import admission
from app.store.database import Transaction
from tests.support.cluster import Cluster
from tests.support.steps import DONE, HOLD, call, say
from tests.support.waiting import wait_until

ASKING = {"can_use_tool": {"type": "client"}}
BYPASS = {"permission_mode": "bypassPermissions"}


@pytest.fixture(scope="module")
def split(model, postgres):
    """An API node and a runner, which start together on an empty database."""
    with Cluster(model, postgres.new_database(), node_timeout_s=5) as cluster:
        nodes = [cluster.add("api", start=False), cluster.add("runner", start=False)]
        with ThreadPoolExecutor() as pool:
            api, runner = pool.map(lambda node: node.start(), nodes)
        api.run([DONE])
        yield cluster, api, runner


def test_nodes_are_listed_with_their_roles_and_tiers(split):
    _, api, _ = split
    nodes = sorted(api.get("/nodes")["data"], key=lambda node: node["role"])
    assert [(node["role"], node["alive"], node["slots"] > 0) for node in nodes] == [
        ("api", True, False),
        ("runner", True, True),
    ]
    assert all(node["sandbox"] in ("namespaces", "landlock") for node in nodes)


def test_an_api_node_accepts_streams_answers_and_serves_files(split):
    _, api, _ = split
    steps = [call("Write", file_path="b.txt", content="new"), DONE]
    run = api.run(steps, ASKING, {"a.txt": "old"}, answer={"behavior": "allow"})
    assert run.result["subtype"] == "success"
    assert (run.file("a.txt"), run.file("b.txt")) == (b"old", b"new")
    assert b"+new" in api.http.get(f"/runs/{run.id}/diff").content


def test_deltas_reach_a_viewer_on_another_node_before_their_message(split):
    _, api, _ = split
    text = "naïve ☃ " * 3000
    run = api.submit([say(text) | HOLD | {"chunk_chars": 500}, DONE], {"include_partial_messages": True})
    stream = api.stream(f"/runs/{run.id}/events")
    run.wait_for_model()
    next(stream)
    api.run([DONE])  # Notifications keep their order, so the runner has now heard of the viewer.
    run.script.release()
    events = list(stream)
    before = events[: [event["type"] for event in events].index("assistant")]
    assert "".join(e["event"].get("delta", {}).get("text", "") for e in before if e["type"] == "stream_event") == text


def test_steering_and_cancelling_work_through_another_node(split):
    _, api, _ = split
    run = api.submit([call("Bash", command="true") | HOLD, call("Bash", command="sleep 600")], BYPASS)
    run.wait_for_model()
    api.post(f"/runs/{run.id}/messages", {"prompt": "one-more-thing"})
    api.run([DONE])
    run.script.release()
    assert "one-more-thing" in str(run.wait_for_model(2)[1]["body"])
    run.cancel()
    assert run.finish().status == "cancelled"


def test_a_cancel_through_another_node_holds_in_the_queue_and_while_a_server_connects(split):
    _, api, runner = split
    connecting = api.submit(
        [DONE], {"mcp_servers": {"own": {"command": "sh", "args": ["-c", "touch began; sleep 1000"]}}}
    )
    wait_until((runner.data_dir / "sessions" / connecting.session_id / "workspace/began").exists)
    queued = api.submit([DONE], {"resume": connecting.session_id}, if_busy="queue")
    for run in (queued, connecting):
        run.cancel()
        assert (run.finish().status, run.model_requests) == ("cancelled", [])
    assert connecting.follow_up([DONE], {"mcp_servers": {}}).status == "succeeded"


def test_an_upload_to_one_node_is_there_for_a_run_on_another(split):
    _, api, _ = split
    session = api.post("/sessions")["id"]
    for text in (b"first", b"second"):
        api.put(f"/sessions/{session}/files/a.txt", content=text)
        run = api.run([call("Bash", command="cat a.txt; echo x >> log"), DONE], BYPASS | {"resume": session})
        assert run.tool_results[0].text == text.decode()
    assert run.file("log") == b"x\nx\n"


def test_kept_output_is_served_by_another_node_while_its_run_goes_on(split):
    _, api, _ = split
    run = api.submit([call("Bash", command="seq 20000"), DONE | HOLD], BYPASS)
    run.wait_for_model(2)
    outputs = f"/sessions/{run.session_id}/outputs"
    [kept] = api.get(outputs)["data"]
    assert len(api.http.get(f"{outputs}/{kept['path']}").text.split()) == 20000
    run.cancel()


def test_a_heartbeat_does_not_wait_for_admission(split):
    cluster, _, _ = split
    engine = sa.create_engine(cluster.settings["database_url"], poolclass=sa.NullPool)
    with engine.begin() as connection:
        admission.lock(Transaction(connection))
        [[then]] = cluster.query("SELECT max(alive_until) FROM nodes")
        wait_until(lambda: cluster.query("SELECT 1 FROM nodes WHERE alive_until > :then", then=then), "a heartbeat")


def test_a_lost_listen_connection_only_costs_time(split):
    cluster, api, _ = split
    listeners = "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN runyard'"
    large = api.submit([call("Bash", command="printf 'x%.0s' {1..20000}") | HOLD, DONE], BYPASS)
    stream = api.stream(f"/runs/{large.id}/events")
    large.events.append(next(stream))
    large.wait_for_model()
    assert len(cluster.query(f"SELECT pg_terminate_backend(pid) {listeners}")) == 2
    large.script.release()
    assert large.finish(stream=stream).tool_results[0].text == "x" * 20_000
    assert (
        api.run([call("Write", file_path="a", content=""), DONE], ASKING, answer={"behavior": "allow"}).file("a") == b""
    )
    wait_until(lambda: len(cluster.query(f"SELECT pid {listeners}")) == 2, "both nodes to listen again")


def test_a_session_deleted_through_one_node_leaves_the_others_disk(split):
    _, api, runner = split
    run = api.run([DONE], files={"a.txt": "private"})
    folder = runner.data_dir / "sessions" / run.session_id
    assert folder.exists()
    api.delete(f"/sessions/{run.session_id}")
    wait_until(lambda: not folder.exists(), "the folder to go")
