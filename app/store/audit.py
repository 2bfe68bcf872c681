"""The audit log. A tool call gets its row with the reply that makes it, so no attempt can go without one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from app.protocol.base import Json
from app.protocol.log import Decided, Entry, Reply, Returned
from app.store.database import Row, Transaction
from app.store.tables import audit, between, new_id, now

_INSERT = audit.insert()
_UPDATE = audit.update().where(
    audit.c.run_id == sa.bindparam("run"), audit.c.call_id == sa.bindparam("call"), audit.c.outcome.is_(None)
)
_SHOWN_LATER = sa.case((audit.c.outcome.is_(None) | (audit.c.decision == "deny"), audit.c.input))
_CALLS = (
    sa.select(*audit.c["agent", "call_id", "tool", "decision", "outcome"], _SHOWN_LATER.label("input"))
    .where(audit.c.run_id == sa.bindparam("run"), audit.c.kind == "tool")
    .order_by(audit.c.id)
)
_BLANK = dict.fromkeys(("agent", "call_id", "tool", "input", "decision", "step", "detail", "outcome", "duration_ms"))


@dataclass(frozen=True)
class AuditFilter:
    kind: str | None = None
    run_id: str | None = None
    session_id: str | None = None
    tool: str | None = None
    decision: str | None = None
    user: str | None = None
    since: datetime | None = None
    until: datetime | None = None


def _row(run: Row, kind: str, fields: Json) -> Json:
    owner = {"tenant": run.tenant, "run_id": run.id, "session_id": run.session_id, "user": run.user}
    return _BLANK | owner | {"id": new_id("aud"), "kind": kind, "at": now()} | fields


def record_calls(transaction: Transaction, run: Row, entries: Sequence[Entry]) -> None:
    """Brings the rows of tool calls up to date with entries that are being appended."""
    fresh: dict[str, Json] = {}
    changes: dict[str, Json] = {}
    for entry in entries:
        if isinstance(entry, Reply):
            for call in entry.calls:
                fields = {"agent": entry.agent, "call_id": call["id"], "tool": call["name"], "input": call["input"]}
                fresh[call["id"]] = _row(run, "tool", fields)
        elif isinstance(entry, Decided | Returned):
            row = fresh.get(entry.call_id) or changes.setdefault(entry.call_id, {})
            if isinstance(entry, Decided):
                row.update(agent=entry.agent, tool=entry.tool, input=entry.input)
                row.update(decision=entry.decision, step=entry.step, detail=entry.detail)
            else:
                row.update(outcome=entry.outcome, duration_ms=entry.duration_ms)
    for call_id, values in changes.items():
        if not transaction.write(_UPDATE, {"run": run.id, "call": call_id, **values}).rowcount and "tool" in values:
            # An earlier run deferred this call, and this one has decided it again.
            fresh[call_id] = _row(run, "tool", {"call_id": call_id, **values})
    if fresh:
        transaction.write(_INSERT, *fresh.values())


def record_egress(transaction: Transaction, run: Row, host: str, port: int, allowed: bool, reason: str) -> None:
    verdict = {"decision": "allow" if allowed else "deny", "outcome": "succeeded" if allowed else "denied"}
    fields = {"input": {"host": host, "port": port}, "step": "network", "detail": reason}
    transaction.execute(_INSERT, _row(run, "egress", verdict | fields))


def record_change(transaction: Transaction, tenant: str, by: str, action: str, target: str, details: Json) -> None:
    """A change to keys, limits, secrets, profiles or schedules. `details` must hold no secret."""
    row = {"id": new_id("aud"), "tenant": tenant, "kind": "change", "at": now(), "step": action, "detail": target}
    transaction.execute(_INSERT, row | {"user": by, "input": details, "decision": "allow", "outcome": "succeeded"})


def calls_of(transaction: Transaction, run_id: str) -> Sequence[Row]:
    """A run's calls in order. Only those that are open or denied come with their input."""
    return transaction.execute(_CALLS, {"run": run_id}).all()


def page(transaction: Transaction, tenant: str, wanted: AuditFilter, after: str | None, limit: int) -> Sequence[Row]:
    """Newest first."""
    query = sa.select(audit).where(audit.c.tenant == tenant)
    query = query.where(*between(audit.c.id, "aud", audit.c.at, wanted.since, wanted.until))
    for name in ("kind", "run_id", "session_id", "tool", "decision", "user"):
        if (value := getattr(wanted, name)) is not None:
            query = query.where(audit.c[name] == value)
    if wanted.kind not in (None, "tool"):
        # SQLite uses a partial index only for a query that spells out its condition.
        query = query.where(sa.text("kind <> 'tool'"))
    if after:
        query = query.where(audit.c.id < after)
    return transaction.execute(query.order_by(audit.c.id.desc()).limit(limit)).all()
