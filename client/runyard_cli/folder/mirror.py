"""The folder's session: opened, kept in step, and closed."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from runyard_client import ApiError, Runyard, Session
from runyard_client.session import Progress

from runyard_cli.errors import RefusedError
from runyard_cli.folder.disk import FOLDER, Disk
from runyard_cli.folder.ledger import Ledger, Ledgers, Shared
from runyard_cli.folder.returning import bring_back
from runyard_cli.folder.selection import select
from runyard_cli.folder.sending import send

_NAMED = 10


@dataclass(frozen=True)
class SessionChoice:
    resume: str | None = None
    latest: bool = False
    fork: bool = False
    at: str | None = None
    new_id: str | None = None
    keep: bool = True


class Mirror:
    """`warn` takes a code and a message."""

    def __init__(self, runyard: Runyard, root: Path, choice: SessionChoice, warn: Callable[[str, str], None]) -> None:
        self._runyard, self._root, self._choice, self._warn = runyard, root, choice, warn
        self._ledgers = Ledgers(runyard.transport.url, root)
        self._ledger: Ledger = {}
        self._withheld: set[str] = set()
        self._lock = asyncio.Lock()
        self._left_out: set[str] = set()
        self._ours = False
        self.session: Session | None = None
        self.changed: set[str] = set()
        """The files that have been written or removed here."""

    async def send(self, also: Sequence[str] = (), progress: Progress | None = None) -> Session:
        """`also` are paths to send even if git ignores them."""
        disk = Disk(self._root)
        if self.session is None and (source := self._source()):
            await self._reopen(disk, source)
        chosen = await asyncio.to_thread(select, disk, also, self._withheld)
        if left_out := set(chosen.left_out) - self._left_out:
            self._left_out |= left_out
            why = "links that leave the folder, special or unreadable files, and names that are not UTF-8"
            self._warn("files_not_sent", f"Not sent: {_some(left_out)}. The folder is sent without {why}.")
        try:
            await send(disk, chosen, self._open(), self._ledger, progress)
        finally:
            self._save()
        return await self._open()

    async def bring_back(self) -> None:
        assert self.session
        async with self._lock:
            try:
                outcome = await bring_back(Disk(self._root), self.session, self._ledger)
                self._withheld |= outcome.exposed
            finally:
                self._save()
        self.changed.update(outcome.applied)
        if outcome.conflicts:
            message = f"Kept as it is here, having changed meanwhile or never been sent: {_some(outcome.conflicts)}."
            self._warn("file_conflict", f"{message} The run's diff has the agent's version.")
        if outcome.exposed:
            message = f"After the agent's changes, git no longer ignores: {_some(outcome.exposed)}."
            self._warn("files_unignored", f"{message} This session is still not sent them, but a new one would be.")
        if outcome.history_kept:
            message = "Git's branches and index stay as they are here: both sides changed them, or .git was removed."
            self._warn("git_conflict", f"{message} `git fsck --lost-found` finds the agent's commits.")
        if outcome.refused:
            why = "git's own settings and hooks, new repositories and links that leave the folder stay in the session"
            self._warn("files_not_returned", f"Not brought back: {_some(outcome.refused)}. For safety, {why}.")

    async def aclose(self, *, unused: bool) -> None:
        """A session whose only prompt was refused must not become the folder's latest."""
        if self.session and self._ours and (unused or not self._choice.keep):
            await self.session.delete()
            self._ledgers.forget(self.session.id)
        self._ledgers.prune()

    async def _open(self) -> Session:
        if self.session is None:
            self.session, self._ours = await self._runyard.create_session(self._choice.new_id), True
        return self.session

    def _save(self) -> None:
        if self.session:
            self._ledgers.save(self.session.id, self._ledger, self._withheld)

    def _source(self) -> str | None:
        return self._choice.resume or (self._ledgers.latest_session() if self._choice.latest else None)

    async def _reopen(self, disk: Disk, source: str) -> None:
        choice = self._choice
        try:
            # A session that must leave no trace works on a copy, so that the original stays as it is.
            if choice.fork or not choice.keep:
                session = await self._runyard.create_session(choice.new_id, fork_of=source, at=choice.at)
            else:
                session = self._runyard.session(source)
                if active := (await session.get())["active_run_id"]:
                    raise RefusedError(f"The session {source} is busy with the run {active}. Wait for it, or fork.")
        except ApiError as error:
            if error.status == 404:
                raise RefusedError(f"No conversation found with session ID: {source}") from None
            raise
        self.session, self._ours = session, session.id != source
        ledger, self._withheld = self._ledgers.load(source)
        if self._ours:
            # The folder is the truth for a copy: whatever differs is sent, and whatever is not here is removed.
            async for row in session.files():
                state = FOLDER if row["kind"] == FOLDER else "copied"
                self._ledger[row["path"]] = Shared(state if disk.may_write(row["path"]) else None, row["version"])
        elif ledger:
            # A command that was killed has left its changes in the session.
            self._ledger = ledger
            await self.bring_back()


def _some(paths: Sequence[str] | set[str]) -> str:
    more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
    return ", ".join(sorted(paths)[:_NAMED]) + more
