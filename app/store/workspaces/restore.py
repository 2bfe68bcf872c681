"""Makes a workspace equal a manifest: plan the steps, fetch every file, and only then change anything."""

import os
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from app.protocol.beneath import Cursor, change_mode
from app.protocol.chores import WorkspaceError
from app.store.workspaces.cache import CacheFile
from app.store.workspaces.files import Staging, create, make_and_enter
from app.store.workspaces.manifest import BLOB_BYTES, Entry, File, Folder, Shelf, Symlink, Tree, blob_id
from app.store.workspaces.scan import UNSEEN, Scan, StatCache, stamp


@dataclass(slots=True)
class Remove:
    name: str


@dataclass(slots=True)
class SetMode:
    name: str
    mode: int


@dataclass(slots=True)
class Enter:
    name: str
    create: bool


@dataclass(slots=True)
class Leave:
    mode: int


Step = Remove | SetMode | Enter | Leave | File | Symlink


def restore(workspace: Path, cache: CacheFile, shelf: Shelf, manifest: str) -> None:
    root = shelf.tree(manifest, root=True)
    scan = _survey(workspace, cache.load()[1])
    if scan.manifest != manifest:
        with Cursor(workspace) as cursor:
            steps = list(_plan(cursor, scan.seen, shelf, root))
        staging = Staging(workspace)
        try:
            with Cursor(staging.folder) as fetched, Cursor(workspace, writing=True) as cursor:
                _fetch(steps, shelf, fetched, staging.owner)
                cache.forget()
                _apply(steps, fetched, cursor, staging.owner)
        finally:
            staging.discard()
        scan = _survey(workspace, scan.seen)
    # A stat cache vouches that its blobs are stored, which holds only if it describes the manifest.
    cache.save(manifest, scan.seen if scan.manifest == manifest else {})


def _survey(workspace: Path, known: StatCache) -> Scan:
    """A scan that stores nothing. One that fails only saves less work: a rewind is the way out of such a state."""
    scan = Scan(workspace, known)
    with suppress(WorkspaceError):
        deque(scan.blobs(), maxlen=0)
    return scan


def _plan(cursor: Cursor, seen: StatCache, shelf: Shelf, root: Tree) -> Iterator[Step]:
    def compare(tree: Tree, on_disk: bool) -> Iterator[Step | tuple[Folder, bool]]:
        wanted = shelf.entries(tree)
        if not on_disk:
            yield from ((entry, False) if isinstance(entry, Folder) else entry for entry in wanted.values())
            return
        files = seen.get(cursor.status.st_ino, UNSEEN).files()
        yield from (Remove(name) for name in cursor.names() if os.fsencode(name) not in wanted)
        for entry in wanted.values():
            status = cursor.find(name := os.fsdecode(entry.name))
            if status is None or not _matches(cursor, name, status, entry, files):
                if status:
                    yield Remove(name)
                yield (entry, False) if isinstance(entry, Folder) else entry
            elif isinstance(entry, Folder) and seen.get(status.st_ino, UNSEEN).tree != entry.tree:
                yield entry, True
            elif not isinstance(entry, Symlink) and status.st_mode & 0o777 != entry.mode:
                yield SetMode(name, entry.mode)

    pending = [(compare(root, True), 0, True)]
    while pending:
        step = next(pending[-1][0], None)
        if step is None:
            _, mode, on_disk = pending.pop()
            if pending:
                yield Leave(mode)
                if on_disk:
                    cursor.up()
        elif isinstance(step, tuple):
            folder, on_disk = step
            yield Enter(name := os.fsdecode(folder.name), create=not on_disk)
            if on_disk:
                cursor.down(name)
            pending.append((compare(shelf.tree(folder.tree), on_disk), folder.mode, on_disk))
        else:
            yield step


def _matches(cursor: Cursor, name: str, status: os.stat_result, entry: Entry, files: dict[bytes, list[str]]) -> bool:
    """Whether what is on disk can stay, perhaps with another mode or, for a folder, other contents."""
    if isinstance(entry, Folder):
        return stat.S_ISDIR(status.st_mode)
    if isinstance(entry, Symlink):
        return cursor.target(name) == entry.target
    if not stat.S_ISREG(status.st_mode) or status.st_size != entry.size:
        return False
    if status.st_nlink > 1 and status.st_mode & 0o777 != entry.mode:
        return False  # A new mode would reach its other names too.
    if stamp(status) in files:
        return files[stamp(status)] == entry.blobs
    if (file := cursor.open(name)) is None:
        return False
    with file:
        if entry.blobs:
            return all(blob_id(file.read(BLOB_BYTES)) == blob for blob in entry.blobs)
        return file.read(entry.size) == entry.inline


def _fetch(steps: list[Step], shelf: Shelf, fetched: Cursor, owner: os.stat_result) -> None:
    blobs = shelf.read(blob for step in steps if isinstance(step, File) for blob in step.blobs)
    for index, step in enumerate(steps):
        if isinstance(step, File):
            with create(fetched, str(index), owner, step.mode) as file:
                file.write(step.inline)
                file.writelines(next(blobs) for _ in step.blobs)
        elif isinstance(step, Symlink):
            os.symlink(step.target, str(index), dir_fd=fetched.fd)
            if owner.st_uid != os.geteuid():
                os.chown(str(index), owner.st_uid, owner.st_gid, dir_fd=fetched.fd, follow_symlinks=False)


def _apply(steps: list[Step], fetched: Cursor, cursor: Cursor, owner: os.stat_result) -> None:
    for index, step in enumerate(steps):
        match step:
            case File() | Symlink():
                os.rename(str(index), step.name, src_dir_fd=fetched.fd, dst_dir_fd=cursor.fd)
            case Remove():
                cursor.remove(step.name)
            case SetMode():
                change_mode(step.name, step.mode, cursor.fd)
            case Enter(create=True):
                make_and_enter(cursor, step.name, owner)
            case Enter():
                cursor.down(step.name)
            case Leave():
                cursor.set_mode(step.mode)
                cursor.up()
