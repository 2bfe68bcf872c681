"""The folder's session: opened, kept in step, and closed."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from runyard_client.errors import ApiError, RunyardError
from runyard_client.service import Runyard
from runyard_client.session import Progress, Session

from runyard_cli.errors import RefusedError
from runyard_cli.folder.choice import SessionChoice
from runyard_cli.folder.disk import FOLDER, Disk
from runyard_cli.folder.head_start import HeadStart
from runyard_cli.folder.ledger import Ledgers, Record, Shared
from runyard_cli.folder.selection import select
from runyard_cli.folder.sending import send, upload
from runyard_cli.stdio import complain

_NAMED = 10


class Mirror:
    """`warn` takes a code and a message."""

    def __init__(self, runyard: Runyard, root: Path, choice: SessionChoice, warn: Callable[[str, str], None]) -> None:
        self._runyard, self._root, self._choice, self._warn = runyard, root, choice, warn
        self._ledgers = Ledgers(runyard.transport.url, root)
        self._record = Record()
        self._lock = asyncio.Lock()
        self._left_out: set[str] = set()
        self._ours = self._unfetched = self._conflicted = False
        self.session: Session | None = None
        self.head_start: HeadStart | None = None
        self.changed: set[str] = set()
        """The files that have been written or removed here."""

    async def send(self, also: Sequence[str] = (), progress: Progress | None = None) -> Session:
        """`also` are paths to send even if git ignores them."""
        disk = Disk(self._root)
        if self.session:
            await self._outlast_rewind(disk, self.session)
        elif source := self._source():
            await self._reopen(disk, source)
        try:
            if not await self._send_head_start(progress):
                chosen = await asyncio.to_thread(select, disk, also, self._record.withheld)
                self._note_left_out(chosen.left_out)
                await send(disk, chosen, self._open(), self._record.ledger, progress)
        finally:
            self._save()
        return await self._open()

    async def bring_back(self, seen: int | None = None) -> None:
        """`seen` is the event id of the result that these changes belong to."""
        from runyard_cli.folder.returning import bring_back  # Late, as a start does without it.

        assert self.session
        async with self._lock:
            self._unfetched, self._record.seen = True, seen or self._record.seen
            try:
                outcome = await bring_back(Disk(self._root), self.session, self._record.ledger)
                self._record.withheld |= outcome.exposed
            finally:
                self._save()
            self._unfetched = bool(outcome.failed)
        self._conflicted |= bool(outcome.conflicts)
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
        if outcome.failed:
            raise RunyardError(f"Cannot write {_some(outcome.failed)}. It is kept in the session {self.session.id}.")

    async def aclose(self, *, unused: bool) -> None:
        """A session whose only prompt was refused must not become the folder's latest."""
        if self.session and not self._choice.keep and (self._unfetched or self._conflicted):
            complain(f"The session {self.session.id} is not deleted, since it holds changes that did not come back.")
        elif self.session and self._ours and (unused or not self._choice.keep):
            await self.session.delete()
            self._ledgers.forget(self.session.id)
        self._ledgers.prune()

    async def _send_head_start(self, progress: Progress | None) -> bool:
        ahead, self.head_start = self.head_start, None
        if not (ahead and (result := await asyncio.to_thread(ahead.result))):
            return False
        packed, left_out = result
        self._note_left_out(left_out)
        with ahead.archive:
            await upload(await self._open(), ahead.archive.name, packed, self._record.ledger, progress)
        return True

    def _note_left_out(self, paths: set[str]) -> None:
        if news := paths - self._left_out:
            self._left_out |= news
            why = "outward links, bare repositories, special or unreadable files, and names that are not UTF-8"
            self._warn("files_not_sent", f"Not sent: {_some(news)}. The folder is sent without {why}.")

    async def _open(self) -> Session:
        if self.session is None:
            self.session, self._ours = await self._runyard.create_session(self._choice.new_id), True
        return self.session

    def _save(self) -> None:
        if self.session:
            self._ledgers.save(self.session.id, self._record)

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
        self._record = self._ledgers.load(source)
        if self._ours:
            await self._overrule(disk, session)
        elif self._record.ledger and not await self._outlast_rewind(disk, session):
            await self.bring_back()  # A command that was killed has left its changes in the session.

    async def _outlast_rewind(self, disk: Disk, session: Session) -> bool:
        """A rewind also undoes what was edited and committed here since, so it must not reach the folder."""
        if self._record.seen is None:
            return False
        rewinds = [each async for each in session.events(self._record.seen) if each.get("subtype") == "rewound"]
        if rewinds:
            await self._overrule(disk, session)
            self._warn("session_rewound", "The session was rewound. The folder stays as it is, and is sent again.")
        return bool(rewinds)

    async def _overrule(self, disk: Disk, session: Session) -> None:
        """Makes the folder the truth: all of it is sent, and whatever is not here is removed."""
        ledger = {}
        async for row in session.files():
            state = FOLDER if row["kind"] == FOLDER else "copied"
            ledger[row["path"]] = Shared(state if disk.may_write(row["path"]) else None, row["version"])
        self._record = Record(ledger, self._record.withheld)


def _some(paths: Sequence[str] | set[str]) -> str:
    more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
    return ", ".join(sorted(paths)[:_NAMED]) + more
