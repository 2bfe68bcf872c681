"""Chooses what is sent, and refuses a folder that is too large before any of it is read."""

import os
import stat
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runyard_cli.errors import RefusedError
from runyard_cli.folder import git
from runyard_cli.folder.disk import Disk, is_history, parents, stays_inside

MAX_ENTRIES = 200_000
DEFAULT_MAX_MB = 500


class Scale:
    """Weighs what is about to travel."""

    def __init__(self, what: str, advice: str) -> None:
        given = os.environ.get("RUNYARD_MAX_FOLDER_MB", "").strip() or str(DEFAULT_MAX_MB)
        if not given.isdecimal():
            raise RefusedError(f"RUNYARD_MAX_FOLDER_MB must be a whole number, but is {given!r}.")
        self._what, self._advice, self._max_mb = what, advice, int(given)
        self._sizes, self._counts = Counter[str](), Counter[str]()
        self._size = self._count = 0

    def add(self, path: str, size: int) -> None:
        top = path.partition("/")[0]
        self._sizes[top] += size
        self._counts[top] += 1
        self._size, self._count = self._size + size, self._count + 1
        if self._size > self._max_mb * 1e6:
            raise self._refusal(f"{self._max_mb} MB (RUNYARD_MAX_FOLDER_MB)", self._sizes)
        if self._count > MAX_ENTRIES:
            raise self._refusal(f"{MAX_ENTRIES} files and folders", self._counts)

    def _refusal(self, limit: str, parts: Counter[str]) -> RefusedError:
        return RefusedError(f"{self._what} is over {limit}, mostly in {parts.most_common(1)[0][0]}. {self._advice}")


@dataclass
class Selection:
    entries: dict[str, os.stat_result] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    """Links that leave the folder, devices, pipes, unreadable files, and names that are not UTF-8."""


def select(disk: Disk, also: Sequence[str], withheld: Collection[str]) -> Selection:
    """`also` are paths to send even if git ignores them, and `withheld` those to keep here even if it does not."""
    if Path.home().resolve().is_relative_to(disk.root):
        raise RefusedError(f"{disk.root} holds your home folder, with its keys, so it is not sent. Work in another.")
    scale = Scale(f"The folder {disk.root}", "Have git ignore what the agent does not need, or work in a subfolder.")
    return _walk(disk, [*also, *(disk.history.parts() if disk.history else ())], withheld, scale)


def unignored(disk: Disk) -> set[str]:
    """The files that would be sent, leaving out the history."""
    return {path for path, status in _walk(disk, [], (), None).entries.items() if not stat.S_ISDIR(status.st_mode)}


def _walk(disk: Disk, also: list[str], withheld: Collection[str], scale: Scale | None) -> Selection:
    chosen = Selection()

    def take(path: str) -> bool:
        """Whether the path is a real folder."""
        if path not in chosen.entries:
            place = disk.locate(path)
            # git still lists a tracked file whose folder has been replaced by a link.
            if path in withheld or not (all(map(take, parents(path)[:1])) and os.path.lexists(place)):
                return False
            status = place.stat() if path == ".git" else place.lstat()
            if not _travels(path, place, status.st_mode):
                chosen.left_out.append(path)
                return False
            if scale:
                scale.add(path, status.st_size if stat.S_ISREG(status.st_mode) else 0)
            chosen.entries[path] = status
        return stat.S_ISDIR(chosen.entries[path].st_mode)

    def inside(folder: str) -> Iterator[str]:
        place = disk.locate(folder)
        by_git = (place / ".git").exists() if folder else git.governs(place)
        for name in git.unignored(place) if by_git else os.listdir(place):
            if name not in (".git", ".", "") and not (is_history(folder) and _stays_home(folder, name)):
                yield f"{folder}/{name}".lstrip("/")

    pending = [*inside(""), *also]
    while pending:
        if take(path := pending.pop()):
            pending += inside(path)
    return chosen


def _stays_home(folder: str, name: str) -> bool:
    """Locks belong to a git that is running here, and objects/info points at folders of this machine."""
    return name.endswith(".lock") or (folder, name) == (".git/objects", "info")


def _travels(path: str, place: Path, mode: int) -> bool:
    if path.encode(errors="replace") != os.fsencode(path):
        return False
    if stat.S_ISLNK(mode):
        return stays_inside(path, os.readlink(place))
    return (stat.S_ISREG(mode) or stat.S_ISDIR(mode)) and os.access(place, os.R_OK)
