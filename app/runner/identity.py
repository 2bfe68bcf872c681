"""What a node keeps in its data folder so as to be the same node after a restart: its id and its keys."""

import os
import secrets
import sys
from dataclasses import dataclass, field
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import SecretStr

from app.settings import Settings


@dataclass(frozen=True)
class Identity:
    node_id: str
    admin_key: str = field(repr=False)
    secret_key: str = field(repr=False)

    @classmethod
    def load(cls, settings: Settings) -> "Identity":
        folder = settings.data_dir
        new_admin = not settings.admin_key and not (folder / "admin-key").exists()
        identity = cls(
            _kept(folder / "node-id", None, f"node_{secrets.token_hex(6)}"),
            _kept(folder / "admin-key", settings.admin_key, f"ry_admin_{secrets.token_urlsafe(32)}"),
            _kept(folder / "secret-key", settings.secret_key, secrets.token_urlsafe(48)),
        )
        if new_admin:
            print(f"The admin key is {identity.admin_key}\nIt is kept in {folder / 'admin-key'}.", file=sys.stderr)
        return identity


def claim_data_dir(folder: Path) -> BaseFileLock:
    """Two services on one folder would each take the other's runs for crashed ones."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    lock = FileLock(folder / "lock", mode=0o600)
    try:
        lock.acquire(timeout=2)
    except Timeout:
        raise ValueError(
            f"Another Runyard is using {folder}. Stop it, or set RUNYARD_DATA_DIR to another folder."
        ) from None
    return lock


def _kept(path: Path, given: SecretStr | None, fresh: str) -> str:
    if given:
        return given.get_secret_value()
    if not path.exists():
        draft = path.with_suffix(".new")
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            print(fresh, file=file, flush=True)
            os.fsync(file.fileno())
        draft.rename(path)
    if value := path.read_text("utf-8-sig").strip():
        return value
    raise ValueError(f"{path} is empty. Delete it to have a new one made.")
