"""Keeps the ledger's roll-ups fresh. Totals are right without it, only slower to sum."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog
from sqlalchemy.exc import SQLAlchemyError

from app.store import rollups
from app.store.database import Database

INTERVAL_S = 2


@asynccontextmanager
async def rolling_up(database: Database) -> AsyncIterator[None]:
    task = asyncio.create_task(_keep_up(database))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _keep_up(database: Database) -> None:
    while True:
        await asyncio.sleep(INTERVAL_S)
        try:
            more = await database.read(rollups.due)
            while more:
                more = await database.write(rollups.roll_up) == rollups.BATCH
        except SQLAlchemyError as error:
            structlog.get_logger().warning("rolling up the ledger failed", error=repr(error)[:300])
