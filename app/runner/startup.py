"""Brings a node up, and takes it down again in the opposite order."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import structlog

from app.gateway import Gateway
from app.outbound import Outbound
from app.runner.automation.rollups import rolling_up
from app.runner.cluster.reserve import Reserve
from app.runner.confining.workers import Workers
from app.runner.identity import Identity, claim_data_dir
from app.runner.node import Node
from app.settings import Settings
from app.store.database import Database
from app.store.engines import database_url
from app.store.feed import Feeds
from app.store.migrate import migrate
from app.store.workspaces import Workspaces


def open_database(settings: Settings) -> Database:
    given = settings.database_url and settings.database_url.get_secret_value()
    return Database(database_url(given or None, settings.data_dir), idle_s=max(2, settings.node_timeout_s / 2))


@asynccontextmanager
async def open_node(settings: Settings) -> AsyncIterator[Node]:
    async with AsyncExitStack() as stack:
        stack.callback(claim_data_dir(settings.data_dir).release)
        Reserve(settings.data_dir).adjust(idle=True)
        gateway, outbound = Gateway(settings), Outbound(settings.private_hosts)
        stack.push_async_callback(gateway.close)
        stack.push_async_callback(outbound.close)
        database = open_database(settings)
        stack.push_async_callback(database.close)
        migrated = database.write(migrate)  # It goes on while the sandbox tests itself.
        stack.callback(migrated.cancel)
        workers = await Workers.start(settings.data_dir, settings.sandbox)
        stack.push_async_callback(workers.close)
        structlog.get_logger().info("sandbox ready", tier=workers.tier, not_covered=workers.gaps)
        await migrated
        await stack.enter_async_context(rolling_up(database))
        workspaces = Workspaces(settings.data_dir, settings.blob_url)
        yield Node(settings, Identity.load(settings), database, Feeds(database), gateway, outbound, workers, workspaces)
