from collections import Counter
from datetime import UTC, datetime

import pytest

from tests.support.steps import DONE, HOLD, call, say

HAIKU = {"model": "claude-haiku-4-5"}
ONE_REPLY = 0.0002
"""100 tokens in and 20 out, at Haiku's $1 and $5 for a million."""
ONE_SMALL_REPLY = 0.00002
"""The same on the small model, which makes side requests."""


def rows(caller, *fields, **params):
    return [tuple(row[field] for field in fields) for row in caller.get("/usage", **params)["data"]]


def test_one_ledger_is_behind_every_kind_of_request(service, tenant):
    model = service.model
    cached = {"input_tokens": 10, "output_tokens": 20, "cache_read_input_tokens": 1000}
    cached |= {"cache_creation_input_tokens": 300}
    cached |= {"cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200}}
    child = model.script([DONE | {"usage": {"input_tokens": 210_000, "output_tokens": 100}}])
    search = model.script([{"web_search": {"query": "q", "results": [{"url": "https://example.org", "title": "t"}]}}])
    model.script([say("ALLOW\nHarmless.")], match=f"touch {tenant.id}")
    agents = {"reader": {"description": "Reads.", "prompt": "Read.", "model": "claude-sonnet-4-5"}}
    steps = [
        call("Agent", description="d", prompt=child.marker, subagent_type="reader", run_in_background=False),
        call("WebSearch", query=search.marker) | {"usage": cached},
        call("Bash", command=f"python3 -c pass; touch {tenant.id}")
        | {"faults": [{"status": 529, "headers": {"retry-after": "0"}}]},
        DONE,
    ]
    options = HAIKU | {"agents": agents, "permission_mode": "auto", "allowed_tools": ["Agent", "WebSearch"]}
    run = tenant.run(steps, options)
    compacting = run.follow_up([say("A summary.")], prompt="/compact")

    requests = [row for each in (run, compacting) for row in tenant.get(f"/runs/{each.id}/costs")["data"]]
    by_purpose = Counter()
    for request in requests:
        by_purpose[request["purpose"]] += request["cost_usd"]
    assert by_purpose == pytest.approx(
        {
            "turn": 3 * ONE_REPLY + (10 + 20 * 5 + 1000 * 0.1 + 100 * 1.25 + 200 * 2) / 1e6,
            "subagent": (210_000 * 6 + 100 * 22.5) / 1e6,
            "web_search": ONE_SMALL_REPLY + 0.01,
            "auto_mode": ONE_SMALL_REPLY,
            "compaction": ONE_REPLY,
        }
    )
    total = pytest.approx(by_purpose.total())
    assert run.result["total_cost_usd"] + compacting.get()["cost_usd"] == total
    assert tenant.get(f"/sessions/{run.session_id}")["cost_usd"] == total
    fields = ("cost_usd", "requests", "cache_read_input_tokens", "cache_creation_input_tokens", "web_search_requests")
    assert rows(tenant, *fields) == [(total, len(requests), 1000, 300, 1)]


def test_failed_and_cancelled_runs_keep_their_cost(tenant):
    tenant.run([call("Glob", pattern="*"), DONE | {"faults": [400]}], HAIKU)
    run = tenant.submit([call("Glob", pattern="*"), DONE | HOLD], HAIKU)
    run.wait_for_model(2)
    run.cancel()
    doubted = run.finish().result["unconfirmed_usd"]
    assert doubted > 0
    assert rows(tenant, "cost_usd", "unconfirmed_usd", "requests") == [(2 * ONE_REPLY, doubted, 4)]


def test_usage_by_metadata_outlives_the_session(tenant, read_csv):
    runs = [
        tenant.run([DONE], HAIKU, user=user, metadata=labels)
        for user, labels in [("ann", {"team": "=red"}), ("bob", {"team": "=red"}), (None, {})]
    ]
    tenant.delete(f"/sessions/{runs[0].session_id}")
    assert rows(tenant, "metadata.team", "cost_usd", group_by="metadata.team") == [
        (None, ONE_REPLY),
        ("=red", 2 * ONE_REPLY),
    ]
    today = f"{datetime.now(UTC):%F}"
    assert rows(tenant, "day", "user", group_by=["day", "user"], **{"metadata.team": "=red"}) == [
        (today, "ann"),
        (today, "bob"),
    ]
    exported = read_csv(tenant, "/usage", group_by="metadata.team")
    assert [(row["metadata.team"], row["cost_usd"]) for row in exported] == [("", "0.0002"), ("'=red", "0.0004")]

    first = tenant.get("/usage", group_by="user,metadata.team", limit=1)
    assert rows(tenant, "user", group_by="user,metadata.team", cursor=first["next"]) == [("ann",), ("bob",)]


def test_an_unknown_price_is_null(tenant):
    tenant.run([DONE], HAIKU)
    tenant.run([DONE], {"model": "unheard-of"})
    assert rows(tenant, "model", "cost_usd", group_by="model") == [(HAIKU["model"], ONE_REPLY), ("unheard-of", None)]
    assert rows(tenant, "cost_usd", "priced_usd", "unpriced_requests") == [(None, ONE_REPLY, 1)]


def test_only_the_admin_sees_other_tenants(service, tenant, new_tenant):
    run, other = tenant.run([DONE], HAIKU), new_tenant()
    assert rows(other, "tenant", group_by="tenant") == []
    for path in (f"/usage?tenant={tenant.id}", f"/audit?tenant={tenant.id}", f"/runs/{run.id}/costs"):
        assert other.http.get(path).status_code == 404
    assert (tenant.id, ONE_REPLY) in rows(service, "tenant", "cost_usd", group_by="tenant")
    assert rows(service, "cost_usd", tenant=tenant.id) == [(ONE_REPLY,)]


@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("/usage?group_by=week", "group_by"),
        ("/usage?group_by=day&cursor=%C3%A9", "cursor"),
        ("/usage?cursor=WyJhIl0=", "cursor"),
        ("/usage?since=2027-02-01&until=2027-01-01", "until"),
        ("/usage?since=0001-01-01T00:00:00%2B10:00", "since"),
        ("/audit?metadata.team=red", "metadata.team"),
        ("/audit?decision=maybe", "decision"),
        ("/runs?stauts=failed", "stauts"),
        ("/runs?since=yesterday", "since"),
        ("/runs?cursor=x", "cursor"),
        ("/runs?q=%25%25", "q"),
        ("/runs?metadata.a=1&metadata.a=2", "metadata.a"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(service, path, field):
    response = service.http.get(path)
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, field)
