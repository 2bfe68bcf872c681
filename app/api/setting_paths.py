"""The paths in a workspace from which runs may take settings, also by way of symlinks."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath

from app.protocol.base import Json

MOST_PLACES = 1000
DEEPEST = 64

_LOADED = {".claude", ".mcp.json"}


def first_setting(workspace: Path, options: Json, paths: Iterable[str]) -> PurePath | None:
    """The first of `paths` that is a setting, or a folder above one."""
    places = _with_link_targets(workspace, _places(workspace, options))
    above = {folder for place in places for folder in place.parents}
    for path in map(_normal, paths):
        named = {part.casefold() for part in path.parts} & {*_LOADED, ".git"}
        if named or path in above or not places.isdisjoint((path, *path.parents)):
            return path
    return None


def _places(workspace: Path, options: Json) -> Iterator[PurePath]:
    yield from (_normal(plugin["path"]) for plugin in options.get("plugins", []))
    cwd = _normal(options.get("cwd") or ".")
    for folder in (cwd, *cwd.parents):
        yield from (folder / name for name in _LOADED)
        with suppress(OSError):  # A worker finds them in any letter case.
            yield from (folder / name for name in os.listdir(workspace / folder) if name.casefold() in _LOADED)


def _with_link_targets(workspace: Path, places: Iterable[PurePath]) -> set[PurePath]:
    """Where a link leaves the workspace it may lead back in anywhere, so the whole of it then counts."""
    pending, found = list(places), set[PurePath]()
    while pending:
        if (place := pending.pop()) in found:
            continue
        if place.is_absolute() or ".." in place.parts or len(found) > MOST_PLACES or len(place.parts) > DEEPEST:
            return {PurePath()}
        found.add(place)
        if link := next((step for step in (*reversed(place.parents), place) if os.path.islink(workspace / step)), None):
            pending.append(_normal(link.parent / os.readlink(workspace / link) / place.relative_to(link)))
            continue
        for folder, folders, files in os.walk(workspace / place):
            below = (Path(folder, name) for name in (*folders, *files))
            pending += (path.relative_to(workspace) for path in below if os.path.islink(path))
    return found


def _normal(path: str | PurePath) -> PurePath:
    return PurePath(os.path.normpath(path))
