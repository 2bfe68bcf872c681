"""Turns a schedule's ticks into runs, each once."""

from contextlib import suppress
from datetime import timedelta
from functools import partial

from app.protocol.base import Json
from app.protocol.problems import Problem, not_found
from app.protocol.runs import RunRequest
from app.runner import control
from app.runner.accepting import intake
from app.runner.automation import metrics
from app.runner.automation.cron import following
from app.runner.automation.schedules import opened_run
from app.runner.node import Node
from app.store import audit, runs, schedules
from app.store.database import Row, Transaction
from app.store.due import Due
from app.store.tables import now

GRACE = timedelta(minutes=1)
"""A tick that is later than this was missed."""


async def fire(node: Node, due: Due) -> None:
    key = f"{due.id}@{due.at.isoformat()}"
    schedule, started = await node.database.read(lambda t: (schedules.find(t, due.id), runs.by_key(t, due.tenant, key)))
    if schedule is None or schedule.due_at != due.at:
        return
    # This outcome stands for every tick up to `until`, so a long outage never ends in a burst of runs.
    until = max(now(), due.at)
    outcome: Json
    if started:
        outcome, until = {"outcome": "started", "run_id": started.id}, max(started.created_at, due.at)
    elif schedule.missed == "skip" and until - due.at > GRACE:
        until -= GRACE
        detail = f"No node took up this tick in time, nor any other until {until:%Y-%m-%dT%H:%M:%SZ}."
        outcome = {"outcome": "missed", "code": "too_late", "detail": detail}
    else:
        outcome = await _start(node, schedule, intake.Idempotency(key, "tick"))
    metrics.TICKS.labels(outcome["outcome"]).inc()
    next_at = following(schedule.cron, schedule.timezone, until)

    def record(transaction: Transaction) -> None:
        current = schedules.find(transaction, due.id, lock=True)
        if current and not schedules.has_tick(transaction, due.id, due.at):
            schedules.record_tick(transaction, current, due.at, manual=False, **outcome)
        if current and current.due_at == due.at:
            schedules.update(transaction, current, due_at=next_at)

    await node.database.write(record)


async def fire_now(node: Node, tenant: str, by: str, schedule_id: str) -> Row:
    """An extra tick, even of a paused schedule. The regular ones stay as they are."""
    at = now()
    schedule = await node.database.read(lambda transaction: schedules.get(transaction, schedule_id, tenant))
    outcome = await _start(node, schedule, None)

    def record(transaction: Transaction) -> Row:
        current = schedules.get(transaction, schedule_id, tenant, lock=True)
        audit.record_change(transaction, tenant, by, "schedule.run", schedule_id, outcome)
        return schedules.record_tick(transaction, current, at, manual=True, **outcome)

    return await node.database.write(record)


async def _start(node: Node, schedule: Row, once: intake.Idempotency | None) -> Json:
    unfinished = await node.database.read(lambda transaction: _unfinished(transaction, schedule))
    if unfinished and schedule.overlap == "skip":
        return {"outcome": "skipped", "code": "overlap", "detail": f"The run {unfinished} had not ended."}
    try:
        request = await node.database.read(partial(_request, node, schedule))
        if unfinished and schedule.overlap == "replace":
            await control.cancel(node, schedule.tenant, unfinished)
        accepted = await intake.accept(node, schedule.tenant, request, once)
    except Problem as problem:
        return {"outcome": "refused", "code": problem.code, "detail": problem.detail}
    return {"outcome": "started", "run_id": accepted.id}


def _request(node: Node, schedule: Row, transaction: Transaction) -> RunRequest:
    if (sealed := schedules.sealed_run(transaction, schedule.id)) is None:
        raise not_found("schedule")
    request = opened_run(node, schedule.tenant, sealed)
    return request.model_copy(update={"metadata": request.metadata | {"schedule_id": schedule.id}})


def _unfinished(transaction: Transaction, schedule: Row) -> str | None:
    with suppress(Problem):  # Its session may have been deleted.
        if schedule.last_run_id and runs.get(transaction, schedule.last_run_id).ended_at is None:
            return str(schedule.last_run_id)
    return None
