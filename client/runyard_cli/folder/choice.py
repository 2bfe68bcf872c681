"""Which session the folder is sent to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SessionChoice:
    resume: str | None = None
    latest: bool = False
    fork: bool = False
    at: str | None = None
    new_id: str | None = None
    keep: bool = True
