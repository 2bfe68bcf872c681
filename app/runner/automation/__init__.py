"""What a node does by itself: schedules, webhooks, retention and telemetry."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from app.runner.node import Node


@asynccontextmanager
async def running(node: Node, role: str) -> AsyncIterator[None]:
    yield
