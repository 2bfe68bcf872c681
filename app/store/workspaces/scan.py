"""Reads a workspace into trees, skipping what the stat cache shows to be unchanged."""

import hashlib
import os
import struct
import time
import zlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISDIR, S_ISLNK, S_ISREG

import msgspec
from msgspec import Struct

from app.protocol.beneath import Cursor
from app.protocol.chores import WorkspaceError
from app.store.workspaces.blobs import Blob
from app.store.workspaces.manifest import (
    BLOB_BYTES,
    EMPTY,
    INLINE_BYTES,
    Entry,
    File,
    Folder,
    Symlink,
    blob_id,
    encode_tree,
)

MAX_ENTRIES = 2_000_000
MAX_BYTES = 64 * 2**30
PAGE_ENTRIES = 256

TICK_NS = 20_000_000
COARSE_TICK_NS = 2_000_000_000
"""For file systems that keep whole seconds."""

_pack = struct.Struct("=QqqqI").pack


def stamp(status: os.stat_result) -> bytes:
    """What changes when a file does. Its owner can set the modification time at will, but not the change time."""
    return _pack(status.st_ino, status.st_size, hash(status.st_mtime_ns), status.st_ctime_ns, status.st_mode)


class Seen(Struct, array_like=True):
    """What a scan learned about one folder."""

    tree: str
    """Blank for the root, whose tree is stored as a manifest and so cannot stand for a subfolder."""
    pages: dict[bytes, str]
    """Trees, by the fingerprint of the names and stamps in them."""
    packed_files: bytes

    def files(self) -> dict[bytes, list[str]]:
        """The blobs of files, by stamp. Decoded only for a folder that changed."""
        return msgspec.msgpack.decode(self.packed_files, type=dict[bytes, list[str]])


UNSEEN = Seen("", {}, msgspec.msgpack.encode({}))
StatCache = dict[int, Seen]
"""By the folder's inode."""


@dataclass(slots=True)
class _Listing:
    name: str
    found: dict[str, os.stat_result]
    unvisited: list[str]
    trees: dict[str, str] = field(default_factory=dict)


