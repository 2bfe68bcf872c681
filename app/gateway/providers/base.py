"""A provider says where a request goes, in what form, and how to read the answer. It sends nothing itself."""

import os
from dataclasses import dataclass
from typing import Protocol

from app.gateway.errors import ModelError
from app.gateway.request import Request
from app.protocol.base import Json


class Decoder(Protocol):
    def feed(self, data: bytes) -> list[Json]:
        """The Messages API events that this network read completes. No data means that the stream has ended."""


@dataclass(slots=True, repr=False)
class Call:
    url: str
    headers: dict[str, str]
    body: bytes
    decoder: Decoder
    credentials: str
    """What to tell a user to check if the provider turns the call away."""


class Provider(Protocol):
    async def prepare(self, request: Request) -> Call: ...


def variable(name: str | None) -> str | None:
    """A variable's value, without the line break that a secrets file leaves at its end."""
    return os.environ.get(name, "").strip() or None if name else None


def bearer(key: str | None, setting: str) -> dict[str, str]:
    if not key:
        raise ModelError("auth", f"There is no key for the model provider. Set {setting} and restart the service.")
    if not (key.isascii() and key.isprintable()):
        raise ModelError("auth", f"The model provider's key holds a character that no key has. Check {setting}.")
    return {"Authorization": f"Bearer {key}"}
