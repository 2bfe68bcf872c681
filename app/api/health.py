"""For load balancers and orchestrators. These need no key."""

import sqlalchemy as sa
from fastapi import APIRouter, Request

from app.protocol.problems import Problem
from app.runner.node import Node

routes = APIRouter(tags=["health"])

_PING = sa.select(1)


@routes.get("/healthz")
async def alive() -> dict[str, str]:
    return {"status": "ok"}


@routes.get("/readyz")
async def ready(request: Request) -> dict[str, str]:
    """503 while the node drains or cannot reach its database."""
    node: Node = request.app.state.node
    if request.app.state.dispatcher.draining:
        raise Problem(503, "draining", "This node is shutting down. Use another.", headers={"retry-after": "2"})
    await node.database.read(lambda transaction: transaction.execute(_PING).all())
    return {"status": "ready", "sandbox": node.workers.tier}
