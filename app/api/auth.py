"""Who is calling."""

import hmac
from dataclasses import dataclass
from typing import Literal, get_args

from fastapi import Request

from app.protocol.problems import Problem
from app.runner.node import Node
from app.store.tables import DEFAULT_TENANT

Scope = Literal["read", "run", "manage", "admin"]


@dataclass(frozen=True)
class Caller:
    tenant: str
    name: str
    """How the audit log names this caller."""
    scopes: frozenset[Scope]


async def authenticate(node: Node, request: Request) -> Caller:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and hmac.compare_digest(key.strip().encode(), node.identity.admin_key.encode()):
        return Caller(DEFAULT_TENANT, "admin", frozenset(get_args(Scope)))
    detail = "Send a valid key as `Authorization: Bearer KEY`."
    raise Problem(401, "unauthorized", detail, headers={"www-authenticate": "Bearer"})
