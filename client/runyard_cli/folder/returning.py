"""Brings what changed in a session's workspace into the folder. What changed here meanwhile always wins."""

import asyncio
import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from runyard_client.errors import ApiError
from runyard_client.plain import Json
from runyard_client.session import Session

from runyard_cli.folder import git
from runyard_cli.folder.disk import FOLDER, OTHER, Disk, is_history, parents
from runyard_cli.folder.ledger import Ledger, Shared
from runyard_cli.folder.selection import Scale, unignored

MAX_SINGLE_DOWNLOADS = 100
"""Past this many files, one archive of the whole workspace is quicker."""
PARALLEL_DOWNLOADS = 6

_GIT_SCRATCH = {f".git/{name}" for name in ("COMMIT_EDITMSG", "ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE")}


@dataclass
class Outcome:
    applied: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    """Each path that could not be written, with the cause. It is tried again next time."""
    exposed: set[str] = field(default_factory=set)
    """Local files that git ignored until the session's .gitignore or index came back."""
    history_kept: bool = False
    """Both sides moved branches or the index, or the session lost its repository, so the local ones stand."""


@dataclass(frozen=True)
class _Change:
    path: str
    state: str | None
    """None for a removal."""
    version: str | None = None
    source: Path | None = None


async def bring_back(disk: Disk, session: Session, ledger: Ledger) -> Outcome:
    rows = {row["path"]: row async for row in session.files()}
    outcome, wanted = Outcome(), dict[str, Json]()
    scale = Scale("What the agent wrote", f"It is kept in the session {session.id}.")
    in_repository = _repositories(disk, rows)
    for path, row in rows.items():
        known = ledger.get(path)
        if known and (known.version == row["version"] or known.state == FOLDER == row["kind"]):
            continue
        if disk.may_write(path) and not in_repository(path):
            scale.add(path, row["size"])
            wanted[path] = row
        else:
            ledger[path] = Shared(None, row["version"])
            if row["kind"] != FOLDER and path not in _GIT_SCRATCH:
                outcome.refused.append(path)
    with tempfile.TemporaryDirectory(prefix="runyard-") as staging:
        sources = await _fetch(session, [row for row in wanted.values() if row["kind"] != FOLDER], Path(staging))
        gone = [path for path in ledger if path not in rows]
        await asyncio.to_thread(_Merge(disk, ledger, outcome).run, wanted, sources, gone)
    return outcome


def _repositories(disk: Disk, paths: Iterable[str]) -> Callable[[str], bool]:
    """Tells whether a path is in a .git by another name: one that is here, or would be with the session's files."""
    theirs = {path.casefold() for path in paths}

    @cache
    def is_one(folder: str) -> bool:
        def has(name: str) -> bool:
            return (path := os.path.join(folder, name)).casefold() in theirs or os.path.lexists(disk.root / path)

        return not (disk.history and folder in ("", ".git")) and git.is_repository(has)

    return lambda path: any(map(is_one, [path, *parents(path), ""]))


async def _fetch(session: Session, rows: list[Json], staging: Path) -> dict[str, Path]:
    """Copies under numbers, so that no name from the session is used before it has been checked."""
    places = {row["path"]: staging / str(number) for number, row in enumerate(rows)}
    if len(rows) > MAX_SINGLE_DOWNLOADS or any(row["kind"] == "symlink" for row in rows):
        await session.download_archive(staging / "archive")
        await asyncio.to_thread(_extract, staging / "archive", places)
        return places
    slots = asyncio.Semaphore(PARALLEL_DOWNLOADS)

    async def download(row: Json) -> None:
        async with slots:
            try:
                await session.download(row["path"], places[row["path"]])
            except ApiError as error:
                if error.status != 404:
                    raise
            else:
                _set_executable(places[row["path"]], row["mode"])

    await asyncio.gather(*map(download, rows))
    return places


def _extract(archive: Path, places: dict[str, Path]) -> None:
    with tarfile.open(archive, "r:") as tar:
        pending = dict(places)
        for entry in tar:
            if (place := pending.pop(entry.name, None)) and entry.issym():
                place.symlink_to(entry.linkname)
            elif place and entry.isreg() and (content := tar.extractfile(entry)):
                with place.open("xb") as file:
                    shutil.copyfileobj(content, file)
                _set_executable(place, entry.mode)


