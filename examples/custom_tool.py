"""Gives the agent a tool that runs in this program, and writes each attempt to use it to audit.jsonl.

Usage: python examples/custom_tool.py
"""

import asyncio
import json

from runyard_client import AgentOptions, HookMatcher, ResultMessage, create_sdk_mcp_server, query, tool

ORDERS = {"A-17": "shipped on Monday", "A-18": "waiting for stock"}


@tool("order_status", "Says where an order is.", {"order_id": str}, annotations={"readOnlyHint": True})
def order_status(given):
    return ORDERS.get(given["order_id"], "There is no such order.")


def audit(event, tool_use_id, context):
    """Runs before the call. If it raises, the call is denied, so nothing goes unrecorded."""
    with open("audit.jsonl", "a") as log:
        print(
            json.dumps({"run": context["run_id"], "tool": event["tool_name"], "input": event["tool_input"]}), file=log
        )


OPTIONS = AgentOptions(
    tools=[],
    mcp_servers={"shop": create_sdk_mcp_server("shop", tools=[order_status])},
    allowed_tools=["mcp__shop__order_status"],
    hooks={"PreToolUse": [HookMatcher(hooks=[audit])]},
    max_budget_usd=0.5,
)


async def main() -> None:
    async for message in query(prompt="Where is order A-17?", options=OPTIONS):
        if isinstance(message, ResultMessage) and not message.is_error:
            print(message.result)


asyncio.run(main())
