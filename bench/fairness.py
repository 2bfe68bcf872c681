"""A quiet tenant beside a loud one: python -m bench.fairness [--backlog N] [--runs N] [--postgres]

The loud tenant has a long queue, and one run that floods its shell's output and its stream. The quiet tenant's runs
stream a delta every 20 ms, first alone and then beside it.
"""

import argparse
import statistics
import threading
import time
from contextlib import ExitStack
from datetime import datetime
from itertools import pairwise

from app.scripted.client import scripted_model
from tests.support.postgres import Postgres
from tests.support.service import Service
from tests.support.steps import call

SLOTS = 4
STEADY = {"text": "x" * 50, "chunk_chars": 1, "chunk_delay_ms": 20}
BACKLOG_STEP = {"text": "done", "delay_ms": 500}
FLOOD = call("Bash", command="yes | head -c 50M") | {"text": "flood " * 5000, "chunk_chars": 8}
STREAMING = {"include_partial_messages": True}


def new_tenant(service, name):
    tenant = service.post("/tenants", {"name": name})
    return service.with_key(service.post(f"/tenants/{tenant['id']}/keys")["key"])


def play(quiet):
    """The run, and the gaps between its deltas in milliseconds."""
    _, body = quiet.prepare([STEADY], STREAMING)
    arrivals = []
    for event in quiet.stream("/runs", body):
        if event["type"] == "stream_event" and event["event"]["type"] == "content_block_delta":
            arrivals.append(time.monotonic())
    assert event["status"] == "succeeded", event
    return quiet.get(f"/runs/{event['run_id']}"), [(b - a) * 1000 for a, b in pairwise(arrivals)]


def moment(run, name):
    return datetime.fromisoformat(run[name]).timestamp()


def report(label, played, others):
    spans = [(moment(run, "created_at"), moment(run, "started_at")) for run, _ in played]
    waits = [(started - created) * 1000 for created, started in spans]
    starts = [moment(run, "started_at") for run in others if run["started_at"]]
    overtaken = sum(created < start < started for created, started in spans for start in starts)
    gaps = sorted(gap for _, gaps in played for gap in gaps)
    figures = (statistics.median(waits), max(waits), overtaken, statistics.median(gaps), gaps[len(gaps) * 99 // 100])
    print(f"{label:<10}" + "".join(f"{figure:>12.0f}" for figure in (*figures, gaps[-1])))


def every_run(caller):
    page = caller.get("/runs", limit=1000)
    yield from page["data"]
    while page["next"]:
        page = caller.get("/runs", limit=1000, cursor=page["next"])
        yield from page["data"]


def main(backlog, runs, postgres):
    with ExitStack() as stack:
        url = stack.enter_context(Postgres()).new_database() if postgres else None
        model = stack.enter_context(scripted_model())
        service = stack.enter_context(Service(model, database_url=url, max_runs=SLOTS)).start()
        quiet, loud = new_tenant(service, "quiet"), new_tenant(service, "loud")
        alone = [play(quiet) for _ in range(runs)]

        flood_script = model.script([FLOOD] * 1000, record=False, strict=False)
        flood = loud.submit(flood_script, STREAMING | {"allowed_tools": ["Bash"]})
        watched = []
        viewer = threading.Thread(
            target=lambda: watched.append(sum(1 for _ in loud.stream(f"/runs/{flood.id}/events")))
        )
        script = model.script([BACKLOG_STEP | {"hold": True}], record=False)
        # Enough that `backlog` of them are still queued at the end.
        for _ in range(backlog + 20 * runs):
            loud.submit(script)
        script.release()
        viewer.start()
        beside = [play(quiet) for _ in range(runs)]
        others = list(every_run(loud))
        assert flood.status == "running", flood.error
        flood.cancel()
        viewer.join()

    columns = ("wait p50", "wait max", "overtaken", "gap p50", "gap p99", "gap max")
    print(f"{'ms':<10}" + "".join(f"{column:>12}" for column in columns))
    report("alone", alone, [])
    report("beside", beside, others)
    queued = sum(run["status"] == "queued" for run in others)
    print(f"{SLOTS} slots. {queued} runs were still queued, and the flood's viewer got {watched[0]} events.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backlog", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--postgres", action="store_true")
    main(**vars(parser.parse_args()))
