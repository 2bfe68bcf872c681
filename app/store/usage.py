"""Sums of the ledger by any grouping, read from the smallest roll-up that can answer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from app.store import labels
from app.store.database import Row, Transaction
from app.store.dialects import Query, reporting
from app.store.rollups import DIMENSIONS, MEASURES, PENDING, day_usage, run_usage
from app.store.spend import midnight
from app.store.tables import Id, Words, between, ledger

GROUPS = ("day", "model", "user", "profile", "tenant")
METADATA = "metadata."

_EMPTY = sa.literal_column("''", sa.Text)


@dataclass(frozen=True)
class UsageFilter:
    tenant: str | None
    """None is every tenant."""
    model: str | None = None
    user: str | None = None
    profile: str | None = None
    session_id: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)


def page(
    transaction: Transaction, wanted: UsageFilter, group_by: Sequence[str], after: Sequence[str | None], limit: int
) -> Sequence[Row]:
    """Each row has its groups' values, as text or null, and then `MEASURES`. Rows are in the order of those values."""
    keys = [name.removeprefix(METADATA) for name in group_by if name.startswith(METADATA)]
    names = [name for name in group_by if name in GROUPS] + (["run_id"] if keys or wanted.metadata else [])
    parts = sa.union_all(*_parts(wanted, names)).subquery()
    source: sa.FromClause = parts
    for key, value in wanted.metadata.items():
        having = labels.matching(wanted.tenant, key, value)
        source = source.join(having, having.c.run_id == parts.c.run_id)
    columns: dict[str, sa.ColumnElement[Any]] = {name: parts.c[name] for name in names}
    for key in keys:
        found = labels.matching(wanted.tenant, key)
        source = source.outerjoin(found, (found.c.run_id == parts.c.run_id) & _among_runs(found.c.run_id, wanted))
        columns[METADATA + key] = found.c.value
    if "profile" in columns:
        columns["profile"] = sa.func.nullif(columns["profile"], _EMPTY)

    # Grouped by what it is ordered by, a page need not sum the groups that come after it.
    groups = [_sortable(columns[name]) for name in group_by]
    sums = [sa.cast(sa.func.coalesce(sa.func.sum(parts.c[name]), 0), sa.BigInteger).label(name) for name in MEASURES]
    shown = [sa.case((group != "", sa.func.substr(group, 2))) for group in groups]
    query = sa.select(*shown, *sums).select_from(source).group_by(*groups).order_by(*groups)
    if after:
        query = query.where(sa.tuple_(*groups) > sa.tuple_(*(_sortable(sa.literal(value, Words)) for value in after)))
    with reporting(transaction):
        return transaction.execute(query.limit(limit)).all()


def _among_runs(run_id: sa.ColumnElement[str], wanted: UsageFilter) -> sa.ColumnElement[bool]:
    """The range of the period's run ids. Without it, Postgres would read the labels of all time."""
    ids = sa.union_all(*_parts(wanted, ["run_id"])).subquery().c.run_id
    span = sa.select(sa.func.min(ids).label("oldest"), sa.func.max(ids).label("newest")).cte()
    return run_id.between(sa.select(span.c.oldest).scalar_subquery(), sa.select(span.c.newest).scalar_subquery())


def _sortable(value: sa.ColumnElement[Any]) -> sa.ColumnElement[str]:
    """Null comes first, and differs from empty text."""
    return sa.func.coalesce(sa.literal_column("'+'", sa.Text).concat(sa.cast(value, Id)), _EMPTY)


def _parts(wanted: UsageFilter, names: Sequence[str]) -> Iterator[Query]:
    """Whole days come from a roll-up and the rows that it still lacks. The hours around them come from the ledger."""
    equal = {name: value for name in ("tenant", "model", "user", "profile") if (value := getattr(wanted, name))}

    def select(columns: Mapping[str, sa.ColumnElement[Any]]) -> Query:
        query = sa.select(*(columns[name].label(name) for name in (*names, *MEASURES)))
        return query.where(*(columns[name] == value for name, value in equal.items()))

    def requests(since: datetime | None, until: datetime | None) -> Query:
        closed = select(DIMENSIONS | MEASURES).where(ledger.c.state != "open")
        return closed.where(*between(ledger.c.id, "use", ledger.c.at, since, until))

    since, until = wanted.since, wanted.until
    first, end = since and _next_whole_day(since), until and until.date()
    if wanted.session_id:
        yield requests(since, until).where(ledger.c.session_id == wanted.session_id)
        return
    if first and end and first >= end:
        yield requests(since, until)
        return
    rollup = day_usage if {*names, *equal} <= set(day_usage.c.keys()) else run_usage
    days, pending = select(dict(rollup.c.items())), requests(None, None).where(PENDING)
    if since and first:
        days, pending = days.where(rollup.c.day >= first), pending.where(ledger.c.at >= midnight(first))
        yield requests(since, midnight(first))
    if until and end:
        days, pending = days.where(rollup.c.day < end), pending.where(ledger.c.at < midnight(end))
        yield requests(midnight(end), until)
    yield from (days, pending)


def _next_whole_day(moment: datetime) -> date:
    return moment.date() + timedelta(days=moment > midnight(moment.date()))
