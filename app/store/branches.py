"""Forking a session from a point in its past, and rewinding it to one."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from uuid import UUID

import sqlalchemy as sa

from app.protocol.log import (
    Changed,
    Checkpointed,
    Decided,
    Entry,
    Logged,
    Moved,
    Queued,
    Returned,
    Rewound,
    event_seq,
    width,
)
from app.protocol.problems import invalid
from app.store import log, runs, session_files, sessions, tables
from app.store.database import Row, Transaction

NO_RUN = ""
"""The run id of an entry that belongs to the session itself."""


@dataclass(frozen=True)
class Point:
    seq: int
    manifest: str | None
    exact: bool = True
    """Whether the files are just as they were. Between two changes in one run, they are as that run found them."""


def latest_point(transaction: Transaction, session: Row) -> Point:
    """Where the session stood before the run that is now active, if there is one."""
    active = runs.unfinished(transaction, session.id)
    return before_run(transaction, active[0]) if active else Point(session.last_seq, session.manifest)


def before_run(transaction: Transaction, run: Row) -> Point:
    """After all the runs that were accepted before this one."""
    entries = log.standing(log.whole(transaction, run.session_id))
    began = next((logged.seq for logged in entries if logged.run_id == run.id and _is_work(logged)), None)
    if began is None and run.ended_at:
        raise invalid("before_run", "names a run that a rewind has already undone")
    # A run may be queued, and even cancelled, in the middle of the run before it, so numbers alone do not tell.
    ahead = {logged.run_id for logged in takewhile(lambda logged: logged.run_id != run.id, entries)} - {NO_RUN}
    earlier = [
        logged
        for logged in entries
        if logged.run_id in ahead or (logged.run_id == NO_RUN and (began is None or logged.seq < began))
    ]
    return Point(earlier[-1].seq if earlier else 0, _last_manifest(earlier))


def at_event(transaction: Transaction, session_id: str, uuid: UUID, field: str) -> Point:
    entries, seq = log.standing(log.whole(transaction, session_id)), event_seq(session_id, uuid)
    before = list(takewhile(lambda logged: logged.seq - width(logged.entry) < seq, entries))
    if not before or before[-1].seq < seq:
        raise invalid(field, "is not the uuid of an event of this session, or a rewind has undone that event")
    point, after = before[-1].seq, entries[len(before) :]
    # A run's first checkpoint shows the files as they were at its start, but is logged later: before its first change
    # has a result, though perhaps after that change was allowed.
    working = next((logged.run_id for logged in reversed(before) if _is_work(logged)), None)
    if not _last_manifest([logged for logged in before if logged.run_id == working]) and (
        start := _last_manifest([logged for logged in reversed(after) if logged.run_id == working])
    ):
        return Point(point, start)
    changes = _results_of_changes(entries)
    if changes.isdisjoint(_until_checkpoint(before[::-1])):
        return Point(point, _last_manifest(before))
    if changes.isdisjoint(_until_checkpoint(after)) and (following := _last_manifest(after[::-1])):
        return Point(point, following)
    return Point(point, _last_manifest(before), exact=False)


def fork(transaction: Transaction, source: Row, session_id: str, user: str | None, point: Point) -> None:
    values = {"last_seq": point.seq, "manifest": point.manifest, "forked_from": source.id}
    sessions.create(transaction, session_id, source.tenant, user or source.user, **values)
    table = tables.log
    later = sa.select(tables.runs.c.id).where(
        tables.runs.c.session_id == source.id,
        tables.runs.c.started_at.is_(None) & tables.runs.c.ended_at.is_(None),
    )
    copied = sa.select(sa.literal(session_id), *table.c["seq", "tenant", "run_id", "entry"]).where(
        table.c.session_id == source.id, table.c.seq <= point.seq, table.c.run_id.not_in(later)
    )
    transaction.execute(table.insert().from_select(["session_id", "seq", "tenant", "run_id", "entry"], copied))
    if point.manifest:
        log.append(transaction, session_id, NO_RUN, [Checkpointed(point.manifest)])
        if outputs := session_files.outputs(transaction, source.id):
            session_files.keep_outputs(transaction, session_id, outputs)


def rewind(transaction: Transaction, session_id: str, seq: int, manifest: str | None) -> None:
    """Undoes a locked, idle session's conversation after `seq`. Its files are those of `manifest` from here on."""
    entries: list[Entry] = [Rewound(seq), *([Checkpointed(manifest)] if manifest else [])]
    last_seq = log.append(transaction, session_id, NO_RUN, entries)
    # A run that was cancelled before it began has left its files for the next one.
    sessions.drop_uploads(transaction, session_id, until=last_seq)
    session_files.note_edit(transaction, session_id)


def _is_work(logged: Logged) -> bool:
    return not isinstance(logged.entry, Moved | Queued | Changed)


def _last_manifest(entries: list[Logged]) -> str | None:
    return next((each.entry.manifest for each in reversed(entries) if isinstance(each.entry, Checkpointed)), None)


def _results_of_changes(entries: list[Logged]) -> set[int]:
    calls = {each.entry.call_id for each in entries if isinstance(each.entry, Decided) and each.entry.changes}
    return {each.seq for each in entries if isinstance(each.entry, Returned) and each.entry.call_id in calls}


def _until_checkpoint(entries: list[Logged]) -> Iterator[int]:
    return (logged.seq for logged in takewhile(lambda logged: not isinstance(logged.entry, Checkpointed), entries))
