"""The part of a session's log that a new worker needs in order to find its place."""

from collections.abc import Sequence

from app.protocol.frames import RUN_NOTE
from app.protocol.log import (
    MAIN,
    Changed,
    Closed,
    Compacted,
    Decided,
    Logged,
    Noted,
    Notice,
    Queued,
    Reply,
    Returned,
    Step,
)

CRASHES_IN_A_ROW = 3
CRASHES_IN_ALL = 10


def recap(entries: Sequence[Logged], run_id: str) -> list[Logged]:
    """Each note's latest value, the run's news, and each agent's latest turn. The main agent's may be an earlier
    run's, which says how full the context is and which calls were deferred."""
    kept: list[Logged] = []
    notes: set[tuple[str, str]] = set()
    turn_found: set[str] = set()
    for logged in reversed(entries):
        entry, ours = logged.entry, logged.run_id == run_id
        if isinstance(entry, Queued | Changed | Closed):
            wanted = ours
        elif not isinstance(entry, Noted | Reply | Step | Decided | Returned | Compacted):
            continue
        elif isinstance(entry, Noted):
            lasting = entry.agent == MAIN and not entry.name.startswith(RUN_NOTE)
            wanted = (entry.agent, entry.name) not in notes and (ours or lasting)
            notes.add((entry.agent, entry.name))
        else:
            lasting = entry.agent == MAIN and isinstance(entry, Reply | Returned | Compacted)
            wanted = entry.agent not in turn_found and (ours or lasting)
            if isinstance(entry, Reply):
                turn_found.add(entry.agent)
        if wanted:
            kept.append(logged)
    return kept[::-1]


def fatal_crash(entries: Sequence[Logged], run_id: str) -> str | None:
    """The latest crash's reason, if the run has crashed too often to be tried again."""
    reasons, in_a_row = [], 0
    for logged in entries:
        if logged.run_id != run_id:
            continue
        if isinstance(logged.entry, Reply):
            in_a_row = 0
        elif isinstance(logged.entry, Notice) and logged.entry.subtype == "recovered":
            # A late heartbeat is never the run's fault. A lost service may be, so it counts, but only in all.
            cause = logged.entry.fields.get("cause")
            reasons += [] if cause == "lease" else [str(logged.entry.fields["reason"])]
            in_a_row += cause is None
    return reasons[-1] if in_a_row > CRASHES_IN_A_ROW or len(reasons) > CRASHES_IN_ALL else None
