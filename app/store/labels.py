"""Runs' metadata, a row for each key. A trigger on `runs` writes them, and like costs they outlive their session."""

import sqlalchemy as sa

from app.store.tables import Id, metadata

KEY_CHARS, VALUE_CHARS = 100, 400
"""The trigger keeps this much, since Postgres bounds the size of an index entry."""

labels = sa.Table(
    "labels",
    metadata,
    sa.Column("run_id", Id, primary_key=True),
    sa.Column("key", Id, primary_key=True),
    sa.Column("tenant", Id, nullable=False),
    sa.Column("value", Id, nullable=False, doc="Text as it is, and anything else as JSON"),
    sa.Index("labels_by_value", "tenant", "key", "value", "run_id"),
)


def matching(tenant: str | None, key: str, value: str | None = None) -> sa.Subquery:
    """The `run_id` and `value` of the runs that have this key and, where given, this value."""
    query = sa.select(labels.c.run_id, labels.c.value).where(labels.c.key == key[:KEY_CHARS])
    if tenant is not None:
        query = query.where(labels.c.tenant == tenant)
    if value is not None:
        query = query.where(labels.c.value == value[:VALUE_CHARS])
    return query.subquery()
