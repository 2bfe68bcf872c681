"""What waiting runs cost: python -m bench.waiting [--runs N]"""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from app.scripted.client import scripted_model
from tests.support.faults import ALLOW, CLIENT
from tests.support.processes import pss_mb
from tests.support.service import Service
from tests.support.steps import DONE, call

STEPS = [call("Write", file_path="a.txt", content="approved"), DONE]
WARM_UP, SAMPLES, CALLERS = 100, 30, 4


def footprint(service: Service) -> tuple[int, float]:
    time.sleep(1)
    pids = [service.process.pid, *service.descendants()]
    return len(pids), pss_mb(pids)


def latencies_ms(service: Service) -> tuple[float, float]:
    """From the POST that starts a run, and from the one that answers it, until the model has the next request."""
    starts, wake_ups = [], []
    for _ in range(SAMPLES):
        script, body = service.prepare(STEPS, {"can_use_tool": CLIENT})
        posted = time.time()
        run = service.post("/runs?wait=60", body)
        time.sleep(0.2)
        answered = time.time()
        service.post(f"/runs/{run['id']}/requests/{run['requests'][0]['id']}", ALLOW)
        statuses = [event["status"] for event in service.stream(f"/runs/{run['id']}/events") if event["type"] == "run"]
        assert statuses[2:] == ["waiting", "queued", "running", "succeeded"], f"the run did not park: {statuses}"
        first, second = script.requests()
        starts.append(first["at"] - posted)
        wake_ups.append(second["at"] - answered)
        time.sleep(0.1)
    return statistics.median(starts) * 1000, statistics.median(wake_ups) * 1000


def main(runs: int) -> None:
    with scripted_model() as model, Service(model, park_after_s=0) as service, ThreadPoolExecutor(CALLERS) as pool:
        _, body = service.start().prepare(model.script(STEPS, record=False), {"can_use_tool": CLIENT})
        http = httpx.Client(base_url=service.url, headers=service.http.headers, timeout=90, trust_env=False)

        def park(count: int) -> None:
            statuses = pool.map(lambda _: http.post("/runs?wait=60", json=body).json()["status"], range(count))
            assert set(statuses) == {"waiting"}

        print(f"{'waiting runs':>12}{'processes':>11}{'memory MB':>11}{'start ms':>10}{'wake-up ms':>12}")
        for count, total in ((WARM_UP, WARM_UP), (runs, WARM_UP + runs)):
            park(count)
            start_ms, wake_up_ms = latencies_ms(service)
            processes, memory_mb = footprint(service)
            print(f"{total:>12}{processes:>11}{memory_mb:>11.1f}{start_ms:>10.1f}{wake_up_ms:>12.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    main(parser.parse_args().runs)
