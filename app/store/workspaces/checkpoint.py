"""Stores a workspace as a manifest."""

from pathlib import Path

from app.store.workspaces.cache import CacheFile
from app.store.workspaces.files import is_empty
from app.store.workspaces.manifest import EMPTY, Shelf
from app.store.workspaces.scan import Scan
from app.store.workspaces.sweep import past_sweeps


def checkpoint(workspace: Path, cache: CacheFile, shelf: Shelf) -> str | None:
    """The manifest's id, or None if a sweep got in the way and the caller should try again."""
    if is_empty(workspace):
        if cache.manifest() != EMPTY:
            cache.save(EMPTY, {})
        return EMPTY
    if (sweeps := past_sweeps(shelf)) is None:
        return None
    held, known = cache.load()
    if known and not (held and shelf.store.has(shelf.manifests, held)):
        known = {}
    scan = Scan(workspace, known)
    shelf.store.add(shelf.blobs, scan.blobs())
    shelf.store.renew(shelf.manifests, scan.manifest, scan.root)
    if past_sweeps(shelf) != sweeps:
        if scan.manifest == held:  # We may just have put it back without its blobs.
            cache.save(scan.manifest, {})
        return None
    if (scan.manifest, scan.seen) != (held, known):
        cache.save(scan.manifest, scan.seen)
    return scan.manifest
