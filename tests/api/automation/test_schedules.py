import json
import re
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa

from app.store import schedules
from app.store.engines import database_url as parsed_url
from app.store.tables import now
from tests.support.cluster import Cluster, program
from tests.support.steps import DONE, HOLD
from tests.support.waiting import wait_until

EVERY_SECOND = "* * * * * *"
YEARLY = "0 0 1 1 *"


def create(service, cron=YEARLY, steps=(DONE,), options=None, **fields):
    _, body = service.prepare(list(steps), options)
    return service.post("/schedules", {"cron": cron, "run": body, **fields})


def ticks(service, schedule, at_least=0):
    """Oldest first."""
    path = f"/schedules/{schedule['id']}/ticks"
    return wait_until(lambda: len(found := service.get(path)["data"]) >= at_least and [found], "ticks")[0][::-1]


def run_now(service, schedule):
    return service.post(f"/schedules/{schedule['id']}/run")


def runs_of(service, schedule):
    listed = service.get("/runs", limit=1000)["data"]
    return [run for run in listed if run["metadata"].get("schedule_id") == schedule["id"]]


def test_a_schedule_starts_runs_until_it_is_paused(service):
    schedule = create(service, EVERY_SECOND, overlap="allow")
    first, second = ticks(service, schedule, 2)[:2]
    paused = service.post(f"/schedules/{schedule['id']}/pause")

    assert (first["outcome"], second["outcome"], first["manual"]) == ("started", "started", False)
    assert first["at"] == schedule["next_times"][0] < second["at"]
    run = service.get(f"/runs/{first['run_id']}", wait=60)
    assert (run["status"], run["metadata"]) == ("succeeded", {"schedule_id": schedule["id"]})
    assert datetime.fromisoformat(run["created_at"]) >= datetime.fromisoformat(first["at"])
    assert (paused["paused"], paused["next_times"]) == (True, [])


def test_a_schedule_is_listed_changed_resumed_and_deleted_and_each_change_is_audited(service):
    schedule = create(service, "0 9 * * mon-fri", timezone="asia/tokyo", name="Triage", paused=True)
    path = f"/schedules/{schedule['id']}"
    assert service.get("/schedules", limit=1)["data"] == [service.get(path)] == [schedule]

    resumed = service.post(f"{path}/resume")
    assert [time[10:] for time in resumed["next_times"]] == ["T00:00:00Z"] * 5
    assert (
        resumed["next_times"]
        == service.get("/schedules/preview", cron="0 9 * * 1-5", timezone="Asia/Tokyo")["next_times"]
    )
    changed = service.patch(path, {"timezone": "UTC", "name": None})
    assert (changed["next_times"][0][10:], changed["name"], changed["run"]) == ("T09:00:00Z", None, schedule["run"])
    assert service.http.patch(path, json={"cron": None}).status_code == 422

    service.delete(path)
    assert [service.http.get(gone).status_code for gone in (path, f"{path}/ticks")] == [404, 404]
    audited = [row for row in service.get("/audit", kind="change")["data"] if schedule["id"] in json.dumps(row)]
    assert len(audited) == 4


@pytest.mark.parametrize(
    ("fault", "field"),
    [
        ({"cron": "0 0 30 2 *"}, "cron"),
        ({"timezone": "Mars/Olympus"}, "timezone"),
        ({"overlap": "sometimes"}, "overlap"),
        ({"run": {"prompt": " "}}, "run.prompt"),
        ({"run": {"prompt": "Go.", "options": {"allowed_tools": ["Bash("]}}}, "run.options.allowed_tools"),
        ({"run": {"prompt": "Go.", "options": {"model": "unpriced", "max_budget_usd": 1}}}, "run.options.max_budget"),
        ({"run": {"prompt": "Go.", "webhook": {"url": "nowhere"}}}, "run.webhook.url"),
        ({"run": {"prompt": "Go.", "options": {"session_id": "0" * 32}}}, "run.options.session_id"),
        ({"run": {"prompt": "Go.", "options": {"env": {"TOKEN": "***"}}}}, "run"),
    ],
)
def test_a_bad_schedule_is_refused_by_field_and_not_stored(service, fault, field):
    before = service.get("/schedules", limit=1)["data"]
    response = service.http.post("/schedules", json={"cron": YEARLY, "run": {"prompt": "Go."}} | fault)
    assert response.status_code == 422
    assert response.json()["errors"][0]["field"].startswith(field)
    assert [row["id"] for row in service.get("/schedules", limit=1)["data"]] == [row["id"] for row in before]


def test_header_values_and_files_are_used_but_never_shown_again(service, receiver):
    hook = {"type": "http", "url": receiver.url, "headers": {"X-Token": "made-up-value"}}
    _, body = service.prepare([DONE], {"hooks": {"Stop": [{"hooks": [hook]}]}}, {".env": "made-up-value"})
    schedule = service.post("/schedules", {"cron": YEARLY, "run": body})

    run = service.get(f"/runs/{run_now(service, schedule)['run_id']}", wait=60)

    assert receiver.received[0].headers["x-token"] == "made-up-value"
    assert service.file(run["session_id"], ".env") == b"made-up-value"
    assert "made-up-value" not in json.dumps(
        [schedule, service.get("/schedules"), service.get("/audit", kind="change")]
    )


