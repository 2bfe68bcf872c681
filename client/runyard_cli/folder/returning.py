"""Brings what changed in a session's workspace into the folder. What changed here meanwhile always wins."""

import asyncio
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from runyard_client.errors import ApiError
from runyard_client.plain import Json
from runyard_client.session import Session

from runyard_cli.folder import git
from runyard_cli.folder.allowance import hold_back
from runyard_cli.folder.comparing import differing, touched
from runyard_cli.folder.disk import FOLDER, OTHER, Disk, is_history, parents
from runyard_cli.folder.fetching import fetch
from runyard_cli.folder.ledger import THEIRS, Ledger, Shared
from runyard_cli.folder.selection import unignored

_GIT_SCRATCH = {
    git.MARK,
    *(f".git/{name}" for name in ("COMMIT_EDITMSG", "ORIG_HEAD", "FETCH_HEAD", "REBASE_HEAD", "AUTO_MERGE")),
}
_SHELF = re.compile(r"\.git/(packed-refs|reftable/.+|refs/.+|rebase-\w+/autostash|MERGE_AUTOSTASH)")
"""Where git can hold work that it has taken out of the files."""


@dataclass
class Outcome:
    applied: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    """Each path that could not be downloaded or written, with the cause. It is tried again next time."""
    unfetched: dict[str, str] = field(default_factory=dict)
    """Each path that is too large or that the service does not find, with the cause. It too is tried again."""
    exposed: set[str] = field(default_factory=set)
    """Local files that git ignored until the session's .gitignore or index came back."""
    history_kept: bool = False
    """The local branches and index stand: they moved too, are in a rebase, or the session lost its repository."""


@dataclass(frozen=True)
class _Change:
    path: str
    state: str | None
    """None for a removal."""
    version: str | None = None
    source: Path | None = None


async def bring_back(disk: Disk, session: Session, ledger: Ledger, *, ended: bool) -> Outcome:
    before = dict(ledger)
    rows = {row["path"]: row async for row in session.files()}
    news, in_repository = touched(rows.values(), ledger), _repositories(disk, rows)
    wanted = {row["path"]: row for row in news if disk.may_write(row["path"]) and not in_repository(row["path"])}
    outcome, incoming = Outcome(), list(wanted.values())
    for row in await differing(disk, session, [row for row in news if row["path"] not in wanted], ledger):
        ledger[row["path"]] = Shared(None, row["version"])
        if row["kind"] != FOLDER and row["path"] not in _GIT_SCRATCH:
            outcome.refused.append(row["path"])
    outcome.unfetched = hold_back(wanted, ledger)
    with tempfile.TemporaryDirectory(prefix="runyard-") as staging:
        files = [row for row in wanted.values() if row["kind"] != FOLDER]
        sources, missing = await fetch(session, files, Path(staging), singly=bool(outcome.unfetched))
        for path, status in missing.items():
            (outcome.unfetched if status == 404 else outcome.failed)[path] = f"the service answered {status}"
        wanted = {path: row for path, row in wanted.items() if path not in missing}
        gone = [path for path in ledger if path not in rows]
        if gone and len(wanted) < len(incoming):  # They may have been moved to a place that does not come back yet.
            gone = await asyncio.to_thread(_restorable, disk, gone)
        shelves = await _shelves(session, [*incoming, *(rows[path] for path in outcome.refused)])
        if await asyncio.to_thread(_Merge(disk, ledger, outcome, ended).run, wanted, sources, gone, shelves):
            return outcome
    ledger.clear()
    ledger.update(before)
    return Outcome()


def _restorable(disk: Disk, paths: list[str]) -> list[str]:
    """Those that a commit holds, and git's own files, whose removals must come with the rest of the history."""
    if not disk.history:
        return []
    only_here = {path.rstrip("/") for path in git.uncommitted(disk.root)}
    kept = {path for path in paths if not (is_history(path) or only_here.isdisjoint([path, *parents(path)]))}
    kept |= {folder for path in kept for folder in parents(path)}
    return [path for path in paths if path not in kept]


async def _shelves(session: Session, rows: list[Json]) -> set[str]:
    """The stashes and the branches, other than the one checked out, that the agent has written to."""
    paths = {row["path"] for row in rows if row["kind"] != FOLDER and _SHELF.fullmatch(row["path"])}
    if paths:
        with suppress(ApiError):
            paths.discard(".git/" + os.fsdecode(await session.read(git.HEAD)).removeprefix("ref:").strip())
    return paths


def _repositories(disk: Disk, paths: Iterable[str]) -> Callable[[str], bool]:
    """Tells whether a path is in a .git by another name: one that is here, or would be with the session's files."""
    theirs = {path.casefold() for path in paths}

    @cache
    def is_one(folder: str) -> bool:
        def has(name: str) -> bool:
            return (path := os.path.join(folder, name)).casefold() in theirs or os.path.lexists(disk.root / path)

        return not (disk.history and folder in ("", ".git")) and git.is_repository(has)

    return lambda path: any(map(is_one, [path, *parents(path), ""]))


