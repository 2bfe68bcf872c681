"""The names that tenants give to secrets and profiles."""

from typing import Annotated

from fastapi import Path

from app.protocol.options import MAX_NAME_CHARS

PathName = Annotated[str, Path(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$", max_length=MAX_NAME_CHARS)]
