"""Schedules a weekly report with a fixed shape and a budget, and runs it once now. It starts paused.

Usage: python examples/scheduled_report.py
"""

import json
import os

import httpx

ORDERS = "day,product,units,price\nMon,kettle,4,30\nTue,toaster,2,45\nThu,kettle,1,30\n"

REPORT = {
    "type": "object",
    "properties": {"revenue": {"type": "number"}, "best_seller": {"type": "string"}, "summary": {"type": "string"}},
    "required": ["revenue", "best_seller", "summary"],
    "additionalProperties": False,
}

RUN = {
    "prompt": "Write the weekly sales report from orders.csv.",
    # Real data would come from `workspace.git`, or from an MCP server. Add a `webhook` to be sent each report.
    "workspace": {"files": {"orders.csv": ORDERS}},
    "options": {"tools": ["Read"], "output_format": {"type": "json_schema", "schema": REPORT}, "max_budget_usd": 0.5},
}

headers = {"authorization": f"Bearer {os.environ['RUNYARD_KEY']}"}
with httpx.Client(base_url=os.environ["RUNYARD_URL"], headers=headers, timeout=310) as runyard:
    wanted = {"name": "sales", "cron": "0 8 * * mon", "timezone": "Europe/Paris", "paused": True, "run": RUN}
    schedule = runyard.post("/schedules", json=wanted).raise_for_status().json()
    print(f"To turn it on: POST /schedules/{schedule['id']}/resume")

    tick = runyard.post(f"/schedules/{schedule['id']}/run").raise_for_status().json()
    if tick["outcome"] != "started":
        raise SystemExit(tick["detail"])
    run = runyard.get(f"/runs/{tick['run_id']}", params={"wait": 300}).raise_for_status().json()
    if run["status"] != "succeeded":
        raise SystemExit(f"The run is {run['status']}: {run['error']}")
    print(json.dumps(run["result"]["structured_output"]))