class _Merge:
    def __init__(self, disk: Disk, ledger: Ledger, outcome: Outcome, ended: bool) -> None:
        self._disk, self._ledger, self._outcome, self._ended = disk, ledger, outcome, ended
        self._guarded: set[str] = set()
        # No branch may name a missing object.
        self._history_waits = any(map(is_history, outcome.unfetched | outcome.failed))

    def run(self, wanted: dict[str, Json], sources: dict[str, Path], gone: list[str], shelves: set[str]) -> bool:
        """False where all is put off, since a run that goes on may yet take its stash out again."""
        # A folder's content goes before the folder does, and comes after it. Objects come before the refs to them.
        changes = [_Change(path, None) for path in sorted(gone, reverse=True)]
        for path in sorted(wanted, key=lambda path: (not path.startswith(git.OBJECTS), path)):
            source = sources.get(path)
            state = self._disk.state_at(path, source) if source else FOLDER
            if state == OTHER or (source and not self._harmless(path, source)):
                self._ledger[path] = Shared(None, wanted[path]["version"])
                self._outcome.refused.append(path)
            else:
                changes.append(_Change(path, state, wanted[path]["version"], source))
        moves = [each for each in changes if _is_position(each.path) and each.state != self._known(each.path)]
        # A repository that was deleted or made anew must not take the branches here with it.
        replaced = git.MARK in gone or any(each.path == git.HEAD and each.source is None for each in moves)
        self._outcome.history_kept = bool(moves) and (replaced or self._moved_here(moves))
        # Work that the agent has put away in git must stay in the files, if that part of git does not come back.
        stranded = self._outcome.history_kept or self._history_waits or not shelves <= wanted.keys()
        if shelves and stranded and self._disk.history:
            self._guarded = git.uncommitted(self._disk.root)
        if self._guarded and not self._ended:
            return False
        bearing = (each for each in changes if each.path == git.INDEX or each.path.casefold().endswith(".gitignore"))
        before = unignored(self._disk) if any(each.state != self._known(each.path) for each in bearing) else None
        for change in changes:
            self._settle(change)
        if before is not None:
            now = unignored(self._disk) - before
            self._outcome.exposed = {path for path in now if self._disk.state(path) != self._known(path)}
        return True

    def _harmless(self, path: str, source: Path) -> bool:
        return not (source.is_symlink() and self._disk.leads_out(path, os.readlink(source)))

    def _settle(self, change: _Change) -> None:
        """One path that cannot be written must not hold the others back."""
        if self._history_waits and _is_position(change.path):
            return
        try:
            shared = (self._outcome.history_kept and _is_position(change.path)) or self._apply(change)
        except OSError as error:
            self._outcome.failed[change.path] = str(error.strerror)
            self._history_waits |= change.path.startswith(git.OBJECTS)
            return
        if change.state is None:
            del self._ledger[change.path]
        else:
            self._ledger[change.path] = Shared(change.state if shared else THEIRS, change.version)

    def _known(self, path: str) -> str | None:
        return self._ledger[path].state if path in self._ledger else None

    def _moved_here(self, moves: list[_Change]) -> bool:
        """Branches, HEAD and the index only make sense together, so they come back all or not at all."""
        paths = {git.INDEX, git.HEAD, *(change.path for change in moves if change.state != FOLDER)}
        if any(self._disk.state(path) != self._known(path) for path in paths if self._disk.may_write(path)):
            return True
        # The session knows nothing of a rebase here, so it may stage a resolution but not commit it.
        more_than_staged = any(change.path != git.INDEX for change in moves)
        return bool(more_than_staged and self._disk.history and self._disk.history.in_sequence())

    def _apply(self, change: _Change) -> bool:
        """False where a file here was never shared. It does not become so, even if the agent wrote the same bytes."""
        path, known = change.path, self._known(change.path)
        # Local commits may rest on objects that the session has pruned, and git needs its empty folders.
        lasting = path.startswith(git.OBJECTS) or (is_history(path) and known == FOLDER)
        if change.state == known or (change.state is None and lasting) or not self._disk.may_write(path):
            return True
        here = self._disk.state(path)
        if here != change.state:
            if here == known and path not in self._guarded and self._replace(change, here):
                return True
            self._outcome.conflicts.append(path)
        return change.state == FOLDER or known not in (None, THEIRS)

    def _replace(self, change: _Change, known: str | None) -> bool:
        path, over = change.path, known
        if change.state is None or (known is not None and FOLDER in (known, change.state)):
            self._disk.remove(path)
            over = None
        if change.state is not None and not self._disk.put(path, change.source, over=over):
            return False
        if not is_history(path) and FOLDER not in (known, change.state):
            self._outcome.applied.append(path)
        return True


def _is_position(path: str) -> bool:
    return is_history(path) and not path.startswith(git.OBJECTS)
