"""Deletes what the settings say is no longer wanted. By default that is nothing."""

import asyncio
from datetime import datetime, timedelta
from functools import partial

import structlog

from app.runner import files
from app.runner.node import Node
from app.store import deliveries, retention
from app.store.tables import now

PERIOD = timedelta(hours=1)
SPARED = timedelta(hours=1)
"""A checkpoint is stored before any row names it, so young blobs are never collected."""

_BATCH = 1000
_logger = structlog.get_logger()


async def run(node: Node) -> None:
    days = node.settings.keep_sessions_days
    keep = timedelta(days=days) if days else None
    while True:
        try:
            for tenant in await node.database.read(retention.tenant_ids):
                await _clear(node, tenant, keep)
        except Exception:
            _logger.exception("retention failed")
        await asyncio.sleep(max(1, min(keep or PERIOD, PERIOD).total_seconds()))


async def _clear(node: Node, tenant: str, keep: timedelta | None) -> None:
    """One tenant's fault must not keep the others' data beyond its time."""
    try:
        sessions = await _expire(node, tenant, now() - keep) if keep else 0
        blobs = await _collect(node, tenant) if node.settings.collect_blobs else 0
    except Exception:
        _logger.exception("retention failed", tenant=tenant)
    else:
        if sessions or blobs:
            _logger.info("retention deleted", tenant=tenant, sessions=sessions, blobs=blobs)


async def _expire(node: Node, tenant: str, since: datetime) -> int:
    deleted = 0
    for session_id in await node.database.read(partial(retention.idle_sessions, tenant=tenant, since=since)):
        if await node.database.write(partial(retention.expire, session_id=session_id, since=since)):
            await files.forget(node, session_id)
            deleted += 1
    while await node.database.write(lambda t: deliveries.delete_settled(t, tenant, since, _BATCH)) == _BATCH:
        pass
    return deleted


async def _collect(node: Node, tenant: str) -> int:
    older_than = now() - SPARED
    live = await node.database.read(lambda transaction: retention.live_manifests(transaction, tenant))
    return await node.workspaces.collect(tenant, live, older_than)
