"""Many runs, each with 8 subagents, race for one tenant's budget while their nodes are killed.

    python -m bench.budgets [--runs 50] [--kills 3] [--postgres]

With --postgres there are two nodes. It fails if the budget is passed, or if the ledger differs from the model's bill.
"""

import argparse
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from app.protocol.log import ENDED
from app.scripted.client import ScriptedModel, scripted_model
from tests.support.forked import ForkedService
from tests.support.postgres import Postgres
from tests.support.steps import DONE, call, together
from tests.support.waiting import wait_until

SUBAGENTS = 8
MODELS = "[models.sonnet]\nmax_output = 2000\nprice = {input = 1, output = 10}"
SLOW = {"usage": {"input_tokens": 1000, "output_tokens": 900}, "delay_ms": 100}
USD_A_RUN = Decimal("0.30")
"""A whole run makes 34 requests of a cent each."""


@dataclass(frozen=True)
class Books:
    limit: Decimal
    billed: Decimal
    cost: Decimal
    unconfirmed: Decimal
    cost_of_runs: Decimal
    requests: int
    endings: Counter[str]
    next_post: int

    def check(self) -> None:
        assert self.cost + self.unconfirmed <= self.limit, f"the ledger passed the limit: {self}"
        assert self.cost <= self.billed <= self.cost + self.unconfirmed, f"the ledger differs from the bill: {self}"
        assert self.cost == self.cost_of_runs, f"the runs do not add up to the usage: {self}"
        assert self.endings["max_budget_usd"] and self.next_post == 402, f"the budget was not used up: {self}"


def race(model: ScriptedModel, runs: int, kills: int, database_url: str | None) -> Books:
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (home / "models.toml").write_text(MODELS)
        settings = {"models_file": home / "models.toml", "max_runs": runs, "database_url": database_url}
        if database_url:
            settings["blob_url"] = (home / "blobs").as_uri()
        nodes = [stack.enter_context(ForkedService(model, **settings)).start() for _ in range(2 if database_url else 1)]

        limit = runs * USD_A_RUN
        tenant = nodes[0].post("/tenants", {"name": "racing", "limits": {"monthly_usd": float(limit)}})
        caller = nodes[0].with_key(nodes[0].post(f"/tenants/{tenant['id']}/keys", {"scopes": ["run", "read"]})["key"])
        child = model.script([*[call("Glob", pattern="*") | SLOW] * 3, DONE | SLOW], record=False)
        task = call("Agent", description="work", prompt=f"Work. {child.marker}", run_in_background=False)
        parent = model.script([together(*[task] * SUBAGENTS) | SLOW | {"hold": True}, DONE | SLOW], record=False)
        options = {"model": "sonnet", "allowed_tools": ["Agent"]}
        for _ in range(runs):
            caller.submit(parent, options)
        parent.release()

        def listed() -> list[dict]:
            return caller.get("/runs", limit=1000)["data"]

        def over() -> bool:
            return all(run["status"] in ENDED for run in listed())

        for kill in range(kills):
            due = (kill + 1) * runs * 4
            wait_until(lambda due=due: len(child.requests()) >= due or over(), "requests to cut off", timeout=600)
            nodes[kill % len(nodes)].kill()
            nodes[kill % len(nodes)].start()
        wait_until(over, "the runs to end", timeout=600)

        bills = [request["billed"] for script in (parent, child) for request in script.requests() if request["billed"]]
        [usage] = caller.get("/usage")["data"]
        return Books(
            limit=limit,
            billed=Decimal(sum(bill["input_tokens"] + 10 * bill["output_tokens"] for bill in bills)) / 10**6,
            cost=Decimal(str(usage["cost_usd"])),
            unconfirmed=Decimal(str(usage["unconfirmed_usd"])),
            cost_of_runs=sum(Decimal(str(run["cost_usd"])) for run in listed()),
            requests=len(bills),
            endings=Counter(run["result"]["terminal_reason"] for run in listed()),
            next_post=caller.http.post("/runs", json={"prompt": "More.", "options": options}).status_code,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--kills", type=int, default=3)
    parser.add_argument("--postgres", action="store_true")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        url = stack.enter_context(Postgres()).new_database() if arguments.postgres else None
        books = race(stack.enter_context(scripted_model()), arguments.runs, arguments.kills, url)
    for name, value in vars(books).items():
        print(f"{name:18} {value}")
    books.check()


if __name__ == "__main__":
    main()
