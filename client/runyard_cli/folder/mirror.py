"""The folder's session: opened, kept in step, and closed."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from runyard_client.errors import ApiError, RunyardError
from runyard_client.service import Runyard
from runyard_client.session import Progress, Session

from runyard_cli.errors import RefusedError
from runyard_cli.folder.choice import SessionChoice
from runyard_cli.folder.disk import Disk
from runyard_cli.folder.head_start import HeadStart
from runyard_cli.folder.ledger import Ledgers, Record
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
        self._unfetched: dict[str, str] = {}
        self._ours = self._stayed_behind = False
        self.session: Session | None = None
        self.head_start: HeadStart | None = None
        self.changed: set[str] = set()
        """The files that have been written or removed here."""

    async def send(self, also: Sequence[str] = (), progress: Progress | None = None) -> Session:
        """`also` are paths to send even if git ignores them."""
        disk = Disk(self._root)
        if self.session:
            await self._align(disk, self.session)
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

    def expect(self, run_id: str) -> None:
        """Only the changes of a run that was started here may reach the folder, also after this process has gone."""
        self._record.owed = run_id
        self._save()

    async def bring_back(self, *, ended: bool = True) -> None:
        if failure := await self._fetch(ended=ended):
            raise RunyardError(failure)

    async def aclose(self, *, unused: bool) -> None:
        """A session whose only prompt was refused must not become the folder's latest."""
        if self.session and not self._choice.keep and (self._record.owed or self._stayed_behind):
            complain(f"The session {self.session.id} is not deleted, since it holds changes that did not come back.")
        elif self.session and self._ours and (unused or not self._choice.keep):
            await self.session.delete()
            self._ledgers.forget(self.session.id)
        self._ledgers.prune()

    async def _fetch(self, *, ended: bool) -> str | None:
        """Returns the message of a failure."""
        from runyard_cli.folder.returning import bring_back  # Late, as a start does without it.

        assert self.session
        async with self._lock:
            try:
                outcome = await bring_back(Disk(self._root), self.session, self._record.ledger, ended=ended)
                self._record.withheld |= outcome.exposed
                if ended and not (outcome.failed or outcome.unfetched):
                    self._record.owed = None
            finally:
                self._save()
        self._stayed_behind |= bool(outcome.conflicts or outcome.refused or outcome.history_kept)
        self.changed.update(outcome.applied)
        kept = f"It is kept in the session {self.session.id}."
        if outcome.conflicts:
            why = "it changed meanwhile, was never sent, or holds work that the agent put away in the session's git"
            message = f"Kept as it is here: {_some(outcome.conflicts)}. Either {why}."
            self._warn("file_conflict", f"{message} The run's diff has the agent's version.")
        if outcome.exposed:
            message = f"After the agent's changes, git no longer ignores: {_some(outcome.exposed)}."
            self._warn("files_unignored", f"{message} This session is still not sent them, but a new one would be.")
        if outcome.history_kept:
            why = "both sides changed them, a rebase or the like is under way here, or .git was removed"
            message = f"Git's branches and index stay as they are here: {why}."
            self._warn("git_conflict", f"{message} `git fsck --lost-found` finds the agent's commits.")
        if outcome.refused:
            what = "git's own settings and hooks, a linked worktree's history, new repositories and outward links"
            message = f"Not brought back: {_some(outcome.refused)}."
            self._warn("files_not_returned", f"{message} For safety, {what} stay in the session.")
        # While the run goes on, a file may simply have gone since it was listed.
        if ended and outcome.unfetched and outcome.unfetched != self._unfetched:
            self._unfetched = outcome.unfetched
            self._warn("files_not_fetched", f"Not brought back: {_with_causes(outcome.unfetched)}. {kept}")
        return f"Cannot bring back {_with_causes(outcome.failed)}. {kept}" if outcome.failed else None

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
        from runyard_cli.folder.comparing import meet, overrule

        choice = self._choice
        try:
            # A session that must leave no trace works on a copy, so that the original stays as it is.
            if choice.fork or not choice.keep:
                session = await self._runyard.create_session(choice.new_id, fork_of=source, at=choice.at)
            else:
                session = self._runyard.session(source)
                await _require_idle(session)
        except ApiError as error:
            if error.status == 404:
                raise RefusedError(f"No conversation found with session ID: {source}") from None
            raise
        self.session, self._ours = session, session.id != source
        self._record = self._ledgers.load(source)
        if self._ours:
            self._record = Record(withheld=self._record.withheld)
            await overrule(disk, session, self._record.ledger)
        elif self._record.ledger or self._record.owed:
            await self._align(disk, session)
        else:
            await meet(disk, session, self._record.ledger)

    async def _align(self, disk: Disk, session: Session) -> None:
        """Fetches what this folder's last run left. Any other change may undo work done here, so the folder wins."""
        from runyard_cli.folder.comparing import is_as_left_by, overrule

        record = self._record
        if record.owed:
            await _require_idle(session)
            if await is_as_left_by(record.owed, session):
                if failure := await self._fetch(ended=True):
                    self._warn("files_not_fetched", failure)
                return
        if departures := await overrule(disk, session, record.ledger):
            message = f"The session was changed from elsewhere, rewound or restored: {_some(departures)}."
            owed = f" What the run {record.owed} changed is in its diff." if record.owed else ""
            self._warn("session_changed", f"{message} The folder stays as it is, and is sent again.{owed}")
        record.owed = None


async def _require_idle(session: Session) -> None:
    if active := (await session.get())["active_run_id"]:
        raise RefusedError(f"The session {session.id} is busy with the run {active}. Wait for it, or fork.")


def _with_causes(causes: dict[str, str]) -> str:
    return _some([f"{path} ({cause})" for path, cause in causes.items()])


def _some(paths: Sequence[str] | set[str]) -> str:
    more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
    return ", ".join(sorted(paths)[:_NAMED]) + more
