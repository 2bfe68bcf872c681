"""The tables of a run's way. Payloads are JSON text, because Postgres's JSON types refuse NUL and reorder keys."""

import secrets
import time
from datetime import UTC, datetime
from typing import Any

import msgspec
import sqlalchemy as sa

DEFAULT_TENANT = "default"

NANOS = 10**9
"""Money is stored in whole nano-dollars, so that sums are exact."""

metadata = sa.MetaData()


def now() -> datetime:
    return datetime.now(UTC)


def new_id(prefix: str) -> str:
    """Ids sort by age, which keeps indexes compact and gives lists their cursor."""
    return f"{prefix}_{time.time_ns() // 1000:013x}{secrets.token_hex(6)}"


def between(
    ids: sa.Column[str], prefix: str, at: sa.Column[datetime], since: datetime | None, until: datetime | None
) -> list[sa.ColumnElement[bool]]:
    """`since <= at < until`, in a form that an index on the ids can serve. An id is made moments from its `at`."""

    def first_id(moment: datetime, slack_s: int) -> str:
        return f"{prefix}_{min(max(round((moment.timestamp() + slack_s) * 10**6), 0), 16**13 - 1):013x}"

    lower = [at >= since, ids >= first_id(since, -600)] if since else []
    return lower + ([at < until, ids < first_id(until, 600)] if until else [])


class Time(sa.TypeDecorator[datetime]):
    """A moment in UTC. SQLite forgets the zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class JsonText(sa.TypeDecorator[Any]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else msgspec.json.encode(value).decode()

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else msgspec.json.decode(value)


class Words(sa.TypeDecorator[str]):
    """Text from users or models. Postgres cannot hold NUL in text, so it becomes U+FFFD."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")


Id = Words().with_variant(Words(collation="C"), "postgresql")


def partial_index(name: str, *columns: Any, where: str, unique: bool = False) -> sa.Index:
    return sa.Index(name, *columns, unique=unique, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


tenants = sa.Table(
    "tenants",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("name", Words, nullable=False),
    sa.Column("limits", JsonText, nullable=False),
    sa.Column("served_at", Time, nullable=False, doc="When one of its runs last got a slot"),
    sa.Column("created_at", Time, nullable=False),
    sa.Column("model_key", sa.Text, doc="Sealed. A run's start reads this row anyway, so it costs no statement"),
)

nodes = sa.Table(
    "nodes",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("slots", sa.Integer, nullable=False, doc="0 for a node that drains or only serves the API"),
    sa.Column("about", JsonText, nullable=False),
    sa.Column("alive_until", Time, nullable=False),
)

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("tenant", Id, nullable=False),
    sa.Column("user", Words),
    sa.Column("last_seq", sa.BigInteger, nullable=False),
    sa.Column("lease", Id, doc="The run and attempt that alone may write as the session's supervisor"),
    sa.Column("manifest", Id, doc="The latest checkpoint"),
    sa.Column("home", Id, doc="The node whose disk is the truth. Any other restores the manifest first"),
    sa.Column("forked_from", Id),
    sa.Column("created_at", Time, nullable=False),
    sa.Index("sessions_by_age", "tenant", "created_at", "id"),
)

IS_QUEUED = "status = 'queued'"
"""Text, since a partial index serves only a query that has its condition as a literal."""

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("tenant", Id, nullable=False),
    sa.Column("session_id", Id, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("user", Words),
    sa.Column("model", Words, nullable=False),
    sa.Column("profile", Words),
    sa.Column("priority", sa.Integer, nullable=False),
    sa.Column("idempotency_key", Id),
    sa.Column("body_digest", sa.Text),
    sa.Column("first_seq", sa.BigInteger, nullable=False),
    sa.Column("last_seq", sa.BigInteger, doc="Set when the run ends"),
    sa.Column("news_seq", sa.BigInteger, nullable=False, default=0, doc="The latest entry that came from outside"),
    sa.Column("ready_at", Time, doc="Set while the run is first in its session and waits only for a slot"),
    sa.Column("node", Id, doc="Set while the run holds a slot"),
    sa.Column("attempt", sa.Integer, nullable=False, default=0),
    sa.Column("cancelled", sa.Boolean, nullable=False, default=False),
    sa.Column("active_s", sa.Float, nullable=False, default=0.0, doc="How much of its timeout it has used"),
    sa.Column("start_manifest", Id),
    sa.Column("end_manifest", Id),
    sa.Column("created_at", Time, nullable=False),
    sa.Column("started_at", Time),
    sa.Column("ended_at", Time),
    sa.Column("error", JsonText),
    sa.Column("metadata", JsonText, nullable=False),
    sa.Column("warnings", JsonText, nullable=False),
    sa.Column("plan", JsonText, nullable=False, doc="The options and limits that the run was accepted with"),
    sa.Column("prompt", Words, nullable=False, doc="The start of the prompt's text. The log has all of it"),
    sa.Column("result", JsonText),
    sa.Index("runs_by_age", "tenant", "id"),
    sa.Index("runs_by_status", "tenant", "status", "id"),
    sa.Index("runs_by_model", "tenant", "model", "id"),
    partial_index("runs_by_profile", "tenant", "profile", "id", where="profile IS NOT NULL"),
    partial_index("runs_by_user", "tenant", "user", "id", where='"user" IS NOT NULL'),
    sa.Index("runs_by_session", "session_id", "first_seq"),
    partial_index("runs_by_key", "tenant", "idempotency_key", where="idempotency_key IS NOT NULL", unique=True),
    partial_index("runs_ready", "tenant", sa.text("priority DESC"), "ready_at", where="ready_at IS NOT NULL"),
    partial_index("runs_queued", "tenant", where=IS_QUEUED),
    partial_index("runs_in_slots", "node", "tenant", where="node IS NOT NULL"),
)

