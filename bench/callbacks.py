"""What a callback adds to a turn: `python -m bench.callbacks`.

A turn is the time between two model requests, and includes the round trip of a caller that answers at once. CPU is that
of the service and its workers alone, so it says more on a busy machine.
"""

from itertools import pairwise
from statistics import median

import httpx

from app.protocol.base import Json
from app.scripted.client import scripted_model
from tests.support.processes import cpu_ms
from tests.support.service import Service
from tests.support.steps import DONE, HOLD, call

TURNS = 100
ROUNDS = 2

CLIENT = {"type": "client"}
READ = call("Read", file_path="a.txt")
SHOP = {"type": "sdk", "handler": CLIENT, "tools": [{"name": "find", "input_schema": {"type": "object"}}]}
KINDS: dict[str, tuple[Json, Json]] = {
    "No callback": (READ, {}),
    "PreToolUse hook": (READ, {"hooks": {"PreToolUse": [{"hooks": [CLIENT]}]}}),
    "Approval": (READ, {"can_use_tool": CLIENT, "settings": {"permissions": {"ask": ["Read"]}}}),
    "Custom tool": (call("mcp__shop__find"), {"mcp_servers": {"shop": SHOP}, "allowed_tools": ["mcp__shop"]}),
}
ANSWERS = {"hook": {}, "permission": {"behavior": "allow"}, "tool": {"content": [{"type": "text", "text": "found"}]}}


def measure(service: Service, http: httpx.Client, step: Json, options: Json) -> tuple[float, float]:
    """A turn's median time and mean CPU, in ms. The first and last replies are held while the CPU is read."""
    script = service.model.script([step | HOLD, *[step] * (TURNS - 1), DONE | HOLD], record=False, strict=False)
    run = service.submit(script, options, {"a.txt": "apple\n"})
    run.wait_for_model()
    pids, results = [service.process.pid, *service.descendants()], 0
    cpu = -cpu_ms(pids)
    script.release(0)
    for event in service.stream(f"/runs/{run.id}/events"):
        if event["type"] == "request":
            http.post(f"/runs/{run.id}/requests/{event['id']}", json=ANSWERS[event["kind"]]).raise_for_status()
        elif event["type"] == "user" and (results := results + 1) == TURNS:
            cpu += cpu_ms(pids)
            script.release()
    assert run.status == "succeeded"
    return 1000 * median(later["at"] - earlier["at"] for earlier, later in pairwise(script.requests())), cpu / TURNS


def main() -> None:
    with scripted_model() as model, Service(model) as service:
        service.start()
        with httpx.Client(base_url=service.url, headers=service.http.headers, trust_env=False) as http:
            rounds = [[measure(service, http, *kind) for kind in KINDS.values()] for _ in range(ROUNDS)]
    best = [[min(figures) for figures in zip(*each, strict=True)] for each in zip(*rounds, strict=True)]
    print("| | Turn, ms | Added | CPU, ms | Added |\n|---|---|---|---|---|")
    for name, (turn, cpu) in zip(KINDS, best, strict=True):
        print(f"| {name} | {turn:.1f} | {turn - best[0][0]:.1f} | {cpu:.1f} | {cpu - best[0][1]:.1f} |")


if __name__ == "__main__":
    main()
