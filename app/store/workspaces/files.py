"""Single files in and out of a workspace. No symlink is ever followed, wherever it points."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Literal

from msgspec import Struct

from app.protocol.beneath import CHANGED, Cursor, change_mode, remove_tree
from app.protocol.chores import WorkspaceError
from app.protocol.paths import printable, relative_path

Kind = Literal["file", "folder", "symlink"]
KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "symlink"}
LAST_DATE = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


class FileInfo(Struct, frozen=True):
    path: str
    kind: Kind
    size: int
    mode: int
    modified: datetime
    version: str
    """Changes when the file does, even where its size and time stay the same."""


def split(path: str) -> list[str]:
    try:
        return relative_path(path).split("/")
    except ValueError as error:
        raise WorkspaceError("bad_path", str(error)) from None


def is_empty(folder: Path) -> bool:
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is None
    except OSError:
        return False


def listing(root: Path, after: str | None, limit: int) -> list[FileInfo]:
    with suppress(FileNotFoundError), Cursor(root) as cursor:
        found = (
            FileInfo(
                printable(cursor.path(name)),
                kind,
                0 if kind == "folder" else status.st_size,
                status.st_mode & 0o777,
                datetime.fromtimestamp(min(max(status.st_mtime, 0), LAST_DATE), UTC),
                f"{status.st_ino:x}-{status.st_ctime_ns:x}-{status.st_size:x}",
            )
            for name, status in cursor.walk(after or "")
            if (kind := KINDS.get(stat.S_IFMT(status.st_mode)))
        )
        return list(islice(found, limit))
    return []


def open_file(root: Path, path: str) -> BinaryIO:
    with _reach(root, path) as (cursor, name, status):
        if stat.S_ISREG(status.st_mode) and (file := cursor.open(name)):
            return file
        raise WorkspaceError("bad_path", f"{path!r} is a {_kind(status)}, not a regular file")


def delete(root: Path, path: str) -> None:
    with _reach(root, path, writing=True) as (cursor, name, _):
        cursor.remove(name)


@contextmanager
def _reach(root: Path, path: str, *, writing: bool = False) -> Iterator[tuple[Cursor, str, os.stat_result]]:
    *parents, name = split(path)
    try:
        with Cursor(root, writing=writing) as cursor:
            for parent in parents:
                if cursor.target(parent):
                    raise WorkspaceError("bad_path", f"{path!r} goes through the symlink {cursor.path(parent)!r}")
                cursor.down(parent)
            yield cursor, name, os.lstat(name, dir_fd=cursor.fd)
    except OSError as error:
        if error.errno in CHANGED:
            raise WorkspaceError("not_found", f"there is no file {path!r}") from None
        raise


def _kind(status: os.stat_result) -> str:
    return KINDS.get(stat.S_IFMT(status.st_mode), "special file")


def give(fd: int, owner: os.stat_result, mode: int) -> None:
    if owner.st_uid != os.geteuid():
        os.fchown(fd, owner.st_uid, owner.st_gid)
    os.fchmod(fd, mode)


def create(cursor: Cursor, name: str, owner: os.stat_result, mode: int) -> BinaryIO:
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=cursor.fd)
    file = open(fd, "wb")  # noqa: SIM115
    give(fd, owner, mode)
    return file


def make_and_enter(cursor: Cursor, name: str, owner: os.stat_result) -> None:
    os.mkdir(name, 0o700, dir_fd=cursor.fd)
    cursor.down(name)
    give(cursor.fd, owner, 0o755)


class Staging:
    """New files, built next to a workspace and out of its worker's reach."""

    def __init__(self, workspace: Path) -> None:
        self.owner = os.stat(workspace)
        self.folder = workspace.with_name(f"staging-{secrets.token_hex(8)}")
        self.folder.mkdir(0o700)

    def create(self, path: str) -> BinaryIO:
        *parents, name = split(path)
        try:
            with Cursor(self.folder) as cursor:
                for parent in parents:
                    if not cursor.try_down(parent):
                        make_and_enter(cursor, parent, self.owner)
                return create(cursor, name, self.owner, 0o644)
        except FileExistsError:
            raise WorkspaceError("bad_path", f"the path {path!r} clashes with another of the files") from None

    def discard(self) -> None:
        try:
            self.folder.rmdir()
        except OSError:
            remove_tree(self.folder)


def merge(source: Path, workspace: Path, *, content_only: bool = False) -> None:
    """Moves a tree's entries into a workspace, or none if any is in the way of a folder or the reverse.

    With `content_only`, a file may replace only a regular file, and takes on its mode.
    """
    with Cursor(source, writing=True) as new, Cursor(workspace, writing=True) as old:
        for name, status, replaced in _meetings(new, old):
            if replaced is None:
                continue
            either_is_folder = stat.S_ISDIR(status.st_mode) or stat.S_ISDIR(replaced.st_mode)
            if either_is_folder or (content_only and not stat.S_ISREG(replaced.st_mode)):
                raise WorkspaceError(
                    "bad_path", f"{old.path(name)!r} is a {_kind(replaced)}, so a {_kind(status)} cannot be put there"
                )
            if content_only:
                change_mode(name, replaced.st_mode & 0o777, new.fd)
        for name, status, _ in _meetings(new, old):
            # Moving a folder rewrites its `..`, which takes permission to write to it.
            locked = stat.S_ISDIR(status.st_mode) and not status.st_mode & stat.S_IWUSR
            if locked:
                change_mode(name, 0o700, new.fd)
            os.rename(name, name, src_dir_fd=new.fd, dst_dir_fd=old.fd)
            if locked:
                change_mode(name, stat.S_IMODE(status.st_mode), old.fd)


def _meetings(new: Cursor, old: Cursor) -> Iterator[tuple[str, os.stat_result, os.stat_result | None]]:
    """Each new entry with what is in its place, going down together wherever both are folders."""
    pending = [new.names()]
    while pending:
        if not pending[-1]:
            pending.pop()
            if pending:
                new.up()
                old.up()
        elif status := new.find(name := pending[-1].pop()):
            replaced = old.find(name)
            if replaced and stat.S_ISDIR(status.st_mode) and stat.S_ISDIR(replaced.st_mode):
                new.down(name)
                old.down(name)
                pending.append(new.names())
            else:
                yield name, status, replaced
