"""What the folder and a session last had in common. It is kept on disk, so that a resume sends only what changed."""

import hashlib
import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

KEPT_DAYS = 30
THEIRS = "theirs"
"""The state of a file that is not a copy of the one here, so that nothing done to it counts for the one here."""


class Shared(NamedTuple):
    state: str | None
    """The path's state in the session. None for what exists only there, and is left alone."""
    version: str | None = None
    """The service's mark, which changes when the session's file does."""
    stamp: str | None = None
    """While the local file has this stamp, it has that state and need not be read."""


Ledger = dict[str, Shared]


@dataclass
class Record:
    ledger: Ledger = field(default_factory=dict)
    withheld: set[str] = field(default_factory=set)
    """Paths that the session is not sent, though git no longer ignores them."""
    owed: str | None = None
    """The run that this folder started, until all its changes have come back."""


def stamp_of(status: os.stat_result) -> str | None:
    """None for a file so fresh that another write could get the same times."""
    settled = time.time() - status.st_ctime > 2
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}" if settled else None


class Ledgers:
    """Those of one folder and one service. Without one a resume sends everything, so no failure here is fatal."""

    def __init__(self, url: str, root: Path) -> None:
        self._folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "runyard-cli")
        self._prefix = hashlib.sha256(os.fsencode(f"{url} {root}")).hexdigest()[:24]

    def latest_session(self) -> str | None:
        latest = max(self._folder.glob(f"{self._prefix}.*.json"), key=os.path.getmtime, default=None)
        return latest.name.split(".")[1] if latest else None

    def load(self, session_id: str) -> Record:
        with suppress(OSError, ValueError):
            rows, withheld, owed = json.loads(self._file(session_id).read_bytes())
            return Record({path: Shared(*row) for path, row in rows.items()}, set(withheld), owed)
        return Record()

    def save(self, session_id: str, record: Record) -> None:
        with suppress(OSError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            draft = self._file(session_id).with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps([record.ledger, sorted(record.withheld), record.owed]))
            draft.replace(self._file(session_id))

    def forget(self, session_id: str) -> None:
        with suppress(OSError):
            self._file(session_id).unlink()

    def prune(self) -> None:
        with suppress(OSError):
            for file in self._folder.iterdir():
                if time.time() - file.stat().st_mtime > KEPT_DAYS * 86400:
                    file.unlink()

    def _file(self, session_id: str) -> Path:
        return self._folder / f"{self._prefix}.{session_id}.json"
