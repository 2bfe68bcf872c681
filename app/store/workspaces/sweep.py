"""Deletes unused blobs while other nodes may be reusing them, with no lock but the store itself.

A sweep leaves a marker, then lists the manifests. A checkpoint renews its manifest, then lists the markers. So either
the sweep sees the manifest and spares its blobs, or the checkpoint sees the sweep and is taken again after it.
Manifests are deleted first, so between sweeps a manifest that exists has all its blobs.
"""

import secrets
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress

from app.protocol.chores import WorkspaceError
from app.store.workspaces.manifest import File, Folder, MissingBlobError, Shelf

LEASE_S = 120
"""A sweep that has not renewed its marker for this long is taken to be dead."""
KEEP_MARKERS_S = 86_400
BATCH = 1000


def past_sweeps(shelf: Shelf) -> set[str] | None:
    """A value that changes with every sweep, or None while one is under way."""
    markers = dict(shelf.store.dates(shelf.sweeps))
    if any(name.endswith(".open") and date > time.time() - LEASE_S for name, date in markers.items()):
        return None
    return set(markers)


def collect(shelf: Shelf, live: set[str], older_than: float, unwanted: threading.Event) -> int:
    """It may stop at any point, and does so soon after `unwanted` is set."""
    store, needed = shelf.store, _Needed(shelf, unwanted)

    def listed(group: str) -> Iterator[tuple[str, float]]:
        for dated in store.dates(group):
            _heed(unwanted)
            yield dated

    def unused_manifests() -> list[str]:
        dates = dict(listed(shelf.manifests))
        needed.add(name for name, date in dates.items() if name in live or date >= older_than)
        return [name for name in dates if name not in needed.manifests]

    # The slow part comes before the marker, since checkpoints wait from then on.
    manifests = unused_manifests()
    blobs = [name for name, date in listed(shelf.blobs) if date < older_than and name not in needed.blobs]
    if not manifests and not blobs:
        return 0

    sweep, renewed = secrets.token_hex(8), time.time()
    store.renew(shelf.sweeps, f"{sweep}.open", b"")
    try:
        manifests = unused_manifests()
        blobs = [name for name in blobs if name not in needed.blobs]
        for group, names in (shelf.manifests, manifests), (shelf.blobs, blobs):
            for start in range(0, len(names), BATCH):
                _heed(unwanted)
                now = time.time()
                store.renew(shelf.sweeps, f"{sweep}.open", b"")
                if time.time() - renewed > LEASE_S / 2:
                    raise WorkspaceError("blobs_unavailable", "the blob store is too slow to delete from safely")
                renewed = now
                store.delete(group, names[start : start + BATCH])
    finally:
        store.renew(shelf.sweeps, f"{sweep}.done", b"")
        stale = [name for name, date in store.dates(shelf.sweeps) if date < time.time() - KEEP_MARKERS_S]
        store.delete(shelf.sweeps, [f"{sweep}.open", *stale])
    return len(manifests) + len(blobs)


def _heed(unwanted: threading.Event) -> None:
    if unwanted.is_set():
        raise CancelledError


class _Needed:
    def __init__(self, shelf: Shelf, unwanted: threading.Event) -> None:
        self._shelf, self._unwanted = shelf, unwanted
        self._trees: set[str] = set()  # Apart from `blobs`, since a file may have the very bytes of a tree.
        self.manifests: set[str] = set()
        self.blobs: set[str] = set()

    def add(self, manifests: Iterable[str]) -> None:
        pending = [(name, True) for name in manifests if name not in self.manifests]
        self.manifests.update(name for name, _ in pending)
        while pending:
            _heed(self._unwanted)
            name, root = pending.pop()
            with suppress(MissingBlobError):
                tree = self._shelf.tree(name, root=root)
                below = {*tree.pages, *(entry.tree for entry in tree.entries if isinstance(entry, Folder))}
                pending += [(name, False) for name in below - self._trees]
                self._trees |= below
                self.blobs.update(below, *(entry.blobs for entry in tree.entries if isinstance(entry, File)))
