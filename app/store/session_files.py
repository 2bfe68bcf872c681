"""What only some sessions have: kept tool output, and changes made between runs."""

from typing import Any

import sqlalchemy as sa

from app.store.database import Transaction
from app.store.dialects import upsert
from app.store.tables import Id, Time, metadata, now

table = sa.Table(
    "session_files",
    metadata,
    sa.Column("session_id", Id, primary_key=True),
    sa.Column("outputs", Id, doc="The manifest of its kept tool output"),
    sa.Column("edited_at", Time, doc="Its latest upload, deletion of a file, or rewind"),
)

_OUTPUTS = sa.select(table.c.outputs).where(table.c.session_id == sa.bindparam("session"))


def outputs(transaction: Transaction, session_id: str) -> str | None:
    return transaction.execute(_OUTPUTS, {"session": session_id}).scalar()


def keep_outputs(transaction: Transaction, session_id: str, manifest: str) -> None:
    _set(transaction, session_id, outputs=manifest)


def note_edit(transaction: Transaction, session_id: str) -> None:
    _set(transaction, session_id, edited_at=now())


def _set(transaction: Transaction, session_id: str, **values: Any) -> None:
    """For a locked session."""
    transaction.execute(
        upsert(transaction, table, lambda _, new: {name: new[name] for name in values}),
        {"session_id": session_id, **values},
    )
