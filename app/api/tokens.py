"""Browser tokens. One is signed and not stored, so making it costs no write."""

import base64
import hmac

import msgspec

from app.protocol.access import Grant
from app.runner.identity import Identity
from app.runner.sealing import derived_key

PREFIX = "ry_token_"


class Token(msgspec.Struct, frozen=True, array_like=True):
    tenant: str
    session_id: str
    key_id: str | None
    grants: tuple[Grant, ...]
    profile: str | None
    expires_at: float


def write_token(identity: Identity, token: Token) -> str:
    claims = _encoded(msgspec.json.encode(token))
    return f"{PREFIX}{claims}.{_signature(identity, claims)}"


def read_token(identity: Identity, text: str) -> Token | None:
    claims, _, signature = text.removeprefix(PREFIX).partition(".")
    if not hmac.compare_digest(signature.encode(), _signature(identity, claims).encode()):
        return None
    return msgspec.json.decode(base64.urlsafe_b64decode(claims + "=="), type=Token)


def _signature(identity: Identity, claims: str) -> str:
    """The admin key has no row to revoke, so its tokens die with it by this."""
    key = derived_key(identity.secret_key, f"tokens:{identity.admin_key}")
    return _encoded(hmac.digest(key, claims.encode(), "sha256"))


def _encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
