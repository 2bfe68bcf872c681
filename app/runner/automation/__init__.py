"""What a node does by itself: schedules, webhooks, retention and telemetry."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from app.runner.automation.relay import Relay
from app.runner.node import Node


@asynccontextmanager
async def running(node: Node, role: str) -> AsyncIterator[None]:
    """A node that only serves the API stores schedules and deliveries, and leaves them to the runners."""
    tasks = [] if role == "api" else [asyncio.create_task(Relay(node).run())]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