class Scan:
    """`blobs()` yields what may be new. After it, `manifest`, `root` and `seen` describe the workspace."""

    def __init__(self, workspace: Path, known: StatCache) -> None:
        self._workspace, self._known = workspace, known
        self._started = time.time_ns()
        self._entries = self._bytes = 0
        self.seen: StatCache = {}
        self.manifest = ""
        self.root = b""

    def blobs(self) -> Iterator[Blob]:
        try:
            with Cursor(self._workspace) as cursor:
                yield from self._walk(cursor)
        except OSError as error:
            raise WorkspaceError("workspace_lost", f"the workspace cannot be read: {error.strerror}") from error

    def _walk(self, cursor: Cursor) -> Iterator[Blob]:
        pending = [self._list(cursor, "")]
        while pending:
            listing = pending[-1]
            if listing.unvisited:
                if cursor.try_down(name := listing.unvisited.pop()):
                    pending.append(self._list(cursor, name))
                else:
                    del listing.found[name]
                continue
            pending.pop()
            tree, data = yield from self._folder(cursor, listing)
            if not pending:
                self.manifest, self.root = tree, data
                return
            if data and tree != EMPTY:
                yield tree, data
            pending[-1].trees[listing.name] = tree
            cursor.up()

    def _list(self, cursor: Cursor, name: str) -> _Listing:
        found, folders, fd, size = {}, [], cursor.fd, 0
        for child in sorted(cursor.names()):
            try:
                status = os.lstat(child, dir_fd=fd)
            except FileNotFoundError:
                continue
            if S_ISREG(mode := status.st_mode) or S_ISLNK(mode):
                found[child] = status
                size += status.st_size
            elif S_ISDIR(mode):
                found[child] = status
                folders.append(child)
        self._entries += len(found)
        self._bytes += size
        if self._entries > MAX_ENTRIES or self._bytes > MAX_BYTES:
            raise WorkspaceError("too_large", f"the workspace holds over {MAX_ENTRIES} files or {MAX_BYTES} bytes")
        return _Listing(name, found, folders)

    def _folder(self, cursor: Cursor, listing: _Listing) -> Generator[Blob, None, tuple[str, bytes]]:
        """The folder's tree, with its bytes unless they are known to be stored."""
        known = self._known.get(cursor.status.st_ino, UNSEEN)
        pages = [(names, self._fingerprint(listing, names)) for names in _paginate(list(listing.found))]
        if [fingerprint for _, fingerprint in pages] == list(known.pages) and cursor.depth and known.tree:
            self.seen[cursor.status.st_ino] = known
            return known.tree, b""

        earlier = known.files()
        files = {
            key: earlier[key]
            for status in listing.found.values()
            if status.st_size > INLINE_BYTES and (key := stamp(status)) in earlier
        }
        trees, settled, data = [], {}, b""
        for names, fingerprint in pages:
            tree = known.pages.get(fingerprint) if len(pages) > 1 and len(known.pages) > 1 else None
            if tree is None:
                entries = []
                for name in names:
                    if entry := (yield from self._entry(cursor, listing, name, files)):
                        entries.append(entry)
                    else:
                        fingerprint = _unrepeatable()
                tree = blob_id(data := encode_tree(entries, []))
                if len(pages) > 1:
                    yield tree, data
            trees.append(tree)
            settled[fingerprint] = tree
        if len(pages) > 1:
            data = encode_tree([], trees)
        tree = blob_id(data)
        self.seen[cursor.status.st_ino] = Seen(tree if cursor.depth else "", settled, msgspec.msgpack.encode(files))
        return tree, data

    def _fingerprint(self, listing: _Listing, names: list[str]) -> bytes:
        found, trees, parts, changed = listing.found, listing.trees, [os.fsencode("/".join(names) + "\0")], 0
        for name in names:
            status = found[name]
            if name in trees:
                parts.append(b"%o%s" % (status.st_mode, trees[name].encode()))
            else:
                parts.append(stamp(status))
                if status.st_ctime_ns > changed:
                    changed = status.st_ctime_ns
        return hashlib.sha256(b"".join(parts)).digest() if self._settled(changed) else _unrepeatable()

    def _settled(self, changed_ns: int) -> bool:
        """Within one tick of the clock, a file can change again and keep its stamp."""
        return changed_ns < self._started - (TICK_NS if changed_ns % 10**9 else COARSE_TICK_NS)

    def _entry(
        self, cursor: Cursor, listing: _Listing, name: str, files: dict[bytes, list[str]]
    ) -> Generator[Blob, None, Entry | None]:
        """None if the name went away after it was listed."""
        status, raw = listing.found[name], os.fsencode(name)
        mode = status.st_mode & 0o777
        if name in listing.trees:
            return Folder(raw, mode, listing.trees[name])
        if S_ISLNK(status.st_mode):
            target = cursor.target(name)
            return None if target is None else Symlink(raw, target)
        if blobs := files.get(stamp(status)):
            return File(raw, mode, status.st_size, b"", blobs)
        if (file := cursor.open(name)) is None:
            return None
        with file:
            if status.st_size <= INLINE_BYTES:
                data = file.read(status.st_size)
                return File(raw, mode, len(data), data, [])
            blobs, size = [], 0
            # No further than the listed size, or a file that keeps growing would never end.
            while data := file.read(min(BLOB_BYTES, status.st_size - size)):
                blobs.append(blob_id(data))
                size += len(data)
                yield blobs[-1], data
        if self._settled(status.st_ctime_ns):
            files[stamp(status)] = blobs
        return File(raw, mode, size, b"", blobs)


def _unrepeatable() -> bytes:
    """The fingerprint of a page that the next scan must read again."""
    return os.urandom(16)


def _paginate(names: list[str]) -> list[list[str]]:
    """Names alone decide where a page ends, so a new file disturbs only its own page."""
    if len(names) <= PAGE_ENTRIES:
        return [names]
    pages, start = [], 0
    for end, name in enumerate(names, 1):
        if zlib.crc32(name.encode(errors="surrogateescape")) % PAGE_ENTRIES == 0 or end - start == 4 * PAGE_ENTRIES:
            pages.append(names[start:end])
            start = end
    return [*pages, names[start:]] if start < len(names) else pages