uploads = sa.Table(
    "uploads",
    metadata,
    sa.Column("session_id", Id, primary_key=True),
    sa.Column("seq", sa.BigInteger, primary_key=True, doc="The first_seq of the run that brought the files"),
    sa.Column("tenant", Id, nullable=False),
    sa.Column("files", sa.LargeBinary, nullable=False, doc="MessagePack of path to bytes, until a checkpoint has them"),
)

log = sa.Table(
    "log",
    metadata,
    sa.Column("session_id", Id, primary_key=True),
    sa.Column("seq", sa.BigInteger, primary_key=True),
    sa.Column("tenant", Id, nullable=False),
    sa.Column("run_id", Id, nullable=False),
    sa.Column("entry", sa.Text, nullable=False),
)

requests = sa.Table(
    "requests",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("tenant", Id, nullable=False),
    sa.Column("run_id", Id, nullable=False),
    sa.Column("session_id", Id, nullable=False),
    sa.Column("key", Words, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("client", sa.Boolean, nullable=False),
    sa.Column("expires_at", Time, nullable=False),
    sa.Column("reason", sa.Text, doc="Why it closed. Null while it is open"),
    sa.Column("answer", JsonText),
    sa.Column("answered_by", Words),
    sa.Column("request", JsonText, nullable=False),
    sa.Index("requests_by_key", "run_id", "key", unique=True),
    sa.Index("requests_by_session", "session_id"),
    partial_index("requests_open", "tenant", "id", where="reason IS NULL"),
    partial_index("requests_by_deadline", "expires_at", where="reason IS NULL"),
)

TOKEN_COLUMNS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "web_search_requests",
)

ledger = sa.Table(
    "ledger",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("tenant", Id, nullable=False),
    sa.Column("run_id", Id, nullable=False),
    sa.Column("session_id", Id, nullable=False),
    sa.Column("user", Words),
    sa.Column("profile", Words),
    sa.Column("model", Words, nullable=False),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False, doc="open, then settled, or unconfirmed if the stream was cut"),
    sa.Column("reserved", sa.BigInteger, nullable=False),
    sa.Column("cost", sa.BigInteger, doc="Null where the model has no known price"),
    *(sa.Column(name, sa.BigInteger, nullable=False, default=0) for name in TOKEN_COLUMNS),
    sa.Column("duration_ms", sa.Integer, nullable=False, default=0),
    sa.Column("at", Time, nullable=False),
    sa.Column("rolled_up", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index("ledger_by_run", "session_id", "run_id"),
    partial_index("ledger_not_rolled_up", "tenant", where="NOT rolled_up"),
)

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("tenant", Id, nullable=False),
    sa.Column("kind", sa.Text, nullable=False, doc="tool, egress or change"),
    sa.Column("run_id", Id),
    sa.Column("session_id", Id),
    sa.Column("user", Words),
    sa.Column("agent", Id),
    sa.Column("call_id", Id),
    sa.Column("tool", Words),
    sa.Column("decision", sa.Text, doc="Null while the call waits for one"),
    sa.Column("step", Words),
    sa.Column("detail", Words),
    sa.Column("outcome", sa.Text, doc="Null until the call has a result"),
    sa.Column("duration_ms", sa.Integer),
    sa.Column("at", Time, nullable=False),
    sa.Column("input", JsonText),
    sa.Index("audit_by_call", "run_id", "call_id"),
    sa.Index("audit_by_age", "tenant", "id"),
    sa.Index("audit_by_session", "session_id", "id"),
    sa.Index("audit_by_tool", "tenant", "tool", "id"),
    partial_index("audit_by_user", "tenant", "user", "id", where='"user" IS NOT NULL'),
    partial_index("audit_by_kind", "tenant", "kind", "id", where="kind <> 'tool'"),
    partial_index("audit_denied", "tenant", "id", where="decision = 'deny'"),
)
