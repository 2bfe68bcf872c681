"""Moves through a tree that someone else may be changing, at any depth, without following a symlink."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from app.protocol.paths import printable

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
FILE_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY

HELD_LEVELS = 32
"""Deeper folders give up their descriptor while the cursor is beneath them, and are found again through `..`."""

CHANGED = frozenset({errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO})
"""How a call fails when a name is gone, or is no longer the kind of thing that it was."""


class Level(NamedTuple):
    name: str
    status: os.stat_result
    unlocked: bool


class Cursor:
    """A position in a tree. A folder whose mode shuts its owner out is unlocked while the cursor is inside it."""

    def __init__(self, root: Path | str, *, writing: bool = False) -> None:
        self._needed = 0o700 if writing else 0o500
        self._levels: list[Level] = []
        self._held: list[int] = []
        self.fd = self._enter(os.fspath(root), None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            while self.depth and any(level.unlocked for level in self._levels[-HELD_LEVELS:]):
                self.up()
        try:
            self._relock()
        finally:
            for fd in (self.fd, *self._held):
                os.close(fd)

    @property
    def depth(self) -> int:
        return len(self._levels) - 1

    @property
    def status(self) -> os.stat_result:
        """The current folder, as it was found."""
        return self._levels[-1].status

    def path(self, name: str) -> str:
        return "/".join([*(level.name for level in self._levels[1:]), name])

    def down(self, name: str) -> None:
        parent, self.fd = self.fd, self._enter(name, self.fd)
        if self.depth <= HELD_LEVELS:
            self._held.append(parent)
        else:
            os.close(parent)

    def try_down(self, name: str) -> bool:
        """False if the name is no longer a folder."""
        try:
            self.down(name)
        except OSError as error:
            if error.errno in CHANGED:
                return False
            raise
        return True

    def up(self) -> None:
        if self.depth <= HELD_LEVELS:
            parent = self._held.pop()
        else:
            parent = os.open("..", FOLDER_FLAGS, dir_fd=self.fd)
            if not os.path.samestat(os.fstat(parent), self._levels[-2].status):
                os.close(parent)
                raise OSError(errno.ESTALE, "a folder was moved while it was being read")
        self._relock()
        os.close(self.fd)
        self._levels.pop()
        self.fd = parent

    def names(self) -> list[str]:
        return os.listdir(self.fd)

    def find(self, name: str) -> os.stat_result | None:
        try:
            return os.lstat(name, dir_fd=self.fd)
        except FileNotFoundError:
            return None

    def target(self, name: str) -> bytes | None:
        """Where a symlink points, or None if the name is not one."""
        try:
            return os.readlink(os.fsencode(name), dir_fd=self.fd)
        except OSError as error:
            if error.errno in CHANGED:
                return None
            raise

    def open(self, name: str) -> BinaryIO | None:
        """A regular file to read, or None if the name is not one."""
        try:
            fd, locked = _open(name, FILE_FLAGS, self.fd, stat.S_IRUSR)
        except OSError as error:
            if error.errno in CHANGED:
                return None
            raise
        if locked:
            os.fchmod(fd, stat.S_IMODE(locked.st_mode))
        if stat.S_ISREG(os.fstat(fd).st_mode):
            return open(fd, "rb", buffering=0)
        os.close(fd)
        return None

    def set_mode(self, mode: int) -> None:
        """Gives the current folder a mode, when the cursor leaves it."""
        level = self._levels[-1]
        self._levels[-1] = Level(level.name, os.stat_result((stat.S_IFDIR | mode, *level.status[1:])), True)

    def remove(self, name: str) -> None:
        """Removes a name and all beneath it."""
        pending = [[name]]
        while pending:
            if not pending[-1]:
                pending.pop()
                if pending:
                    emptied = self._levels[-1].name
                    self.up()
                    os.rmdir(emptied, dir_fd=self.fd)
            elif found := self.find(name := pending[-1].pop()):
                if stat.S_ISDIR(found.st_mode):
                    self.down(name)
                    pending.append(self.names())
                else:
                    os.unlink(name, dir_fd=self.fd)

    def walk(self, after: str = "") -> Iterator[tuple[str, os.stat_result]]:
        """Each name whose printable path sorts after `after`, in that order, with the cursor at its folder."""
        pending = [self._steps(after)]
        while pending:
            if not pending[-1]:
                pending.pop()
                if pending:
                    self.up()
                continue
            _, name, beneath = pending[-1].pop()
            if beneath is None:
                if found := self.find(name):
                    yield name, found
            elif self.try_down(name):
                pending.append(self._steps(beneath))

    def _steps(self, after: str) -> list[tuple[str, str, str | None]]:
        """A folder and its contents are separate steps, since `a.txt` sorts between `a` and `a/b`."""
        steps: list[tuple[str, str, str | None]] = []
        with os.scandir(self.fd) as entries:
            for entry in entries:
                key = printable(entry.name)
                if key > after:
                    steps.append((key, entry.name, None))
                if entry.is_dir(follow_symlinks=False):
                    if after.startswith(key := key + "/"):
                        steps.append((key, entry.name, after[len(key) :]))
                    elif key > after:
                        steps.append((key, entry.name, ""))
        return sorted(steps, key=lambda step: step[0], reverse=True)

    def _enter(self, name: str, parent: int | None) -> int:
        fd, locked = _open(name, FOLDER_FLAGS, parent, self._needed)
        status = locked or os.fstat(fd)
        unlocked = status.st_mode & self._needed != self._needed and status.st_uid == os.geteuid()
        if unlocked:
            os.fchmod(fd, stat.S_IMODE(status.st_mode) | self._needed)
        self._levels.append(Level(name, status, unlocked))
        return fd

    def _relock(self) -> None:
        if self._levels[-1].unlocked:
            os.fchmod(self.fd, stat.S_IMODE(self.status.st_mode))


def _open(name: str, flags: int, parent: int | None, needed: int) -> tuple[int, os.stat_result | None]:
    """A descriptor, and the earlier status if the mode had to be widened to get it."""
    try:
        return os.open(name, flags, dir_fd=parent), None
    except PermissionError:
        status = os.lstat(name, dir_fd=parent)
        change_mode(name, stat.S_IMODE(status.st_mode) | needed, parent)
        return os.open(name, flags, dir_fd=parent), status


def change_mode(name: str, mode: int, parent: int | None) -> None:
    try:
        os.chmod(name, mode, dir_fd=parent, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # How Python reports that the name is a symlink.
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), name) from None


def remove_tree(path: Path) -> None:
    with suppress(FileNotFoundError), Cursor(os.path.realpath(path.parent), writing=True) as cursor:
        cursor.remove(path.name)
