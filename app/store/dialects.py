"""What SQLite and Postgres spell differently, or only one of them needs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from app.protocol.base import Json
from app.store.database import Transaction
from app.store.tables import Time

Query = sa.Select[*tuple[Any, ...]]

_BEGIN_REPORT = """
    BEGIN READ ONLY;
    SET LOCAL jit = off;  -- Compiling takes longer than these queries do.
    SET LOCAL work_mem = '64MB';
    SET LOCAL random_page_cost = 1.1;  -- Their rows lie together, so an index is cheap.
    SET LOCAL enable_hashagg = off;  -- A sorted sum stops at the end of the page, and a hashed one does not.
"""


class utc_day(FunctionElement[date]):
    type = sa.Date()
    inherit_cache = True


@compiles(utc_day)
def _utc_day(element: utc_day, compiler: SQLCompiler, **options: Any) -> str:
    moment = compiler.process(element.clauses, **options)
    return f"date({moment})" if compiler.dialect.name == "sqlite" else f"date({moment} AT TIME ZONE 'UTC')"


class DatabaseNow(sa.FunctionElement[datetime]):
    """The one clock that all nodes share."""

    type = Time()
    inherit_cache = True


@compiles(DatabaseNow, "postgresql")
def _postgres_now(*_: object, **__: object) -> str:
    return "clock_timestamp()"


@compiles(DatabaseNow, "sqlite")
def _sqlite_now(*_: object, **__: object) -> str:
    return "strftime('%Y-%m-%d %H:%M:%f000', 'now')"


def is_postgres(transaction: Transaction) -> bool:
    return transaction.connection.dialect.name == "postgresql"


def upsert(transaction: Transaction, table: sa.Table, merged: Callable[[Any, Any], Json]) -> sa.Executable:
    """An insert. Where the key is taken, it sets the columns that `merged(old, new)` gives."""
    insert = postgresql.insert(table) if is_postgres(transaction) else sqlite.insert(table)
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=merged(table.c, insert.excluded))


@contextmanager
def reporting(transaction: Transaction) -> Iterator[None]:
    """Within a read, sets Postgres up for a query over many rows."""
    if not is_postgres(transaction):
        yield
        return
    transaction.connection.exec_driver_sql(_BEGIN_REPORT)
    try:
        yield
    finally:
        transaction.connection.rollback()