@pytest.mark.parametrize(
    ("overlap", "outcome", "cancels"),
    [("skip", "skipped", False), ("allow", "started", False), ("replace", "started", True)],
)
def test_a_tick_during_the_last_run_follows_the_rule_for_overlap(service, overlap, outcome, cancels):
    schedule = create(service, steps=[DONE | HOLD], overlap=overlap, paused=True)
    first, second = run_now(service, schedule), run_now(service, schedule)

    assert (first["outcome"], second["outcome"], second["manual"]) == ("started", outcome, True)
    earlier = service.get(f"/runs/{first['run_id']}", wait=60 if cancels else 0)
    assert (earlier["status"] == "cancelled") == cancels
    assert service.get(f"/schedules/{schedule['id']}")["last_tick"] == second
    for run in runs_of(service, schedule):
        service.post(f"/runs/{run['id']}/cancel")


def test_the_manuals_example_is_accepted(service):
    [example] = re.findall(r"```json\n(.*?)```", Path("docs/schedules.md").read_text(), re.DOTALL)
    schedule = service.post("/schedules", json.loads(example))
    service.delete(f"/schedules/{schedule['id']}")
    assert {time[10:] for time in schedule["next_times"]} <= {"T07:00:00Z", "T08:00:00Z"}


def test_schedules_are_a_tenants_own_and_need_the_scope_manage(service):
    tenant = service.post("/tenants", {"name": "Scheduling"})
    manager, reader = (
        service.with_key(service.post(f"/tenants/{tenant['id']}/keys", {"scopes": scopes})["key"])
        for scopes in (["manage"], ["read", "run"])
    )
    path = f"/schedules/{create(manager)['id']}"

    assert [caller.http.get(path).status_code for caller in (manager, reader, service)] == [200, 403, 404]
    assert [service.http.post(f"{path}/{action}").status_code for action in ("run", "pause")] == [404, 404]
    assert service.http.delete(path).status_code == 404


def test_a_tick_that_intake_refuses_is_shown(service):
    session = service.post("/sessions", {})
    schedule = create(service, options={"resume": session["id"]})
    service.delete(f"/sessions/{session['id']}")
    run_now(service, schedule)
    assert [(tick["outcome"], tick["code"]) for tick in ticks(service, schedule)] == [("refused", "not_found")]


def test_after_an_outage_missed_ticks_follow_their_rule_and_none_runs_twice(start_service, database_url):
    service = start_service(database_url=database_url)
    once, skip = (create(service, missed=rule, overlap="allow") for rule in ("run_once", "skip"))
    long_ago = (now() - timedelta(days=1200)).replace(microsecond=0)
    engine = sa.create_engine(parsed_url(database_url, service.data_dir), poolclass=sa.NullPool)

    def restart_with_ticks_unhandled():
        service.kill()
        with engine.begin() as connection:
            connection.execute(schedules.table.update().values(due_at=long_ago))
            connection.execute(schedules.ticks.delete())
            assert "prompt" not in connection.execute(sa.select(schedules.table.c.run)).scalar(), "it is sealed"
        service.start()
        return [[(tick["outcome"], tick["run_id"]) for tick in ticks(service, each, 1)] for each in (once, skip)]

    outcomes = restart_with_ticks_unhandled()
    [run] = runs_of(service, once)
    assert outcomes == [[("started", run["id"])], [("missed", None)]]
    # As if the node had died after it accepted the run and before it recorded the tick.
    assert restart_with_ticks_unhandled() == outcomes
    assert len(service.get("/runs")["data"]) == 1
    assert [each["next_times"] for each in service.get("/schedules")["data"]] == [once["next_times"]] * 2


@pytest.fixture
def cluster(model, postgres):
    if not program("pgbouncer"):
        pytest.skip("PgBouncer is not installed")
    with Cluster(model, postgres.new_database()) as nodes:
        yield nodes


def test_nodes_behind_pgbouncer_share_a_schedule_and_one_goes_on_when_the_other_dies(cluster):
    pooled = {"database_url": cluster.through_pgbouncer(), "node_timeout_s": 3}
    doomed, survivor = cluster.add(**pooled), cluster.add(**pooled)
    schedule = create(doomed, EVERY_SECOND, overlap="allow")
    before = len(ticks(survivor, schedule, 2))
    doomed.kill()
    ticks(survivor, schedule, before + 2)
    survivor.post(f"/schedules/{schedule['id']}/pause")

    def every_run_has_its_tick():
        found = ticks(survivor, schedule)
        return {tick["run_id"] for tick in found} == {run["id"] for run in runs_of(survivor, schedule)} and found

    found = wait_until(every_run_has_its_tick)
    assert len({tick["at"] for tick in found}) == len({tick["run_id"] for tick in found}) == len(found)
