"""Chooses what is sent, and refuses a folder that is too large before any of it is read."""

import os
import stat
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runyard_cli.errors import RefusedError
from runyard_cli.folder import git
from runyard_cli.folder.disk import Disk, is_history, stays_inside

MAX_ENTRIES = 200_000
DEFAULT_MAX_MB = 500


def max_mb() -> int:
    given = os.environ.get("RUNYARD_MAX_FOLDER_MB", "").strip() or str(DEFAULT_MAX_MB)
    if not given.isdecimal():
        raise RefusedError(f"RUNYARD_MAX_FOLDER_MB must be a whole number, but is {given!r}.")
    return int(given)


class _Scale:
    """Weighs what is about to be sent."""

    def __init__(self, root: Path) -> None:
        self._root, self._max_mb = root, max_mb()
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
        advice = "Have git ignore what the agent does not need, or work in a subfolder."
        return RefusedError(
            f"The folder {self._root} is over {limit}, mostly in {parts.most_common(1)[0][0]}. {advice}"
        )


@dataclass
class Selection:
    entries: dict[str, os.stat_result] = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)
    """Links that leave the folder, bare repositories, special or unreadable files, and names that are not UTF-8."""


def select(disk: Disk, also: Sequence[str], withheld: Collection[str]) -> Selection:
    """`also` are paths to send even if git ignores them, and `withheld` those to keep here even if it does not."""
    if Path.home().resolve().is_relative_to(disk.root):
        raise RefusedError(f"{disk.root} holds your home folder, with its keys, so it is not sent. Work in another.")
    if not disk.history and _is_repository(disk.root):
        raise RefusedError(f"{disk.root} is git's own folder, with its settings and hooks. Work in a checkout.")
    return _walk(disk, [*also, *(disk.history.parts() if disk.history else ())], withheld, _Scale(disk.root))


def unignored(disk: Disk) -> set[str]:
    """The files that would be sent, leaving out the history."""
    return {path for path, status in _walk(disk, [], (), None).entries.items() if not stat.S_ISDIR(status.st_mode)}


def _walk(disk: Disk, also: list[str], withheld: Collection[str], scale: _Scale | None) -> Selection:
    chosen = Selection()

    def take(path: str) -> bool:
        """Whether the path is a real folder that is sent."""
        if path not in chosen.entries:
            place, parent = disk.locate(path), path.rpartition("/")[0]
            # git still lists a tracked file whose folder has been replaced by a link.
            if path in withheld or (parent and not take(parent)):
                return False
            try:
                status = place.stat() if path == ".git" else place.lstat()
            except FileNotFoundError:
                return False
            if not _travels(path, place, status.st_mode):
                chosen.left_out.add(path)
                return False
            if scale:
                scale.add(path, status.st_size if stat.S_ISREG(status.st_mode) else 0)
            chosen.entries[path] = status
        return stat.S_ISDIR(chosen.entries[path].st_mode)

    def inside(folder: str, by_git: bool) -> Iterator[tuple[str, bool]]:
        """Each path, and whether git named it."""
        place = disk.locate(folder)
        for name in git.unignored(place) if by_git else os.listdir(place):
            if name not in (".git", ".", "") and not (is_history(folder) and _stays_home(folder, name)):
                yield f"{folder}/{name}".lstrip("/"), by_git

    pending = [*inside("", git.governs(disk.root))]
    for path in filter(take, also):
        pending += inside(path, not is_history(path) and git.governs(disk.locate(path)))
    while pending:
        path, by_git = pending.pop()
        # git names a folder that is a repository, or that it tracks as a file. Of the latter it names the files too.
        if take(path) and ((nested := (disk.locate(path) / ".git").exists()) or not by_git):
            pending += inside(path, nested)
    return chosen


def _stays_home(folder: str, name: str) -> bool:
    """Locks belong to a git that is running here, and objects/info points at folders of this machine."""
    return name.endswith(".lock") or (folder, name) == (".git/objects", "info")


def _travels(path: str, place: Path, mode: int) -> bool:
    if path.encode(errors="replace") != os.fsencode(path):
        return False
    if stat.S_ISLNK(mode):
        return stays_inside(path, os.readlink(place))
    if stat.S_ISDIR(mode) and not is_history(path) and _is_repository(place):
        return False
    return (stat.S_ISREG(mode) or stat.S_ISDIR(mode)) and os.access(place, os.R_OK | (os.X_OK * stat.S_ISDIR(mode)))


def _is_repository(folder: Path) -> bool:
    return git.is_repository(lambda name: os.path.lexists(folder / name))
