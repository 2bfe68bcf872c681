"""Lists a tenant's runs, newest first."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from app.store import labels
from app.store.database import Row, Transaction
from app.store.dialects import Query, is_postgres, reporting
from app.store.tables import Words, between, runs

_LETTER, _CHARACTER = r"[0-9a-z\u00c0-\u1fff\ua000-\ud7ff]", r"[\u3040-\u9fff]"
WORD = re.compile(f"{_LETTER}+|{_CHARACTER}", re.IGNORECASE)
"""As `words_of` in Postgres has it. Chinese and Japanese have no spaces, so each of their characters is a word."""

SEARCHED_RESULT_CHARS = 20_000

RECENT_RUNS, RECENT_FILTERED_RUNS = 20_000, 3_000
"""How many are tried before the index of words. Each filtered run takes a look-up of its own."""

_run_words = sa.table("run_words", sa.column("run_id"), sa.column("tenant"), sa.column("words"))
"""On Postgres only, where a trigger on `runs` keeps it."""


@dataclass(frozen=True)
class RunFilter:
    status: str | None = None
    session_id: str | None = None
    user: str | None = None
    model: str | None = None
    profile: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    q: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)


def runs_page(transaction: Transaction, tenant: str, wanted: RunFilter, after: str | None, limit: int) -> Sequence[Row]:
    query = sa.select(runs).where(runs.c.tenant == tenant)
    query = query.where(*between(runs.c.id, "run", runs.c.created_at, wanted.since, wanted.until))
    for name in ("status", "session_id", "user", "model", "profile"):
        if (value := getattr(wanted, name)) is not None:
            query = query.where(runs.c[name] == value)
    # Ordered by a label's copy of the id, the page can be read off that label's index.
    run_id: sa.ColumnElement[str] = runs.c.id
    for key, value in wanted.metadata.items():
        run_id = labels.matching(tenant, key, value).c.run_id
        query = query.where(run_id == runs.c.id)
    if after:
        query = query.where(run_id < after)
    query = query.order_by(run_id.desc())
    if wanted.q and is_postgres(transaction):
        filtered = wanted != RunFilter(q=wanted.q)
        with reporting(transaction):
            return _by_indexed_words(transaction, query, tenant, wanted.q, filtered, after, limit)
    return transaction.execute(query.where(*_holding_words(wanted.q or "")).limit(limit)).all()


def _holding_words(text: str) -> Iterator[sa.ColumnElement[bool]]:
    """SQLite reads the runs themselves, which keeps an index's cost out of each run's start and end."""
    # Its JSON functions end a text at NUL.
    result = sa.func.replace(runs.c.result, r"\u0000", r"\u0020")

    def part(path: str) -> sa.ColumnElement[str]:
        return sa.func.coalesce(sa.func.json_extract(result, path, type_=sa.Text), "")

    answer = part("$.result") + " " + part("$.structured_output") + " " + part("$.errors[0]")
    searched = runs.c.prompt + " " + sa.func.substr(answer, 1, SEARCHED_RESULT_CHARS, type_=sa.Text)
    for word in dict.fromkeys(WORD.findall(text)):
        if word.isascii():  # LIKE is far quicker than the pattern, but ignores the case of ASCII letters only.
            yield searched.contains(word)
        yield searched.regexp_match(word if re.match(_CHARACTER, word) else f"(?i)(?<!{_LETTER}){word}(?!{_LETTER})")


def _by_indexed_words(
    transaction: Transaction, query: Query, tenant: str, text: str, filtered: bool, after: str | None, limit: int
) -> Sequence[Row]:
    """The index of words has no order, so it is slow for common ones. Those fill a page from the recent runs alone.

    Postgres cannot be left to choose: it takes an unknown word for a fairly common one, and reads every run.
    """

    def holding(words: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
        return words.bool_op("@>")(sa.func.words_of(sa.literal(text, Words)))

    def page_among(ids: sa.Select[Any]) -> Sequence[Row]:
        # OFFSET keeps Postgres from merging the two queries.
        found = ids.order_by(ids.selected_columns.run_id.desc()).offset(0).subquery()
        among = query.where(runs.c.id == found.c.run_id).order_by(None).order_by(found.c.run_id.desc())
        return transaction.execute(among.limit(limit)).all()

    run_id, words = _run_words.c.run_id, _run_words.c.words
    if filtered:
        ids = query.with_only_columns(runs.c.id.label("run_id")).limit(RECENT_FILTERED_RUNS).subquery()
        recent = sa.select(ids.c.run_id, sa.select(words).where(run_id == ids.c.run_id).label("words")).subquery()
    else:
        earlier = sa.select(run_id, words).where(_run_words.c.tenant == tenant, *([run_id < after] if after else []))
        recent = earlier.order_by(run_id.desc()).limit(RECENT_RUNS).subquery()
    found = page_among(sa.select(recent.c.run_id).where(holding(recent.c.words)))
    if len(found) == limit or (filtered and _count(transaction, ids) < RECENT_FILTERED_RUNS):
        return found
    every = sa.select(run_id, _run_words.c.tenant).where(holding(words)).cte().prefix_with("MATERIALIZED")
    return page_among(sa.select(every.c.run_id).where(every.c.tenant == tenant))


def _count(transaction: Transaction, rows: sa.Subquery) -> int:
    return int(transaction.execute(sa.select(sa.func.count()).select_from(rows)).scalar_one())
