import random
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa

from app.store import rollups, runs, search, sessions, spend, usage
from app.store.database import Transaction
from app.store.engines import create_engine, database_url
from app.store.labels import labels
from app.store.migrate import migrate
from app.store.tables import NANOS, ledger, new_id, now

START = datetime(2026, 1, 29, tzinfo=UTC)


@pytest.fixture
def transaction(new_database, tmp_path):
    engine = create_engine(database_url(new_database(), tmp_path), 1)
    with engine.connect() as connection:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("SET timezone = 'Pacific/Auckland'")
        migrate(Transaction(connection))
        yield Transaction(connection)
    engine.dispose()


@pytest.fixture
def requests(transaction):
    """Five days around the end of a month. Half of the requests are written after the rest were rolled up."""
    chance, rows = random.Random(1), []
    for number in range(300):
        at, run = START + timedelta(hours=chance.randrange(120)), chance.randrange(12)
        state = chance.choice(["settled", "settled", "unconfirmed", "open"])
        owner = {"tenant": "ab"[run % 2], "user": [None, "ann", "bob"][run % 3], "profile": [None, "p"][run // 6]}
        money = {"state": state, "reserved": 1000, "cost": chance.randrange(1000) * (state == "settled")}
        ids = {
            "id": f"use_{round(at.timestamp()) * 10**6:013x}{number:012x}",
            "run_id": f"r{run}",
            "session_id": f"s{run}",
        }
        rows.append(ids | owner | money | {"model": chance.choice("xy"), "purpose": "turn", "at": at})
    for batch in (rows[:75], rows[75:150]):
        transaction.execute(ledger.insert(), batch)
        assert rollups.roll_up(transaction) == sum(row["state"] != "open" for row in batch)
    transaction.execute(ledger.insert(), rows[150:])
    transaction.execute(
        labels.insert(),
        [{"run_id": f"r{n}", "key": "k", "tenant": "ab"[n % 2], "value": ["", "v"][n // 4]} for n in range(8)],
    )
    labelled = {f"r{n}": ["", "v"][n // 4] for n in range(8)}
    return [row | {"day": f"{row['at']:%F}", "metadata.k": labelled.get(row["run_id"])} for row in rows]


def test_any_period_and_grouping_sums_to_what_the_requests_cost(transaction, requests):
    chance = random.Random(2)
    for _ in range(60):
        since, until = (
            chance.choice([None, START + timedelta(hours=6 * n)]) for n in sorted(chance.sample(range(21), 2))
        )
        groups = chance.sample([*usage.GROUPS, "metadata.k"], chance.randrange(1, 4))
        name, value = chance.choice(
            [("model", "x"), ("user", "ann"), ("profile", "p"), ("session_id", "s2"), ("metadata.k", "v")]
        )
        tenant = chance.choice(["a", None])
        narrowed = {"metadata": {"k": value}} if name == "metadata.k" else {name: value}
        expected = Counter()
        for row in requests:
            inside = (since or START) <= row["at"] and (not until or row["at"] < until)
            if inside and row["state"] != "open" and row[name] == value and tenant in (None, row["tenant"]):
                expected[tuple(row[group] for group in groups)] += row["cost"] + 1000 * (row["state"] == "unconfirmed")

        wanted, found = usage.UsageFilter(tenant, since=since, until=until, **narrowed), []
        while page := usage.page(transaction, wanted, groups, found[-1][0] if found else (), 7):
            found += [(tuple(row[: len(groups)]), row.cost + row.unconfirmed) for row in page]
        assert (dict(found), len(found)) == (dict(expected), len(expected)), (wanted, groups)


def test_a_request_with_no_price_is_still_counted_once_it_is_rolled_up(transaction):
    row = {"id": new_id("use"), "tenant": "a", "run_id": "r", "session_id": "s", "model": "x", "purpose": "turn"}
    transaction.execute(ledger.insert(), row | {"state": "settled", "reserved": 0, "cost": None, "at": now()})
    assert rollups.roll_up(transaction) == 1
    for groups in ([], ["user"]):
        assert [row.unpriced for row in usage.page(transaction, usage.UsageFilter("a"), groups, (), 9)] == [1]


def test_a_budget_counts_its_own_period_in_utc(transaction, requests):
    at = datetime(2026, 2, 2, 23, tzinfo=UTC)
    month, day = spend.caps("a", {"monthly_usd": 1, "user_daily_usd": 1}, "ann", at)
    for cap, counts in [
        (month, lambda row: row["at"].month == 2),
        (day, lambda row: row["day"] == "2026-02-02" and row["user"] == "ann"),
    ]:
        rows = [row for row in requests if row["tenant"] == "a" and counts(row)]
        states = Counter(row["state"] for row in rows)
        standing = spend.standing(transaction, cap)
        assert standing.spent == sum(row["cost"] for row in rows) + 1000 * states["unconfirmed"]
        assert standing.reserved == 1000 * states["open"]
    assert (month.resets_at, day.resets_at) == (datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 2, 3, tzinfo=UTC))


def test_the_views_agree_with_the_ledger_and_have_their_documented_columns(transaction, requests):
    total = pytest.approx(sum(row["cost"] for row in requests) / NANOS)
    for view in ("report_usage", "report_requests"):
        assert float(transaction.execute(sa.text(f"SELECT sum(cost_usd) FROM {view}")).scalar()) == total

    manual = (Path(__file__).parents[2] / "docs/history.md").read_text()
    documented = dict(re.findall(r"^\| `(report_\w+)` \|[^|]*\|(.*)\|$", manual, re.MULTILINE))
    assert set(documented) == set(sa.inspect(transaction.connection).get_view_names())
    for view, columns in documented.items():
        assert list(transaction.execute(sa.text(f"SELECT * FROM {view}")).keys()) == re.findall(r"`(\w+)`", columns)
    [example] = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    assert len(transaction.execute(sa.text(example)).all()) == 5


@pytest.mark.parametrize("filters", [{}, {"status": "queued"}, {"metadata": {"team": "red"}}])
def test_a_search_reaches_past_the_recent_runs(transaction, monkeypatch, filters):
    monkeypatch.setattr(search, "RECENT_RUNS", 3)
    monkeypatch.setattr(search, "RECENT_FILTERED_RUNS", 3)
    fields = {"status": "queued", "model": "m", "priority": 0, "first_seq": 1, "warnings": [], "plan": {}}
    fields |= {"session_id": "s", "metadata": {"team": "red"}, "created_at": now()}
    expected = []
    for number in range(20):
        run_id, tenant, prompt = new_id("run"), "ab"[number % 2], "hay" if number % 3 else "a needle"
        runs.create(transaction, id=run_id, tenant=tenant, prompt=prompt, **fields)
        if tenant == "a" and "needle" in prompt:
            expected.insert(0, run_id)

    wanted, found = search.RunFilter(q="needle", **filters), []
    while page := search.runs_page(transaction, "a", wanted, found[-1] if found else None, 2):
        found += [run.id for run in page]
    assert found == expected

    sessions.delete(transaction, "s")
    assert search.runs_page(transaction, "a", wanted, None, 2) == []
