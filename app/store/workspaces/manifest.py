"""The stored form of a checkpoint: a tree for each folder, named like every blob by the SHA-256 of its bytes.

A tenant's store has the groups `manifests` (the trees of workspace roots) and `blobs` (other trees, and file content).
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from itertools import tee

import msgspec
from msgspec import Struct

from app.protocol.chores import WorkspaceError
from app.store.workspaces.blobs import Blobs

VERSION = 1
INLINE_BYTES = 1024
"""A file up to this size lives in its tree, so that a small workspace is a single blob."""
BLOB_BYTES = 2**22


class File(Struct, array_like=True, tag=0):
    name: bytes
    mode: int
    size: int
    inline: bytes
    blobs: list[str]


class Folder(Struct, array_like=True, tag=1):
    name: bytes
    mode: int
    tree: str


class Symlink(Struct, array_like=True, tag=2):
    name: bytes
    target: bytes


Entry = File | Folder | Symlink


class Versioned(Struct):
    version: int


class Tree(Versioned):
    entries: list[Entry]
    pages: list[str]
    """In place of entries, for a large folder: the trees that hold them, so that one change rewrites one page."""


def blob_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def encode_tree(entries: list[Entry], pages: list[str]) -> bytes:
    return msgspec.msgpack.encode(Tree(VERSION, entries, pages))


EMPTY = blob_id(encode_tree([], []))
"""The tree of an empty folder, which is never stored."""


class MissingBlobError(WorkspaceError):
    def __init__(self, name: str) -> None:
        super().__init__("workspace_lost", f"the workspace cannot be rebuilt: the blob {name} is missing")


class Shelf:
    """One tenant's part of the blob store."""

    def __init__(self, store: Blobs, tenant: str) -> None:
        self.store = store
        prefix = blob_id(tenant.encode())[:32]
        self.manifests, self.blobs, self.sweeps = f"{prefix}/manifests", f"{prefix}/blobs", f"{prefix}/sweeps"

    def read(self, names: Iterable[str], group: str | None = None) -> Iterator[bytes]:
        wanted, expected = tee(names)
        for name, data in zip(expected, self.store.get(group or self.blobs, wanted), strict=True):
            if data is None:
                raise MissingBlobError(name)
            if blob_id(data) != name:
                raise WorkspaceError("workspace_lost", f"the workspace cannot be rebuilt: the blob {name} is damaged")
            yield data

    def content(self, file: File) -> Iterable[bytes]:
        return self.read(file.blobs) if file.blobs else [file.inline]

    def tree(self, name: str, *, root: bool = False) -> Tree:
        if name == EMPTY:
            return Tree(VERSION, [], [])
        if not re.fullmatch("[0-9a-f]{64}", name):
            raise MissingBlobError(repr(name))
        [data] = self.read([name], self.manifests if root else self.blobs)
        return _decode(data)

    def entries(self, tree: Tree, *, unless_in: Tree | None = None) -> dict[bytes, Entry]:
        """A folder's entries, less the pages that it shares with another."""
        shared = set(unless_in.pages if unless_in else ())
        pages = map(_decode, self.read(page for page in tree.pages if page not in shared))
        return {entry.name: entry for page in (tree, *pages) for entry in page.entries}


def _decode(data: bytes) -> Tree:
    if (version := msgspec.msgpack.decode(data, type=Versioned).version) != VERSION:
        raise WorkspaceError("workspace_lost", f"the checkpoint has format {version}; this release reads {VERSION}")
    return msgspec.msgpack.decode(data, type=Tree)
