"""Each session's append-only, numbered log."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import sqlalchemy as sa

from app.protocol.channel import encode
from app.protocol.log import Entry, Logged, Rewound, width
from app.store.database import Row, Transaction
from app.store.tables import log, sessions

_DECODER = msgspec.json.Decoder(Entry)

_TAKE_NUMBERS = (
    sessions.update()
    .where(sessions.c.id == sa.bindparam("session"))
    .values(last_seq=sessions.c.last_seq + sa.bindparam("count"))
    .returning(sessions.c.last_seq, sessions.c.tenant, sessions.c.lease)
)
_ENDS = sa.select(sessions.c.id, sessions.c.last_seq).where(sessions.c.id.in_(sa.bindparam("sessions", expanding=True)))
_INSERT = log.insert()
_AFTER = (
    sa.select(log.c.seq, log.c.run_id, log.c.entry)
    .where(log.c.session_id == sa.bindparam("session"), log.c.seq > sa.bindparam("after"))
    .order_by(log.c.seq)
)
_PAGE = _AFTER.limit(sa.bindparam("limit"))

PAGE_BYTES = 4 * 2**20


class SupersededError(Exception):
    """The session has another supervisor now, or none, so this one may write nothing."""


@dataclass(frozen=True)
class Appended:
    session_id: str
    entries: list[Logged]
    size: int


def append(
    transaction: Transaction, session_id: str, run_id: str, entries: Sequence[Entry], lease: str | None = None
) -> int:
    """Locks the session, numbers the entries and returns the last number. A supervisor passes its `lease`."""
    count = sum(map(width, entries))
    if not (found := transaction.write(_TAKE_NUMBERS, {"session": session_id, "count": count}).fetchall()):
        raise SupersededError(session_id)
    [(last_seq, tenant, holder)] = found
    if lease not in (None, holder):
        raise SupersededError(session_id)
    seq: int = last_seq - count
    logged, rows = [], []
    for entry in entries:
        seq += width(entry)
        logged.append(Logged(seq, run_id, entry))
        text = encode(entry).decode()
        rows.append({"session_id": session_id, "seq": seq, "tenant": tenant, "run_id": run_id, "entry": text})
    if rows:
        transaction.write(_INSERT, *rows)
        transaction.after(Appended(session_id, logged, sum(len(row["entry"]) for row in rows)))
    return seq


def page(transaction: Transaction, session_id: str, after: int, limit: int = 500) -> list[Logged]:
    """The next entries, which are fewer than `limit` where they are large. Only an empty page means the end."""
    return page_and_more(transaction, session_id, after, limit)[0]


def page_and_more(transaction: Transaction, session_id: str, after: int, limit: int = 500) -> tuple[list[Logged], bool]:
    """A page, and whether more entries may follow it."""
    found, size = [], 0
    with transaction.execute(_PAGE, {"session": session_id, "after": after, "limit": limit}) as rows:
        for seq, run_id, text in rows:
            found.append(Logged(seq, run_id, _DECODER.decode(text)))
            if (size := size + len(text)) > PAGE_BYTES:
                break
    return found, len(found) == limit or size > PAGE_BYTES


def whole(transaction: Transaction, session_id: str) -> list[Logged]:
    rows = transaction.execute(_AFTER, {"session": session_id, "after": 0}).all()
    return [Logged(seq, run_id, _DECODER.decode(text)) for seq, run_id, text in rows]


def ends(transaction: Transaction, session_ids: Sequence[str]) -> dict[str, int]:
    """The last number of each of these sessions that still exists."""
    found: dict[str, int] = {}
    for start in range(0, len(session_ids), 1000):
        rows = transaction.execute(_ENDS, {"sessions": session_ids[start : start + 1000]})
        found |= {row.id: row.last_seq for row in rows}
    return found


def count_like(transaction: Transaction, run: Row, entry: Entry) -> int:
    """How often the run has logged this very entry."""
    same = (log.c.session_id == run.session_id) & (log.c.run_id == run.id) & (log.c.entry == encode(entry).decode())
    return int(transaction.execute(sa.select(sa.func.count()).where(same)).scalar_one())


def standing(entries: Sequence[Logged]) -> list[Logged]:
    """The entries that no rewind has undone."""
    kept: list[Logged] = []
    for logged in entries:
        if isinstance(logged.entry, Rewound):
            while kept and kept[-1].seq > logged.entry.to:
                kept.pop()
        else:
            kept.append(logged)
    return kept