def _set_executable(file: Path, mode: int) -> None:
    """The user's umask decides, but for the executable bit and a file that was made private."""
    local = file.stat().st_mode & (0o666 if mode & 0o077 else 0o600)
    file.chmod(local | ((local & 0o444) >> 2 if mode & 0o100 else 0))


class _Merge:
    def __init__(self, disk: Disk, ledger: Ledger, outcome: Outcome) -> None:
        self._disk, self._ledger, self._outcome = disk, ledger, outcome

    def run(self, wanted: dict[str, Json], sources: dict[str, Path], gone: list[str]) -> None:
        # A folder's content goes before the folder does, and comes after it. Objects come before the refs to them.
        changes = [_Change(path, None) for path in sorted(gone, reverse=True)]
        for path in sorted(wanted, key=lambda path: (not path.startswith(git.OBJECTS), path)):
            source = sources.get(path)
            state = self._disk.state_at(path, source) if source else FOLDER
            if state is None or state == OTHER or (source and not self._harmless(path, source)):
                # A file that went before it could be fetched is deleted next time, so its state must be kept.
                self._ledger[path] = Shared(None if state else self._known(path), wanted[path]["version"])
                self._outcome.refused.append(path)
            else:
                changes.append(_Change(path, state, wanted[path]["version"], source))
        moves = [each for each in changes if _is_position(each.path) and each.state != self._known(each.path)]
        # A repository that was deleted or made anew must not take the branches here with it.
        replaced = git.MARK in gone or any(each.path == git.HEAD and each.source is None for each in moves)
        self._outcome.history_kept = bool(moves) and (replaced or self._moved_here(moves))
        bearing = (each for each in changes if each.path == git.INDEX or each.path.casefold().endswith(".gitignore"))
        before = unignored(self._disk) if any(each.state != self._known(each.path) for each in bearing) else None
        for change in changes:
            self._settle(change)
        if before is not None:
            now = unignored(self._disk) - before
            self._outcome.exposed = {path for path in now if self._disk.state(path) != self._known(path)}

    def _harmless(self, path: str, source: Path) -> bool:
        return not (source.is_symlink() and self._disk.leads_out(path, os.readlink(source)))

    def _settle(self, change: _Change) -> None:
        """One path that cannot be written must not hold the others back."""
        try:
            if not (self._outcome.history_kept and _is_position(change.path)):
                self._apply(change)
        except OSError as error:
            self._outcome.failed.append(f"{change.path} ({error.strerror})")
            self._outcome.history_kept |= change.path.startswith(git.OBJECTS)  # No branch may name a missing object.
            return
        if change.state is None:
            del self._ledger[change.path]
        else:
            self._ledger[change.path] = Shared(change.state, change.version)

    def _known(self, path: str) -> str | None:
        return self._ledger[path].state if path in self._ledger else None

    def _moved_here(self, moves: list[_Change]) -> bool:
        """Branches, HEAD and the index only make sense together, so they come back all or not at all."""
        paths = {git.INDEX, git.HEAD, *(change.path for change in moves if change.state != FOLDER)}
        return any(self._disk.state(path) != self._known(path) for path in paths if self._disk.may_write(path))

    def _apply(self, change: _Change) -> None:
        path, known = change.path, self._known(change.path)
        # Local commits may rest on objects that the session has pruned, and git needs its empty folders.
        lasting = path.startswith(git.OBJECTS) or (is_history(path) and known == FOLDER)
        if change.state == known or (change.state is None and lasting) or not self._disk.may_write(path):
            return
        here = self._disk.state(path)
        if here == change.state:
            return
        if here != known:
            self._outcome.conflicts.append(path)
            return
        if change.state is None or (here is not None and FOLDER in (here, change.state)):
            self._disk.remove(path)
            here = None
        if change.state is not None and not self._disk.put(path, change.source, over=here):
            self._outcome.conflicts.append(path)
            return
        if not is_history(path) and FOLDER not in (known, change.state):
            self._outcome.applied.append(path)


def _is_position(path: str) -> bool:
    return is_history(path) and not path.startswith(git.OBJECTS)
