import re
import threading
from pathlib import Path

from app.runner.automation.webhooks import pause_after
from tests.support.receiver import Reply
from tests.support.steps import DONE, HOLD, call, say
from tests.support.waiting import wait_until


def settled(service, run, count=1):
    """The run's deliveries, oldest first, once none is pending."""

    def found():
        rows = service.get("/deliveries", run_id=run.id)["data"]
        return len(rows) == count and all(row["status"] != "pending" for row in rows) and rows[::-1]

    return wait_until(found, "the deliveries")


def first_attempt(service, run):
    return wait_until(lambda: [row for row in service.get("/deliveries", run_id=run.id)["data"] if row["attempts"]])[0]


def hang_at_first(receiver):
    released = threading.Event()
    receiver.reply = lambda _: {"waited": len(receiver.received) == 1 and released.wait(60)}
    return released


def test_an_ended_run_is_delivered_and_the_standard_library_verifies_it(service, receiver):
    run = service.run([say("Héllo")], webhook={"url": receiver.url}, user="ann", metadata={"ticket": "T-9"})
    [delivery], [received] = settled(service, run), receiver.received

    [example] = re.findall(r"```python\n(.*?)```", Path("docs/webhooks.md").read_text(), re.DOTALL)
    given = {"secret": service.get("/signing-secret")["secret"], "body": received.body, "headers": received.headers}
    exec(example, given)
    event = given["event"]

    shown = run.get()
    names = ("id", "session_id", "status", "user", "metadata", "result", "error", "cost_usd", "usage")
    assert (event["type"], event["data"]) == ("run.succeeded", {name: shown[name] for name in names})
    assert (delivery["id"], delivery["status"]) == (received.headers["webhook-id"], "delivered")
    assert [attempt["http_status"] for attempt in delivery["attempts"]] == [200]
    assert service.get(f"/deliveries/{delivery['id']}") == delivery


def test_a_waiting_run_is_delivered_with_its_requests_and_then_its_cancel(service, receiver):
    steps = [call("Write", file_path="a.txt", content="a"), DONE]
    run = service.submit(steps, {"can_use_tool": {"type": "client"}}, webhook={"url": receiver.url})
    waiting = receiver.wait_for()[0].json
    assert waiting["data"]["requests"] == run.get()["requests"] != []

    run.cancel()

    assert [delivery["type"] for delivery in settled(service, run, 2)] == ["run.waiting", "run.cancelled"]


def test_a_run_without_a_webhook_has_no_delivery(service):
    assert service.get("/deliveries", run_id=service.run([DONE]).id)["data"] == []


def test_410_ends_the_retries_and_a_redelivery_sends_the_same_message(service, receiver):
    receiver.reply = Reply(410)
    run = service.run([DONE], webhook={"url": receiver.url})
    [failed] = settled(service, run)
    assert (failed["status"], failed["next_attempt_at"]) == ("failed", None)
    assert failed in service.get("/deliveries", status="failed")["data"]

    receiver.reply = Reply(204)
    service.post(f"/deliveries/{failed['id']}/redeliver")

    [delivered] = settled(service, run)
    assert [attempt["http_status"] for attempt in delivered["attempts"]] == [410, 204]
    assert len({(received.headers["webhook-id"], received.body) for received in receiver.received}) == 1


def test_a_delivery_outlives_its_session_without_its_content(service, receiver):
    run = service.run([DONE], webhook={"url": receiver.url})
    [delivery] = settled(service, run)
    service.delete(f"/sessions/{run.session_id}")
    service.post(f"/deliveries/{delivery['id']}/redeliver")
    assert receiver.wait_for(2)[1].json["data"] == {"id": run.id, "session_id": run.session_id, "status": "succeeded"}


def test_retries_back_off_and_end():
    pauses = [pause_after(failures, 500, 5) for failures in range(1, 11)]
    assert all(5 * 3**index <= pause.total_seconds() <= 6 * 3**index for index, pause in enumerate(pauses[:9]))
    assert pauses[9] is None


def test_retries_go_on_across_restarts_and_a_private_address_needs_leave(start_service, receiver):
    service = start_service(webhook_retry_s=0.05)
    service.submit([DONE | HOLD]).cancel()
    assert not (service.data_dir / "engine.db").exists(), "the engine starts only at first need"

    run = service.run([DONE], webhook={"url": receiver.url})
    refused = first_attempt(service, run)
    assert (refused["status"], refused["attempts"][0]["http_status"], receiver.received) == ("pending", None, [])

    released = hang_at_first(receiver)
    service.restart(private_hosts="127.0.0.1")
    receiver.wait_for()
    service.kill()
    released.set()
    service.start()

    assert settled(service, run)[0]["status"] == "delivered"
    assert [received.headers["webhook-id"] for received in receiver.received] == [refused["id"]] * 2


def test_a_runner_takes_over_the_delivery_of_a_dead_one(start_service, postgres, receiver, tmp_path):
    cluster = {"database_url": postgres.new_database(), "blob_url": tmp_path.as_uri(), "node_timeout_s": 2}
    doomed, released = start_service(**cluster, private_hosts="127.0.0.1"), hang_at_first(receiver)
    run = doomed.run([DONE], webhook={"url": receiver.url})
    receiver.wait_for()
    survivor = start_service(**cluster, private_hosts="127.0.0.1")
    doomed.kill()
    released.set()

    assert settled(survivor, run)[0]["status"] == "delivered"
    assert len(receiver.received) == 2


def test_deliveries_go_on_after_an_outage_of_postgres_and_the_service_stops_during_one(
    start_service, postgres, receiver
):
    service = start_service(database_url=postgres.new_database(), private_hosts="127.0.0.1")
    released = hang_at_first(receiver)
    run = service.run([DONE], webhook={"url": receiver.url})
    receiver.wait_for()
    postgres.stop()
    released.set()
    postgres.start()
    wait_until(lambda: service.http.get("/deliveries", params={"status": "delivered"}).json().get("data"))
    assert {received.json["data"]["id"] for received in receiver.received} == {run.id}

    receiver.received.clear()
    released = hang_at_first(receiver)
    service.run([DONE], webhook={"url": receiver.url})
    receiver.wait_for()
    postgres.stop()
    try:
        service.process.terminate()
        assert service.process.wait(40) == 0
    finally:
        postgres.start()
        released.set()
