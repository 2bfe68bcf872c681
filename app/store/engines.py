"""How we connect to SQLite and to Postgres, begin a transaction and tell their failures apart."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa

POSTGRES_OPTIONS: dict[str, Any] = {
    "autocommit": True,
    # Until we know that there is no pooler, which may run a statement on a connection that never prepared it.
    "prepare_threshold": None,
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "tcp_user_timeout": 15_000,
}

_DEADLOCK = "40P01"
_OUTAGES = ("08", "57P", "53300", "25P03", "25006")


def database_url(given: str | None, data_dir: Path) -> sa.URL:
    if given is None:
        return sa.URL.create("sqlite", database=str(data_dir / "runyard.db"))
    if not given.startswith(("postgres://", "postgresql://", "postgresql+psycopg://")):
        raise ValueError("RUNYARD_DATABASE_URL must start with postgresql://. Leave it unset to use SQLite.")
    return sa.make_url(given).set(drivername="postgresql+psycopg")


def create_engine(url: sa.URL, connections: int) -> sa.Engine:
    """Its connections commit each statement by itself, unless `begin_statement` has opened a transaction."""
    postgres = url.get_backend_name() == "postgresql"
    if not postgres:
        Path(str(url.database)).touch(0o600)  # SQLite would let all read it. Its other files take this one's mode.
    engine = sa.create_engine(
        url,
        pool_size=connections,
        pool_use_lifo=True,  # SQLite drops a connection's page cache whenever another one has written.
        connect_args=POSTGRES_OPTIONS if postgres else {"timeout": 30, "isolation_level": None},
        hide_parameters=True,
    )
    sa.event.listen(engine, "connect", _configure_postgres if postgres else _configure_sqlite)
    return engine


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")


def _configure_postgres(connection: Any, _: object) -> None:
    """A pooler makes up the process id that it greets with."""
    if connection.execute("SELECT pg_backend_pid()").fetchone()[0] == connection.info.backend_pid:
        connection.prepare_threshold, connection.prepared_max = 2, 500


def begin_statement(url: sa.URL, idle_s: float) -> str:
    """Postgres ends a transaction that is silent for `idle_s`, so that a frozen node cannot keep its locks."""
    if url.get_backend_name() == "sqlite":
        return "BEGIN IMMEDIATE"
    return f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {round(idle_s * 1000)}"


def is_deadlock(error: BaseException) -> bool:
    return isinstance(error, sa.exc.DBAPIError) and getattr(error.orig, "sqlstate", None) == _DEADLOCK


def is_outage(error: BaseException) -> bool:
    """Whether Postgres cannot be reached for now. SQLite's faults, such as a full disk, do not pass by waiting."""
    if not isinstance(error, sa.exc.DBAPIError) or not hasattr(error.orig, "sqlstate"):
        return False
    state = getattr(error.orig, "sqlstate", None)
    return state.startswith(_OUTAGES) if state else isinstance(error, sa.exc.OperationalError)
