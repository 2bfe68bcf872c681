"""Makes tokens for browsers."""

from datetime import datetime, timedelta

from pydantic import BaseModel

from app.api.routing import Call, router
from app.api.tokens import Token, write_token
from app.protocol.access import Grant, NewToken
from app.protocol.problems import invalid
from app.store import profiles, sessions
from app.store.database import Transaction
from app.store.tables import now

routes = router("sessions")


class FreshToken(BaseModel):
    token: str
    session_id: str
    grants: list[Grant]
    profile: str | None
    expires_at: datetime


@routes.post("/sessions/{session_id}/tokens", status_code=201)
async def create_token(call: Call, session_id: str, wanted: NewToken | None = None) -> FreshToken:
    """For this session alone, and read-only but for its grants. It dies with the key that made it."""
    wanted = wanted or NewToken()
    profile, grants = wanted.profile, list(dict.fromkeys(wanted.grants))

    def check(transaction: Transaction) -> None:
        sessions.get(transaction, session_id, call.tenant)
        if profile and not profiles.find(transaction, call.tenant, profile):
            raise invalid("profile", f"there is no profile named {profile!r}")

    await call.node.database.read(check)
    expires_at = now() + timedelta(seconds=wanted.ttl_s)
    token = Token(call.tenant, session_id, call.caller.key_id, tuple(grants), profile, expires_at.timestamp())
    text = write_token(call.node.identity, token)
    return FreshToken(token=text, session_id=session_id, grants=grants, profile=profile, expires_at=expires_at)
