"""What a node does by itself: schedules, webhooks, retention and telemetry."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from app.runner.automation import metrics, retention, traces
from app.runner.automation.timers import Timers
from app.runner.node import Node


@asynccontextmanager
async def running(node: Node, role: str) -> AsyncIterator[None]:
    """A node that only serves the API stores schedules and deliveries, and leaves them to the runners."""
    node.database.listeners.append(metrics.hear)
    tracing = [traces.Traces(node)] if traces.wanted(os.environ) else []
    tasks = []
    if role != "api":
        tasks.append(asyncio.create_task(Timers(node).run()))
        if node.settings.keep_sessions_days or node.settings.collect_blobs:
            tasks.append(asyncio.create_task(retention.run(node)))
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, *(each.close() for each in tracing), return_exceptions=True)
