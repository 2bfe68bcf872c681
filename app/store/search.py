"""Lists a tenant's runs, newest first."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from app.store import labels
from app.store.database import Row, Transaction
from app.store.dialects import is_postgres, reporting
from app.store.tables import Words, between, runs

_LETTER, _CHARACTER = r"[0-9a-z\u00c0-\u1fff\ua000-\ud7ff]", r"[\u3040-\u9fff]"
WORD = re.compile(f"{_LETTER}+|{_CHARACTER}", re.IGNORECASE)
"""As `words_of` in Postgres has it. Chinese and Japanese have no spaces, so each of their characters is a word."""

SEARCHED_RESULT_CHARS = 20_000
RECENT_RUNS = 10_000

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
    if wanted.q and is_postgres(transaction):
        with reporting(transaction):
            return _by_indexed_words(transaction, query, tenant, wanted.q, after, limit)
    query = query.where(*_holding_words(wanted.q or ""))
    return transaction.execute(query.order_by(run_id.desc()).limit(limit)).all()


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
    transaction: Transaction, query: sa.Select[*tuple[Any, ...]], tenant: str, text: str, after: str | None, limit: int
) -> Sequence[Row]:
    """The index of words has no order, so it is slow for common ones. Those fill a page from the recent runs alone.

    Postgres cannot be left to choose: it takes an unknown word for a fairly common one, and reads every run.
    """

    def holding(words: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
        return words.bool_op("@>")(sa.func.words_of(sa.literal(text, Words)))

    def page_among(found: sa.Subquery) -> Sequence[Row]:
        among = query.where(runs.c.id == found.c.run_id).order_by(found.c.run_id.desc())
        return transaction.execute(among.limit(limit)).all()

    run_id, words = _run_words.c.run_id, _run_words.c.words
    bounds = [run_id < after] if after else []
    newest = sa.select(run_id, words).where(_run_words.c.tenant == tenant, *bounds).order_by(run_id.desc())
    recent = newest.limit(RECENT_RUNS).subquery()
    if len(found := page_among(sa.select(recent.c.run_id).where(holding(recent.c.words)).subquery())) == limit:
        return found
    every = sa.select(run_id, _run_words.c.tenant).where(holding(words)).cte().prefix_with("MATERIALIZED")
    ordered = sa.select(every.c.run_id).where(every.c.tenant == tenant).order_by(every.c.run_id.desc())
    return page_among(ordered.offset(0).subquery())
