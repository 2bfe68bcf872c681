from datetime import UTC, datetime, timedelta

import pytest

from bench.budgets import race
from tests.support.steps import DONE, HOLD, call
from tests.support.waiting import wait_until

HAIKU = {"model": "claude-haiku-4-5"}
CENT = {"usage": {"input_tokens": 100, "output_tokens": 1980}}
"""At Haiku's $1 and $5 for a million tokens."""
ENDLESS = [call("Glob", pattern="*") | CENT] * 30


def spent(caller, **filters):
    [row] = caller.get("/usage", **filters)["data"]
    return row["cost_usd"] + row["unconfirmed_usd"]


def post(caller, **fields):
    return caller.http.post("/runs", json={"prompt": "More.", "options": HAIKU, **fields})


def test_a_used_up_tenant_is_refused_with_its_limit_and_reset_time_until_the_limit_is_raised(service, new_tenant):
    tenant = new_tenant(monthly_usd=0.06)
    run = tenant.run(ENDLESS, HAIKU)
    assert run.result["subtype"] == "error_max_budget_usd"
    assert "monthly_usd" in run.error["message"]
    assert 0.04 < spent(tenant) <= 0.06

    refused = post(tenant)
    problem, next_month = refused.json(), (datetime.now(UTC).replace(day=1) + timedelta(days=31)).replace(day=1)
    assert (refused.status_code, problem["code"]) == (402, "budget_exhausted")
    assert (problem["limit"], problem["limit_usd"]) == ("monthly_usd", 0.06)
    assert problem["resets_at"] == f"{next_month:%F}T00:00:00Z"
    assert int(refused.headers["retry-after"]) > 0

    service.patch(f"/tenants/{tenant.id}", {"limits": {"monthly_usd": 1}})
    assert tenant.run([DONE], HAIKU).status == "succeeded"


def test_each_user_has_a_budget_of_their_own(new_tenant):
    tenant = new_tenant(user_daily_usd=0.05)
    for run in [tenant.submit(ENDLESS, HAIKU, user="ann") for _ in range(2)]:
        assert run.finish().result["subtype"] == "error_max_budget_usd"
    assert 0.03 < spent(tenant, user="ann") <= 0.05
    problem = post(tenant, user="ann").json()
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    assert (problem["limit"], problem["resets_at"]) == ("user_daily_usd", f"{tomorrow:%F}T00:00:00Z")
    assert tenant.run([DONE], HAIKU, user="bob").status == "succeeded"


def test_a_limit_set_during_a_run_binds_it_and_counts_what_was_spent_before(service, tenant):
    tenant.run([*ENDLESS[:2], DONE], HAIKU)
    run = tenant.submit([ENDLESS[0] | HOLD, *ENDLESS], HAIKU)
    run.wait_for_model()
    service.patch(f"/tenants/{tenant.id}", {"limits": {"monthly_usd": 0.06}})
    run.script.release()
    assert run.finish().result["subtype"] == "error_max_budget_usd"
    assert 0.04 < spent(tenant) <= 0.06


def test_a_request_waits_for_another_runs_reservation_rather_than_shorten_its_reply(new_tenant):
    tenant = new_tenant(monthly_usd=0.25)
    first = tenant.submit([DONE | HOLD], HAIKU)
    [asked] = first.wait_for_model()
    second, cancelled = tenant.submit([DONE], HAIKU), tenant.submit([DONE], HAIKU)
    for run in (second, cancelled):
        run.until(lambda event: event.get("subtype") == "init")
    cancelled.cancel()
    assert cancelled.finish().result["unconfirmed_usd"] == 0
    assert second.model_requests == cancelled.model_requests == []

    first.script.release()
    assert second.finish().status == "succeeded"
    assert second.model_requests[0]["body"]["max_tokens"] == asked["body"]["max_tokens"]


def test_a_model_with_no_price_does_not_slip_a_limit(service, tenant):
    run = tenant.submit([ENDLESS[0] | HOLD, DONE], {"model": "unheard-of"})
    run.wait_for_model()
    service.patch(f"/tenants/{tenant.id}", {"limits": {"monthly_usd": 100}})
    run.script.release()
    assert "no known price" in run.finish().error["message"]
    assert len(run.model_requests) == 1


def test_a_model_with_no_price_that_is_named_later_does_not_slip_a_runs_budget(service):
    task = service.model.script([DONE])
    steps = [call("Agent", description="Ask", prompt=task.marker, model="unheard-of", run_in_background=False), DONE]
    run = service.run(steps, HAIKU | {"allowed_tools": ["Agent"], "max_budget_usd": 1})
    assert "no known price" in run.tool_results[0].text
    assert (run.status, task.requests()) == ("succeeded", [])
    assert not service.run(steps, HAIKU | {"allowed_tools": ["Agent"]}).tool_results[0].is_error


def test_the_default_budget_holds_beside_a_model_with_no_price(service):
    costly = call("Glob", pattern="*") | {"usage": {"input_tokens": 100, "output_tokens": 30_000}}
    run = service.run([costly] * 100, {"model": "opus", "fallback_model": "unheard-of"})
    assert run.error["code"] == "max_budget_usd"
    assert 24 < run.result["total_cost_usd"] <= 25
    assert run.follow_up([DONE]).status == "succeeded"


def test_a_cut_request_keeps_its_reservation_against_the_tenant(new_tenant):
    tenant = new_tenant(monthly_usd=0.1)
    run = tenant.submit([DONE | {"hold": "mid_stream"}], HAIKU)
    run.wait_for_model()
    run.cancel()
    assert wait_until(lambda: spent(tenant)) == pytest.approx(0.1, abs=0.0001)
    assert run.finish().result["total_cost_usd"] == 0
    assert post(tenant).status_code == 402


def test_parallel_runs_with_subagents_keep_to_one_budget_across_a_kill(model, database_url):
    books = race(model, runs=3, kills=1, database_url=database_url)
    books.check()
    assert books.billed > 0
