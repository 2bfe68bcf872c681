"""Runs that start by the clock."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import Query, Response
from pydantic import BaseModel, Field

from app.api.pages import Cursor, Limit, Page, page_of
from app.api.routing import Call, router
from app.protocol.base import Json
from app.runner.automation import cron, ticks
from app.runner.automation import schedules as manage
from app.runner.automation.schedules import Cron, Missed, NewSchedule, Overlap, ScheduleChange, Zone
from app.store import schedules
from app.store.database import Row, Transaction
from app.store.tables import now

routes = router("schedules", read="manage", write="manage")

SHOWN_TIMES = 5


class Tick(BaseModel):
    id: str
    at: datetime = Field(description="When it was due")
    manual: bool
    outcome: Literal["started", "skipped", "missed", "refused"]
    run_id: str | None
    code: str | None = Field(description="Why it started no run")
    detail: str | None


class Schedule(BaseModel):
    id: str
    name: str | None
    cron: str
    timezone: str
    overlap: Overlap
    missed: Missed
    paused: bool
    run: Json = Field(description="With *** for header values, variables and file contents")
    next_times: list[datetime] = Field(description="Empty while it is paused")
    last_tick: Tick | None
    created_at: datetime
    updated_at: datetime


class Preview(BaseModel):
    next_times: list[datetime]


def _view(transaction: Transaction, row: Row) -> Schedule:
    latest = [tick._asdict() for tick in schedules.latest_ticks(transaction, row.id, None, 1)]
    times = cron.upcoming(row.cron, row.timezone, row.due_at, SHOWN_TIMES) if row.due_at else []
    derived = {"run": row.shown_run, "next_times": times, "last_tick": latest[0] if latest else None}
    return Schedule.model_validate(row._asdict() | derived)


async def _shown(call: Call, row: Row) -> Schedule:
    return await call.node.database.read(lambda transaction: _view(transaction, row))


@routes.post("/schedules", status_code=201)
async def create_schedule(call: Call, schedule: NewSchedule, response: Response) -> Schedule:
    row = await manage.create(call.node, call.tenant, call.caller.name, schedule, (await call.json())["run"])
    response.headers["location"] = f"/schedules/{row.id}"
    return await _shown(call, row)


@routes.get("/schedules")
async def list_schedules(call: Call, cursor: Cursor = None, limit: Limit = 100) -> Page[Schedule]:
    """Newest first."""

    def read(transaction: Transaction) -> list[Schedule]:
        return [_view(transaction, row) for row in schedules.page(transaction, call.tenant, cursor, limit + 1)]

    return page_of(await call.node.database.read(read), limit, lambda schedule: schedule.id)


@routes.get("/schedules/preview")
async def preview_schedule(
    expression: Annotated[Cron, Query(alias="cron")],
    timezone: Zone = "UTC",
    count: Annotated[int, Query(ge=1, le=100)] = SHOWN_TIMES,
) -> Preview:
    """When a schedule would fire. Nothing is stored."""
    return Preview(next_times=cron.upcoming(expression, timezone, cron.following(expression, timezone, now()), count))


@routes.get("/schedules/{schedule_id}")
async def get_schedule(call: Call, schedule_id: str) -> Schedule:
    return await call.node.database.read(lambda t: _view(t, schedules.get(t, schedule_id, call.tenant)))


@routes.patch("/schedules/{schedule_id}")
async def change_schedule(call: Call, schedule_id: str, change: ScheduleChange) -> Schedule:
    body = (await call.json()).get("run")
    return await _shown(call, await manage.change(call.node, call.tenant, call.caller.name, schedule_id, change, body))


@routes.delete("/schedules/{schedule_id}", status_code=204)
async def delete_schedule(call: Call, schedule_id: str) -> None:
    """Its runs stay, and one that is active goes on."""
    await manage.delete(call.node, call.tenant, call.caller.name, schedule_id)


@routes.post("/schedules/{schedule_id}/pause")
async def pause_schedule(call: Call, schedule_id: str) -> Schedule:
    return await _set_paused(call, schedule_id, True)


@routes.post("/schedules/{schedule_id}/resume")
async def resume_schedule(call: Call, schedule_id: str) -> Schedule:
    """Ticks that fell in the pause are not made up for."""
    return await _set_paused(call, schedule_id, False)


async def _set_paused(call: Call, schedule_id: str, paused: bool) -> Schedule:
    change = ScheduleChange(paused=paused)
    return await _shown(call, await manage.change(call.node, call.tenant, call.caller.name, schedule_id, change))


@routes.post("/schedules/{schedule_id}/run")
async def run_schedule(call: Call, schedule_id: str) -> Tick:
    """Ticks now, even while paused, under the rule for overlap. `outcome` says whether a run started."""
    tick = await ticks.fire_now(call.node, call.tenant, call.caller.name, schedule_id)
    return Tick.model_validate(tick._asdict())


@routes.get("/schedules/{schedule_id}/ticks")
async def list_ticks(call: Call, schedule_id: str, cursor: Cursor = None, limit: Limit = 100) -> Page[Tick]:
    """The last 100, newest first."""

    def read(transaction: Transaction) -> list[Tick]:
        schedules.get(transaction, schedule_id, call.tenant)
        rows = schedules.latest_ticks(transaction, schedule_id, cursor, limit + 1)
        return [Tick.model_validate(row._asdict()) for row in rows]

    return page_of(await call.node.database.read(read), limit, lambda tick: tick.id)
