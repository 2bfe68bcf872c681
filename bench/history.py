"""Times the first page of each list and filter, and a month's usage, over HTTP on a large Postgres.

    python -m bench.history [--runs 1000000] [--days 180]

Each run has ten audit rows and five model requests. Nine in ten belong to one tenant, which is the one that asks.
"""

import argparse
import statistics
import time
from datetime import UTC, datetime, timedelta

import psycopg

from tests.support.postgres import Postgres
from tests.support.service import Service

TOKENS = "input_tokens, output_tokens, cache_read_input_tokens, cache_creation_input_tokens, web_search_requests"
SUMS = ", ".join(["count(*)", *(f"sum({name})" for name in TOKENS.split(", ")), "sum(cost), 0, 0"])
MEASURES = f"requests, {TOKENS}, cost, unconfirmed, unpriced"

# Whatever is rare belongs to the oldest runs, where a scan from the newest would find it last.
FILL = f"""
CREATE FUNCTION pg_temp.id(prefix text, at timestamptz, n int) RETURNS text LANGUAGE sql
RETURN prefix || '_' || lpad(to_hex((date_part('epoch', at) * 1e6)::bigint), 13, '0') || lpad(to_hex(n), 12, '0');

CREATE TEMP TABLE seed AS
SELECT n, at, pg_temp.id('run', at, n) AS run_id, md5((n / 3)::text)::uuid::text AS session_id,
       CASE WHEN n / 3 % 10 = 9 THEN 'other' ELSE 'default' END AS tenant,
       CASE WHEN n < 3 THEN 'rare' ELSE 'user-' || n / 3 % 4999 END AS "user",
       CASE WHEN n < 3 THEN 'rare' ELSE 'model-' || n % 3 END AS model,
       CASE WHEN n < 3 THEN 'rare' WHEN n % 2 = 0 THEN 'profile-' || n % 7 END AS profile
FROM generate_series(0, {{runs}} - 1) AS n,
     LATERAL (SELECT now() - interval '{{days}} days' * (1 - n::float / {{runs}}) - interval '1 minute' AS at) AS time;

INSERT INTO runs (id, tenant, session_id, status, "user", model, profile, priority, first_seq, last_seq, news_seq,
                  attempt, cancelled, active_s, created_at, started_at, ended_at, metadata, warnings, plan, prompt,
                  result)
SELECT run_id, tenant, session_id, CASE WHEN n < 3 THEN 'cancelled' WHEN n % 20 = 0 THEN 'failed' ELSE 'succeeded' END,
       "user", model, profile, 0, n % 3 * 50, n % 3 * 50 + 49, 0, 1, false, 9, at, at, at + interval '9 s',
       json_build_object('ticket', 'T-' || n, 'team', 'team-' || n % 23), '[]',
       json_build_object('options', json_build_object('model', model), 'timeout_s', 3600),
       format('Fix the failing test in module%s of area%s for order%s, then say what was wrong.', n % 997, n % 53, n),
       json_build_object('subtype', 'success', 'result', format('The parser dropped field%s. It passes now.', n % 211))
FROM seed;

INSERT INTO ledger (id, tenant, run_id, session_id, "user", profile, model, purpose, state, reserved, cost, {TOKENS},
                    duration_ms, at, rolled_up)
SELECT pg_temp.id('use', at, turn), tenant, run_id, session_id, "user", profile, model, 'turn', 'settled', 500000000,
       9000000 + n % 1000, 1000, 300, 8000, 500, 0, 1500, at, n < {{runs}} - 100
FROM seed, generate_series(1, 5) AS turn;

INSERT INTO run_usage (tenant, day, model, profile, run_id, "user", {MEASURES})
SELECT tenant, date(at AT TIME ZONE 'UTC'), model, coalesce(profile, ''), run_id, "user", {SUMS}
FROM ledger WHERE rolled_up GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 5;

INSERT INTO day_usage (tenant, day, model, profile, {MEASURES})
SELECT tenant, date(at AT TIME ZONE 'UTC'), model, coalesce(profile, ''), {SUMS}
FROM ledger WHERE rolled_up GROUP BY 1, 2, 3, 4;

INSERT INTO audit (id, tenant, kind, run_id, session_id, "user", agent, call_id, tool, decision, step, detail, outcome,
                   duration_ms, at, input)
SELECT pg_temp.id('aud', at, call), tenant, CASE WHEN n < 3 AND call = 1 THEN 'egress' ELSE 'tool' END, run_id,
       session_id, "user", '', 'toolu_' || call,
       CASE WHEN n < 3 THEN 'rare' ELSE (ARRAY['Read', 'Bash', 'Edit', 'Grep'])[1 + call % 4] END,
       CASE WHEN n % 100 = 0 AND call = 5 THEN 'deny' ELSE 'allow' END, 'rule', 'Read', 'succeeded', 3, at,
       json_build_object('file_path', 'src/module' || call || '.py')
FROM seed, generate_series(1, 10) AS call;
"""

