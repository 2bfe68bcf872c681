"""Exports each run's trace when it ends, if the OTEL_ variables ask for that."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import structlog

from app.protocol.log import ENDED, Moved
from app.protocol.problems import Problem
from app.runner.automation.threads import aside
from app.runner.node import Node
from app.store import log, runs, telemetry
from app.store.database import Row, Transaction

MAX_WAITING_RUNS = 10_000

_logger = structlog.get_logger()


def wanted(variables: Mapping[str, str]) -> bool:
    def setting(*names: str) -> str:
        return next(filter(None, (variables.get(f"OTEL_{name}", "").strip().lower() for name in names)), "")

    exporter = setting("TRACES_EXPORTER")
    endpoint = setting("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    if setting("SDK_DISABLED") == "true" or exporter == "none" or not (exporter or endpoint):
        return False
    if exporter not in ("", "otlp"):
        raise ValueError("OTEL_TRACES_EXPORTER must be otlp or none.")
    if setting("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL") not in ("", "http/protobuf"):
        raise ValueError("Traces are sent over HTTP. Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to http/protobuf.")
    return True


class Traces:
    def __init__(self, node: Node) -> None:
        from app.runner.automation.spans import Spans  # The SDK is slow to import, and most nodes never need it.

        self._node, self._spans = node, Spans(node.id, lambda model: node.gateway.model(model).provider)
        self._ended = asyncio.Queue[str](MAX_WAITING_RUNS)
        self._exporting = asyncio.create_task(self._export())
        node.database.listeners.append(self._hear)

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self._ended.join()
                await aside(self._spans.close)
        self._exporting.cancel()

    def _hear(self, signal: object) -> None:
        if isinstance(signal, log.Appended):
            for logged in signal.entries:
                if isinstance(logged.entry, Moved) and logged.entry.status in ENDED:
                    try:
                        self._ended.put_nowait(logged.run_id)
                    except asyncio.QueueFull:
                        _logger.warning("trace dropped, since the collector is too slow", run_id=logged.run_id)

    async def _export(self) -> None:
        while True:
            run_id = await self._ended.get()
            try:
                with suppress(Problem):  # Its session was deleted at once.
                    await aside(partial(self._spans.add, *await self._node.database.read(partial(_read, run_id))))
            except Exception:
                _logger.exception("trace dropped", run_id=run_id)
            self._ended.task_done()


def _read(run_id: str, transaction: Transaction) -> tuple[Row, Sequence[Row], Sequence[Row]]:
    run = runs.get(transaction, run_id)
    return run, telemetry.model_requests(transaction, run), telemetry.tool_calls(transaction, run.id)
