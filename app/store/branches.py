"""Forking a session from a point in its past, and rewinding it to one."""

from dataclasses import dataclass
from itertools import takewhile
from uuid import UUID

import sqlalchemy as sa

from app.protocol.log import Changed, Checkpointed, Decided, Logged, Moved, Queued, Rewound, event_seq, width
from app.protocol.problems import invalid
from app.store import log, runs, sessions, tables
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
    entries = log.standing(log.whole(transaction, run.session_id))
    # A run's first entries, which queue it, may stand in the middle of the run before it.
    began = next((logged.seq for logged in entries if logged.run_id == run.id and _is_work(logged)), None)
    earlier = [logged for logged in entries if logged.run_id != run.id and (began is None or logged.seq < began)]
    return Point(earlier[-1].seq if earlier else 0, _last_manifest(earlier))


def at_event(transaction: Transaction, session_id: str, uuid: UUID, field: str) -> Point:
    entries, seq = log.standing(log.whole(transaction, session_id)), event_seq(session_id, uuid)
    before = list(takewhile(lambda logged: logged.seq - width(logged.entry) < seq, entries))
    if not before or before[-1].seq < seq:
        raise invalid(field, "is not the uuid of an event of this session, or a rewind has undone that event")
    point = before[-1].seq
    if not _changed_before_checkpoint(before[::-1]):
        return Point(point, _last_manifest(before))
    after = entries[len(before) :]
    if not _changed_before_checkpoint(after) and (following := _last_manifest(after[::-1])):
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


def rewind(transaction: Transaction, session_id: str, seq: int, manifest: str | None) -> None:
    """Undoes a locked, idle session's conversation after `seq`. Its files are those of `manifest` from here on."""
    log.append(transaction, session_id, NO_RUN, [Rewound(seq), *([Checkpointed(manifest)] if manifest else [])])


def _is_work(logged: Logged) -> bool:
    return not isinstance(logged.entry, Moved | Queued | Changed)


def _last_manifest(entries: list[Logged]) -> str | None:
    return next((each.entry.manifest for each in reversed(entries) if isinstance(each.entry, Checkpointed)), None)


def _changed_before_checkpoint(entries: list[Logged]) -> bool:
    span = takewhile(lambda logged: not isinstance(logged.entry, Checkpointed), entries)
    return any(isinstance(logged.entry, Decided) and logged.entry.changes for logged in span)
