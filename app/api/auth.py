"""Who is calling. Keys are looked up for each request, so a revocation holds at once on every node."""

import hmac
import time
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

from fastapi import Request

from app.api.tokens import PREFIX, Token, read_token
from app.protocol.access import Grant
from app.protocol.problems import Problem, not_found
from app.runner.node import Node
from app.store import keys
from app.store.tables import DEFAULT_TENANT

Scope = Literal["read", "run", "manage", "admin"]


@dataclass(frozen=True)
class Caller:
    tenant: str
    name: str
    """How the audit log names this caller."""
    scopes: frozenset[Scope]
    key_id: str | None = None
    """The key, or the one that made the token. None for the admin key."""
    token: Token | None = None

    def require_grant(self, grant: Grant) -> None:
        """Binds tokens only."""
        if self.token and grant not in self.token.grants:
            raise forbidden(f"This token lacks the grant `{grant}`.")

    def require_session(self, session_id: str) -> None:
        """Binds tokens only."""
        if self.token and session_id != self.token.session_id:
            raise not_found("session")


_ADMIN = Caller(DEFAULT_TENANT, "admin", frozenset(get_args(Scope)))


def forbidden(detail: str) -> Problem:
    return Problem(403, "forbidden", detail)


def unauthorized(detail: str, code: str = "unauthorized") -> Problem:
    return Problem(401, code, detail, headers={"www-authenticate": "Bearer"})


async def authenticate(node: Node, request: Request) -> Caller:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    bearer = given.strip() if scheme.lower() == "bearer" else ""
    if hmac.compare_digest(bearer.encode(), node.identity.admin_key.encode()):
        return _ADMIN
    if bearer and not bearer.startswith(PREFIX):
        if key := await node.database.read(lambda transaction: keys.find(transaction, bearer)):
            return Caller(key.tenant, key.id, frozenset(key.scopes), key.id)
        raise unauthorized("This key is not known, or has been revoked.")
    # Only a token may stand in a URL, for EventSource and links: proxies log URLs, and a token soon expires.
    if text := bearer or (request.query_params.get("token") if request.method == "GET" else None):
        return await _token_holder(node, text)
    raise unauthorized("Send a valid key as `Authorization: Bearer KEY`.")


async def _token_holder(node: Node, text: str) -> Caller:
    if (token := read_token(node.identity, text)) is None:
        raise unauthorized("This is not a valid token. A key goes in `Authorization: Bearer KEY`, never in a URL.")
    if token.expires_at <= time.time():
        raise unauthorized("This token has expired. Get a new one.", "token_expired")
    if (key_id := token.key_id) and not await node.database.read(partial(keys.live, key_ids=[key_id])):
        raise unauthorized("The key that made this token has been revoked.")
    return Caller(token.tenant, f"token of {key_id or _ADMIN.name}", frozenset(), key_id, token)
