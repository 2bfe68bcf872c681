"""Posts deliveries, at least once each."""

import random
import time
from contextlib import suppress
from datetime import timedelta

import msgspec
import structlog

from app.outbound import OutboundError
from app.protocol.base import Json
from app.protocol.problems import Problem
from app.runner.automation import metrics
from app.runner.node import Node
from app.store import audit, deliveries, ledger, requests, runs
from app.store.database import Row, Transaction
from app.store.due import Due
from app.store.tables import now

TIMEOUT_S = 15
MAX_ATTEMPTS = 10
BACK_OFF = 3
GONE = 410


def pause_after(failures: int, http_status: int | None, first_s: float) -> timedelta | None:
    """None where the delivery has failed for good. The jitter keeps a receiver that is back from being swamped."""
    if failures >= MAX_ATTEMPTS or http_status == GONE:
        return None
    return timedelta(seconds=first_s * BACK_OFF ** (failures - 1) * random.uniform(1, 1.2))


async def deliver(node: Node, due: Due) -> None:
    def read(transaction: Transaction) -> tuple[Row, Json] | None:
        delivery = deliveries.find(transaction, due.id)
        return (delivery, _event(transaction, delivery)) if delivery and delivery.due_at == due.at else None

    if not (found := await node.database.read(read)):
        return
    delivery, event = found
    attempt = await _post(node, delivery, msgspec.json.encode(event))
    status: deliveries.State = "delivered"
    retry_at = None
    if attempt["error"]:
        pause = pause_after(delivery.failures + 1, attempt["http_status"], node.settings.webhook_retry_s)
        status, retry_at = ("failed", None) if pause is None else ("pending", now() + pause)
    await node.database.write(lambda t: deliveries.record_attempt(t, due, attempt, status, retry_at))
    metrics.WEBHOOK_ATTEMPTS.labels("retried" if retry_at else status).inc()
    if status == "failed":
        structlog.get_logger().warning("webhook failed for good", delivery_id=due.id, run_id=delivery.run_id)


async def redeliver(node: Node, tenant: str, by: str, delivery_id: str) -> Row:
    def work(transaction: Transaction) -> Row:
        deliveries.restart(transaction, deliveries.get(transaction, delivery_id, tenant))
        audit.record_change(transaction, tenant, by, "delivery.redeliver", delivery_id, {})
        return deliveries.get(transaction, delivery_id, tenant)

    return await node.database.write(work)


async def _post(node: Node, delivery: Row, body: bytes) -> Json:
    """The reply's body is not kept: the log must not become a way to read what a URL answers."""
    at, began, secret = now(), time.monotonic(), node.credentials(delivery.tenant).signing_secret
    try:
        status, _ = await node.outbound.post_signed(
            delivery.url, body, message_id=delivery.id, secret=secret, headers={}, timeout_s=TIMEOUT_S
        )
        outcome: Json = {"http_status": status, "error": None if 200 <= status < 300 else f"the answer was {status}"}
    except OutboundError as error:
        outcome = {"http_status": None, "error": str(error)}
    return {"at": at, "duration_ms": round((time.monotonic() - began) * 1000)} | outcome


def _event(transaction: Transaction, delivery: Row) -> Json:
    """Built for each attempt, so that nothing a run said outlives its session in the delivery log."""
    data = {"id": delivery.run_id, "session_id": delivery.session_id, "status": delivery.run_status}
    with suppress(Problem):
        run = runs.get(transaction, delivery.run_id)
        data |= {"user": run.user, "metadata": run.metadata}
        if delivery.run_status == "waiting":
            data["requests"] = [row.request for row in requests.for_clients(transaction, [run.id])]
        else:
            totals, result = ledger.of_run(transaction, run), {"type": "result", "session_id": run.session_id}
            data |= {"result": result | run.result, "error": run.error}
            data |= {"cost_usd": totals.cost_usd, "usage": totals.usage}
    return {"type": f"run.{delivery.run_status}", "timestamp": delivery.created_at, "data": data}
