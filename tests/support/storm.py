"""Runs with approvals and edits go through nginx to three nodes, while those and Postgres fail. Asserts as it goes."""

import itertools
import random
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import httpx

from app.demo.stream import read_events
from app.protocol.log import ENDED
from tests.support.caller import assert_nothing_rejected
from tests.support.cluster import freeze, thaw
from tests.support.steps import DONE, call
from tests.support.waiting import wait_until

AT_ONCE = 12
EDITS = 4
OPTIONS = {
    "can_use_tool": {"type": "client"},
    "allowed_tools": ["Bash"],
    "settings": {"permissions": {"ask": ["Write"]}},
}
STEPS = [
    *(call("Bash", command=f"echo {n} >> log; sleep 0.05") for n in range(EDITS // 2)),
    call("Write", file_path="approved", content="yes"),
    *(call("Bash", command=f"echo {n} >> log") | {"delay_ms": 50} for n in range(EDITS // 2, EDITS)),
    DONE,
]


@dataclass
class Outcome:
    runs: int = 0
    faults: int = 0
    recovered: int = 0
    unknown_outcomes: int = 0
    takeovers_s: list = field(default_factory=list)


def storm(cluster, postgres, *, runs, seed, faults):
    """`faults` are spread evenly over the runs."""
    chance, outcome = random.Random(seed), Outcome()
    nodes = [cluster.add(start=False, heartbeat_s=1, park_after_s=0.2) for _ in range(3)]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(lambda node: node.start(), nodes))
        caller = cluster.behind_nginx(read_timeout_s=3)
        plays = []
        for fault in faults:
            batch = [pool.submit(_play, caller, f"run-{len(plays) + n}") for n in range(runs // len(faults))]
            plays += batch
            batch[len(batch) // 4].result()
            _strike(cluster, postgres, chance.choice(nodes), fault, outcome)
        plays += [pool.submit(_play, caller, f"run-{n}") for n in range(len(plays), runs)]
        for events in (play.result() for play in plays):
            outcome.runs += 1
            outcome.recovered += any(event.get("subtype") == "recovered" for event in events)
            outcome.unknown_outcomes += sum(event.get("outcome") == "unknown" for event in events)
    assert cluster.query("SELECT status, count(*) FROM runs GROUP BY status") == [("succeeded", runs)]
    return outcome


def _strike(cluster, postgres, node, fault, outcome):
    outcome.faults += 1
    if fault == "postgres":
        return postgres.restart()
    node_id, began = (node.data_dir / "node-id").read_text().strip(), time.monotonic()
    node.kill() if fault == "kill" else freeze(node)
    wait_until(lambda: not cluster.query("SELECT 1 FROM nodes WHERE id = :id", id=node_id), "the takeover")
    outcome.takeovers_s.append(time.monotonic() - began)
    return node.start() if fault == "kill" else thaw(node)


def _insist(caller, method, path, **arguments):
    """What a careful caller does: it tries again until it has a real answer."""

    def answered():
        with suppress(httpx.TransportError):
            response = caller.http.request(method, path, **arguments)
            return response.status_code not in (502, 503, 504) and [response]

    [response] = wait_until(answered, f"{method} {path}")
    assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
    return response


def _watch(caller, run_id):
    seen = []
    for _ in range(2000):
        headers = {"last-event-id": str(seen[-1][0])} if seen else {}
        with (
            suppress(httpx.TransportError),
            caller.http.stream("GET", f"/runs/{run_id}/events", headers=headers) as stream,
        ):
            for event_id, event in read_events(stream) if stream.is_success else ():
                seen.append((int(event_id), event))
                if event["type"] == "request":
                    _insist(caller, "POST", f"/runs/{run_id}/requests/{event['id']}", json={"behavior": "allow"})
                if event["type"] == "run" and event["status"] in ENDED:
                    return seen
        time.sleep(0.05)
    raise AssertionError(f"{run_id} never ended")


def _play(caller, key):
    script, body = caller.prepare(STEPS, OPTIONS)
    run = _insist(caller, "POST", "/runs", json=body, headers={"idempotency-key": key}).json()
    seen = _watch(caller, run["id"])
    events = [event for _, event in seen]

    stored = _insist(caller, "GET", f"/runs/{run['id']}/events", headers={"accept": "application/json"}).json()["data"]
    assert [event_id for event_id, _ in seen] == [event["event_id"] for event in stored]
    assert [event["subtype"] for event in events if event["type"] == "result"] == ["success"]
    assert sum(event["type"] == "request" for event in events) == 1
    assert_nothing_rejected(script)
    _check_workspace(caller, run["session_id"], events)
    return events


def _check_workspace(caller, session_id, events):
    """Each edit that the log claims is there, and none is there twice."""
    blocks = [block for event in events if event["type"] == "assistant" for block in event["message"]["content"]]
    outcomes = (event["outcome"] for event in events if "outcome" in event)
    done = [block["input"] for block, outcome in zip(blocks, outcomes, strict=False) if outcome == "succeeded"]
    files = {file["path"] for file in _insist(caller, "GET", f"/sessions/{session_id}/files").json()["data"]}
    lines = Counter(_insist(caller, "GET", f"/sessions/{session_id}/files/log").text.split() if "log" in files else ())
    claimed = itertools.chain.from_iterable(re.findall(r"echo (\d)", given.get("command", "")) for given in done)
    assert set(claimed) <= lines.keys() and set(lines.values()) <= {1}, (lines, done)
    assert "approved" in files or not any("file_path" in given for given in done)
