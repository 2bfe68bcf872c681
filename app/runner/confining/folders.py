"""Sessions' folders, and the uid that each belongs to."""

import os
import secrets
import stat
import sys
import threading
from pathlib import Path

import app
from app.protocol.cell import SESSIONS_GROUP

_PLACES = ("workspace", "home", "outputs", "tmp")
# Far from any account's. The second range is for containers that have only 65,536 ids.
_UID_RANGES = (range(1 << 30, 1_879_048_192), range(20_000, 60_000))
_NEEDED_CAPABILITIES = 0b11101011  # CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID and SETUID


def uids_to_give() -> range | None:
    """The uids for sessions, if this process may hand them out."""
    if sys.platform != "linux":
        return None
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    if int(status["CapEff"], 16) & _NEEDED_CAPABILITIES != _NEEDED_CAPABILITIES:
        return None
    return next((uids for uids in _UID_RANGES if _mapped("uid_map", uids) and _mapped("gid_map", uids)), None)


def _mapped(name: str, ids: range) -> bool:
    lines = (map(int, line.split()) for line in Path("/proc/self", name).read_text().splitlines())
    return any(first <= ids.start and ids.stop <= first + count for first, _, count in lines)


def closed_to_others(data_dir: Path) -> Path | None:
    """A folder that a session's uid would have to pass through, and may not, if it has no mounts of its own."""
    needed = [data_dir.parent, Path(sys.prefix), Path(sys.base_prefix), Path(app.__file__).parent]
    folders = (folder for path in map(Path.resolve, needed) for folder in (path, *path.parents))
    return next((folder for folder in folders if not folder.stat().st_mode & stat.S_IXOTH), None)


def let_sessions_through(data_dir: Path) -> None:
    for folder in (data_dir, data_dir / "sessions"):
        status = folder.stat()
        if not status.st_mode & stat.S_IXOTH:
            os.chown(folder, -1, SESSIONS_GROUP)
            folder.chmod(status.st_mode & 0o700 | stat.S_IXGRP)


class Folders:
    def __init__(self, sessions: Path, uids: range | None) -> None:
        self._sessions, self._uids = sessions, uids
        self._taken = self._owners() if uids else set()
        self._lock = threading.Lock()

    def prepare(self, folder: Path) -> None:
        with self._lock:
            folder.mkdir(mode=0o700, exist_ok=True)
            for name in _PLACES:
                place = folder / name
                try:
                    mode = place.stat().st_mode
                except FileNotFoundError:
                    place.mkdir()
                    if self._uids:
                        os.chown(place, folder.stat().st_uid, folder.stat().st_gid)
                else:
                    if mode & 0o700 != 0o700:  # an earlier command locked itself out
                        place.chmod(mode | 0o700)
            owner = folder.stat().st_uid
            if self._uids and owner not in self._uids:
                _give(folder, uid := self._new_uid(self._uids), uid)
            elif not self._uids and owner != os.geteuid() == 0:  # it was made under another tier
                _give(folder, 0, 0)

    def _new_uid(self, uids: range) -> int:
        """Drawn at random, so that two services on one host are unlikely to share one."""
        if len(self._taken) >= len(uids):
            self._taken = self._owners()
            if len(self._taken) >= len(uids):
                raise OSError(f"all {len(uids)} uids for sessions are in use: delete some sessions")
        while (uid := secrets.choice(uids)) in self._taken:
            pass
        self._taken.add(uid)
        return uid

    def _owners(self) -> set[int]:
        return {folder.stat().st_uid for folder in self._sessions.iterdir()}


def _give(folder: Path, uid: int, gid: int) -> None:
    """The folder itself goes last, so that a crash on the way leaves the job to be done again."""
    for _, folders, files, fd in os.fwalk(folder):
        for name in (*folders, *files):
            os.chown(name, uid, gid, dir_fd=fd, follow_symlinks=False)
    folder.chmod(0o700)
    os.chown(folder, uid, gid)
