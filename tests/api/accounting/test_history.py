import secrets

from tests.support.steps import DONE, HOLD, say


def found(caller, **filters):
    return [run["id"] for run in caller.get("/runs", **filters)["data"]]


def test_runs_are_found_by_each_filter(tenant, new_tenant):
    long = secrets.token_hex(3000)
    labels = {"ticket": "T-9", "n": 7, "urgent": True, "a.b": "x\0\\u0000", long: long}
    tenant.put("/profiles/triage", {"options": {"model": "claude-haiku-4-5"}})
    first = tenant.run([DONE], user="ann", metadata=labels, profile="triage")
    second = tenant.run([DONE | {"faults": [400]}], metadata={"ticket": "T-90", "n": 7})
    middle = second.get()["created_at"]

    of_first = [{"status": "succeeded"}, {"session_id": first.session_id}, {"user": "ann"}, {"until": middle}]
    of_first += [{"model": "claude-haiku-4-5"}, {"profile": "triage"}, {"metadata.ticket": "T-9", "metadata.n": "7"}]
    of_first += [{"metadata.urgent": "true"}, {"metadata.a.b": labels["a.b"]}, {f"metadata.{long}": long}]
    for filters in of_first:
        assert found(tenant, **filters) == [first.id], filters
    assert found(tenant, since=middle) == found(tenant, status="failed") == [second.id]
    assert found(tenant, **{"metadata.n": 7}) == [second.id, first.id]
    assert found(new_tenant(), **{"metadata.n": 7}) == found(tenant, **{"metadata.n": 8}) == []


def test_text_search_finds_whole_words_of_prompts_and_results(tenant, new_tenant):
    ended = tenant.run(
        [say("The café's\nrefund \0 went through. 退款已完成")], prompt="Look at src/Billing_rules.py, 100% of it."
    )
    running = tenant.submit([DONE | HOLD], prompt="Look at the invoices.")
    for text in ("billing", "REFUND", "café", "src/billing_rules.py refund", "100%", "退款", "'refund' & (it)"):
        assert found(tenant, q=text) == [ended.id], text
    for text in ("bill", "refund invoices", "subtype", "退货"):
        assert found(tenant, q=text) == [], text
    assert found(tenant, q="look") == found(tenant, q="") == [running.id, ended.id]
    first = tenant.get("/runs", q="look", limit=1)
    assert found(tenant, q="look", cursor=first["next"]) == found(tenant, q="look", status="succeeded") == [ended.id]
    assert found(new_tenant(), q="look") == []
    running.cancel()


def test_a_cursor_holds_while_runs_arrive(tenant):
    ids = [tenant.submit([DONE], metadata={"batch": 1}).id for _ in range(3)]
    first = tenant.get("/runs", limit=2, **{"metadata.batch": 1})
    tenant.submit([DONE], metadata={"batch": 1})
    rest = tenant.get("/runs", limit=2, cursor=first["next"], **{"metadata.batch": 1})
    assert [run["id"] for run in first["data"] + rest["data"]] == ids[::-1]
    assert rest["next"] is None


def test_text_in_an_export_is_never_a_formula(tenant, read_csv):
    run = tenant.run([say(' -2+3,"x"\r\n=4')], {"model": "claude-haiku-4-5"}, prompt="=SUM(A1:A9)", user="@ann")
    [row] = read_csv(tenant, "/runs")
    assert row["prompt"].startswith("'=SUM(A1:A9)")
    assert (row["user"], row["result.result"]) == ("'@ann", '\' -2+3,"x"\r\n=4')
    assert (row["id"], row["cost_usd"], row["usage.input_tokens"], row["error.code"]) == (run.id, "0.0002", "100", "")