# Building an index once is far quicker than keeping it up through ten million inserts.
DEFERRED_INDEXES = """
SELECT indexname, indexdef FROM pg_indexes
WHERE tablename IN ('audit', 'ledger', 'labels', 'run_words') AND indexname NOT LIKE '%pkey'
"""


def fill(url: str, runs: int, days: int) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("SET maintenance_work_mem = '1GB'; SET work_mem = '512MB'")
        indexes = connection.execute(DEFERRED_INDEXES).fetchall()
        connection.execute("; ".join(f"DROP INDEX {name}" for name, _ in indexes))
        connection.execute(FILL.format(runs=runs, days=days))
        connection.execute("; ".join(definition for _, definition in indexes))
        connection.execute("VACUUM ANALYZE")


def lists(service: Service, days: int) -> list[str]:
    [oldest] = service.get("/runs", **{"metadata.ticket": "T-1"})["data"]
    middle = datetime.now(UTC) - timedelta(days=days / 2)
    shared = [
        *("", "user=user-7", "user=rare", "user=nobody", f"session_id={oldest['session_id']}", "session_id=none"),
        *(f"until={middle:%F}", f"since={middle:%F}&until={middle:%F}T00:30:00", "since=2200-01-01"),
    ]
    of_runs = [
        *("status=succeeded", "status=failed", "status=cancelled", "status=waiting"),
        *("model=model-1", "model=rare", "model=none", "profile=profile-2", "profile=rare", "profile=none"),
        *("metadata.team=team-3", "metadata.ticket=T-1", "metadata.ticket=none", "metadata.none=none"),
        *("q=failing", "q=area7", "q=field7", "q=module7", "q=order1", "q=absent", "q=failing+order1"),
        *("q=area7+field7", "q=failing&user=rare", f"q=failing&until={middle:%F}", "q=failing&status=cancelled"),
        *(
            "q=absent&status=succeeded",
            "q=module7&status=failed",
            "q=area7&metadata.team=team-3",
            "q=area7&model=model-1",
        ),
        *("status=failed&user=user-7", "metadata.team=team-3&status=failed"),
        "metadata.ticket=T-1&metadata.team=team-1",
    ]
    of_audit = [
        *(f"run_id={oldest['id']}", "run_id=none", "tool=Bash", "tool=rare", "tool=none", "decision=allow"),
        *("decision=deny", "kind=tool", "kind=egress", "kind=change", "tool=Bash&decision=deny"),
    ]
    return [f"/runs?{query}" for query in shared + of_runs] + [f"/audit?{query}" for query in shared + of_audit]


def sums() -> list[str]:
    start = datetime.now(UTC) - timedelta(days=31)
    month = f"since={start:%F}"
    groups = ["", "day", "model", "profile", "tenant", "user", "day,model,user", "metadata.team", "metadata.ticket"]
    return [
        *(f"/usage?{month}&group_by={group}" for group in groups),
        f"/usage?{month}&group_by=day&user=user-7",
        f"/usage?{month}&group_by=day&metadata.team=team-3",
        f"/usage?{month}T12:00:00&until={start + timedelta(days=30):%F}T12:00:00&group_by=day,model",
    ]


def report(service: Service, paths: list[str], target_ms: int) -> None:
    for path in paths:
        times = []
        for _ in range(7):
            began = time.perf_counter()
            response = service.http.get(path).raise_for_status()
            times.append((time.perf_counter() - began) * 1000)
        median, rows = statistics.median(times), len(response.json()["data"])
        verdict = "" if median < target_ms else f"  over {target_ms} ms"
        print(f"{median:8.1f} {min(times):8.1f} {times[0]:8.1f} {rows:5}  {path}{verdict}", flush=True)


def measure(service: Service, days: int) -> None:
    print("  median    least    first  rows  (ms)")
    report(service, lists(service, days), 50)
    report(service, sums(), 500)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--days", type=int, default=180, help="over which the runs are spread")
    arguments = parser.parse_args()
    with Postgres() as postgres, Service(None, database_url=(url := postgres.new_database())) as service:
        service.start().stop()
        fill(url, arguments.runs, arguments.days)
        measure(service.start(), arguments.days)


if __name__ == "__main__":
    main()
