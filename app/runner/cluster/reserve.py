"""Disk space that is kept back, so that on a full disk runs can still be ended and sessions deleted."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

RESERVE_BYTES = 16 * 2**20
_FULL_BYTES = 2**20


class Reserve:
    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / "reserve"

    def release(self) -> None:
        self._path.unlink(missing_ok=True)

    def adjust(self, *, idle: bool) -> None:
        """Takes the space when there is plenty, and gives it up on a full disk once no run can use it up."""
        free = shutil.disk_usage(self._path.parent).free
        if free < _FULL_BYTES and idle:
            self.release()
        elif free > 4 * RESERVE_BYTES and not self._path.exists() and hasattr(os, "posix_fallocate"):
            with suppress(OSError), self._path.open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)


def is_full_disk(error: BaseException) -> bool:
    cause = getattr(error, "orig", error)
    return getattr(cause, "sqlite_errorname", "") == "SQLITE_FULL" or getattr(cause, "errno", 0) == errno.ENOSPC
