import re
from collections import Counter
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.runner.automation.metrics import MAX_LABEL_VALUES, Bounded
from tests.support.steps import DONE, HOLD, call, together


def families(service):
    return list(text_string_to_metric_families(service.http.get("/metrics").raise_for_status().text))


def scrape(service):
    """Each sample under its name and its labels' values, and summed under its name alone."""
    values = Counter()
    for sample in (sample for family in families(service) for sample in family.samples):
        name = sample.name.removeprefix("runyard_")
        values[name] += sample.value
        values[name, *sample.labels.values()] += sample.value
    return values


def test_a_run_is_counted_with_its_requests_tokens_cost_and_calls(start_service):
    service = start_service()
    calls = together(call("Read", file_path="a.txt"), call("Write", file_path="b.txt", content="b"))
    retried = {"faults": [{"status": 429, "headers": {"retry-after": "0"}}]}
    run = service.run([calls, DONE | retried], files={"a.txt": "a"}).get()

    counted, model = scrape(service), run["model"]

    expected = {
        ("runs_ended_total", "succeeded"): 1,
        ("model_requests_total", model, "succeeded"): 2,
        ("model_requests_total", model, "failed"): 1,
        ("model_request_duration_seconds_count", model): 2,
        "model_retries_total": 1,
        ("tokens_total", model, "input"): 200,
        ("tokens_total", model, "output"): 40,
        "cost_usd_total": pytest.approx(run["cost_usd"]),
        ("tool_calls_total", "allow", "Read"): 1,
        ("tool_calls_total", "deny", "Write"): 1,
        "tool_call_duration_seconds_count": 1,
        "run_duration_seconds_count": 1,
        "run_queued_seconds_count": 1,
    }
    assert {key: counted[key] for key in expected} == expected
    assert scrape(service)["tokens_total"] == 240, "a second scrape counts nothing again"


def test_the_queue_depth_counts_only_runs_that_a_slot_would_start(start_service):
    service = start_service(max_runs=1)
    active = service.submit([call("Glob", pattern="*"), DONE | HOLD])
    active.wait_for_model(2)
    service.submit([DONE], {"resume": active.session_id})
    service.submit([DONE])

    shown = scrape(service)

    assert [shown["runs", status] for status in ("queued", "running", "waiting")] == [2, 1, 0]
    assert [shown[name] for name in ("queue_depth", "slots", "slots_taken", "nodes")] == [1, 1, 1, 1]
    assert shown["queue_age_seconds"] > 0
    assert shown["tokens_total"] == 120, "a request counts before its run has ended"
    active.cancel()


def test_metrics_need_a_key(service):
    assert service.with_key(None).http.get("/metrics").status_code == 401


def test_the_manual_names_every_metric(service):
    named = set(re.findall(r"`(\w+?)(?:_total)?`", Path("docs/operations.md").read_text()))
    ours = {family.name.removeprefix("runyard_") for family in families(service) if family.name.startswith("runyard_")}
    assert {name for name in ours - named if not name.endswith("_created")} == set()


def test_a_label_has_a_bounded_set_of_values():
    label = Bounded()
    assert label("typo", proven=False) == "other"
    assert len({label(f"model-{number}") for number in range(1000)}) == MAX_LABEL_VALUES + 1
    assert label("model-0", proven=False) == "model-0"
