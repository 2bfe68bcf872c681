"""What callers do to schedules."""

import asyncio
import json
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StringConstraints, ValidationError

from app.protocol.base import Json, Shape
from app.protocol.options import Name
from app.protocol.problems import Problem, conflict, from_faults, invalid, invalid_fields
from app.protocol.runs import RunRequest
from app.runner.accepting import intake
from app.runner.automation.cron import checked_cron, checked_zone, following
from app.runner.node import Node
from app.runner.plan import to_json, without_credentials, without_query
from app.runner.sealing import Sealer
from app.store import audit, schedules
from app.store.database import Row, Transaction
from app.store.tables import now

MAX_SCHEDULES = 10_000
MASK = "***"

_LABEL = "scheduled run"

Cron = Annotated[str, StringConstraints(max_length=500), AfterValidator(checked_cron)]
Zone = Annotated[str, StringConstraints(max_length=100), AfterValidator(checked_zone)]
Overlap = Literal["skip", "allow", "replace"]
Missed = Literal["run_once", "skip"]


class NewSchedule(Shape):
    cron: Cron
    timezone: Zone = "UTC"
    run: RunRequest
    name: Name | None = None
    overlap: Overlap = Field("skip", description="What a tick does while the schedule's last run has not ended")
    missed: Missed = Field("run_once", description="What becomes of ticks that fell due while no node was up")
    paused: bool = False


class ScheduleChange(Shape):
    """What is omitted stays as it is. `run` is replaced whole."""

    cron: Cron | None = None
    timezone: Zone | None = None
    run: RunRequest | None = None
    name: Name | None = None
    overlap: Overlap | None = None
    missed: Missed | None = None
    paused: bool | None = None


async def create(node: Node, tenant: str, by: str, new: NewSchedule, body: Json) -> Row:
    """`body` is `new.run` as the caller wrote it."""
    values, run = new.model_dump(exclude={"run"}), await _checked_run(node, tenant, new.run, body)

    def work(transaction: Transaction) -> Row:
        transaction.lock(f"runyard.schedules.{tenant}")
        if schedules.count(transaction, tenant) >= MAX_SCHEDULES:
            raise conflict("too_many_schedules", f"A tenant may have {MAX_SCHEDULES} schedules. Delete some.")
        schedule = schedules.create(transaction, tenant, **values, **run)
        schedules.update(transaction, schedule, due_at=_first_tick(values))
        audit.record_change(transaction, tenant, by, "schedule.create", schedule.id, values | _audited(run))
        return schedules.get(transaction, schedule.id, tenant)

    return await node.database.write(work)


async def change(
    node: Node, tenant: str, by: str, schedule_id: str, wanted: ScheduleChange, body: Json | None = None
) -> Row:
    if nulls := sorted(name for name in wanted.model_fields_set - {"name"} if getattr(wanted, name) is None):
        raise invalid(nulls[0], "cannot be null. Omit it to leave it as it is")
    values = wanted.model_dump(exclude={"run"}, exclude_unset=True)
    run = await _checked_run(node, tenant, wanted.run, body) if wanted.run and body else {}

    def work(transaction: Transaction) -> Row:
        schedule = schedules.get(transaction, schedule_id, tenant, lock=True)
        changed = {name: value for name, value in values.items() if getattr(schedule, name) != value}
        if changed or run:
            retimed = changed.keys() & {"cron", "timezone", "paused"}
            timing = {"due_at": _first_tick(schedule._asdict() | changed)} if retimed else {}
            schedules.update(transaction, schedule, **changed, **run, **timing, updated_at=now())
            audit.record_change(transaction, tenant, by, "schedule.change", schedule.id, changed | _audited(run))
        return schedules.get(transaction, schedule_id, tenant)

    return await node.database.write(work)


async def delete(node: Node, tenant: str, by: str, schedule_id: str) -> None:
    def work(transaction: Transaction) -> None:
        schedules.get(transaction, schedule_id, tenant, lock=True)
        schedules.delete(transaction, schedule_id)
        audit.record_change(transaction, tenant, by, "schedule.delete", schedule_id, {})

    await node.database.write(work)


def _audited(run: Json) -> Json:
    """The options say what the runs may do. The prompt stays out of a log that is never deleted."""
    return {"run": {"options": run["shown_run"].get("options", {})}} if run else {}


def _first_tick(schedule: Json) -> datetime | None:
    return None if schedule["paused"] else following(schedule["cron"], schedule["timezone"], now())


async def _checked_run(node: Node, tenant: str, request: RunRequest, body: Json) -> Json:
    """The columns that hold a run which intake would accept today."""
    if request.options.session_id:
        raise invalid("run.options.session_id", "names a new session, so only one tick could use it. Use resume")
    options = to_json(request.options)
    if _keeps_mask(options) or MASK.encode() in request.workspace.files.values():
        raise invalid("run", f"holds {MASK}, which only stands for a hidden value. Send the value, or omit `run`")
    try:
        await intake.rehearse(node, tenant, request)
    except Problem as problem:
        if faults := problem.extra.get("errors"):
            raise invalid_fields([(f"run.{fault['field']}", fault["message"]) for fault in faults]) from None
        if problem.status not in (402, 409, 429):  # A spent budget, a busy session and a full queue pass with time.
            raise invalid("run", problem.detail) from None
    shown = dict(body)
    if options:
        shown["options"] = without_credentials(options)
    if files := request.workspace.files:
        shown["workspace"] = body["workspace"] | {"files": dict.fromkeys(files, MASK)}
    if request.webhook:
        shown["webhook"] = {"url": without_query(request.webhook.url)}
    sealer = Sealer(node.identity.secret_key, tenant)
    return {"run": await asyncio.to_thread(lambda: sealer.seal(json.dumps(body), _LABEL)), "shown_run": shown}


def opened_run(node: Node, tenant: str, sealed: str) -> RunRequest:
    try:
        body = json.loads(Sealer(node.identity.secret_key, tenant).open(sealed, _LABEL))
        return RunRequest.model_validate(body)
    except ValidationError as error:
        raise from_faults(error.errors(), body) from None
    except ValueError as error:
        raise invalid("run", str(error)) from None


def _keeps_mask(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return any(map(_keeps_mask, value)) if isinstance(value, list) else bool(value == MASK)
