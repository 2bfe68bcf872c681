"""Tenants, nodes, sessions and runs, with their log, requests, ledger and audit log."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Time = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "tenants",
        sa.Column("id", Id, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("limits", sa.Text, nullable=False),
        sa.Column("served_at", Time, nullable=False),
        sa.Column("created_at", Time, nullable=False),
    )
    op.execute("INSERT INTO tenants VALUES ('default', 'default', '{}', CURRENT_TIMESTAMP, CURRENT_TIMESTAMP)")

    op.create_table(
        "nodes",
        sa.Column("id", Id, primary_key=True),
        sa.Column("slots", sa.Integer, nullable=False),
        sa.Column("about", sa.Text, nullable=False),
        sa.Column("alive_until", Time, nullable=False),
    )

    op.create_table(
        "sessions",
        sa.Column("id", Id, primary_key=True),
        sa.Column("tenant", Id, nullable=False),
        sa.Column("user", sa.Text),
        sa.Column("last_seq", sa.BigInteger, nullable=False),
        sa.Column("lease", Id),
        sa.Column("manifest", Id),
        sa.Column("home", Id),
        sa.Column("forked_from", Id),
        sa.Column("created_at", Time, nullable=False),
    )
    op.create_index("sessions_by_age", "sessions", ["tenant", "created_at", "id"])

    op.create_table(
        "runs",
        sa.Column("id", Id, primary_key=True),
        sa.Column("tenant", Id, nullable=False),
        sa.Column("session_id", Id, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("user", sa.Text),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("profile", sa.Text),
        sa.Column("priority", sa.Integer, nullable=False),
        sa.Column("idempotency_key", Id),
        sa.Column("body_digest", sa.Text),
        sa.Column("first_seq", sa.BigInteger, nullable=False),
        sa.Column("last_seq", sa.BigInteger),
        sa.Column("news_seq", sa.BigInteger, nullable=False),
        sa.Column("ready_at", Time),
        sa.Column("node", Id),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("cancelled", sa.Boolean, nullable=False),
        sa.Column("active_s", sa.Float, nullable=False),
        sa.Column("start_manifest", Id),
        sa.Column("end_manifest", Id),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("started_at", Time),
        sa.Column("ended_at", Time),
        sa.Column("error", sa.Text),
        sa.Column("metadata", sa.Text, nullable=False),
        sa.Column("warnings", sa.Text, nullable=False),
        sa.Column("plan", sa.Text, nullable=False),
        sa.Column("prompt", sa.Text, nullable=False),
        sa.Column("result", sa.Text),
    )
    op.create_index("runs_by_age", "runs", ["tenant", "id"])
    op.create_index(
        "runs_by_key", "runs", ["tenant", "idempotency_key"], unique=True, **_where("idempotency_key IS NOT NULL")
    )
    op.create_index("runs_by_session", "runs", ["session_id", "first_seq"])
    op.create_index("runs_by_user", "runs", ["tenant", "user", "id"], **_where('"user" IS NOT NULL'))
    op.create_index("runs_in_slots", "runs", ["node", "tenant"], **_where("node IS NOT NULL"))
    op.create_index(
        "runs_ready", "runs", ["tenant", sa.text("priority DESC"), "ready_at"], **_where("ready_at IS NOT NULL")
    )

    op.create_table(
        "uploads",
        sa.Column("session_id", Id, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("tenant", Id, nullable=False),
        sa.Column("files", sa.LargeBinary, nullable=False),
    )

    op.create_table(
        "log",
        sa.Column("session_id", Id, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("tenant", Id, nullable=False),
        sa.Column("run_id", Id, nullable=False),
        sa.Column("entry", sa.Text, nullable=False),
    )

    op.create_table(
        "requests",
        sa.Column("id", Id, primary_key=True),
        sa.Column("tenant", Id, nullable=False),
        sa.Column("run_id", Id, nullable=False),
        sa.Column("session_id", Id, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("client", sa.Boolean, nullable=False),
        sa.Column("expires_at", Time, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("answer", sa.Text),
        sa.Column("answered_by", sa.Text),
        sa.Column("request", sa.Text, nullable=False),
    )
    op.create_index("requests_by_deadline", "requests", ["expires_at"], **_where("reason IS NULL"))
    op.create_index("requests_by_key", "requests", ["run_id", "key"], unique=True)
    op.create_index("requests_by_session", "requests", ["session_id"])
    op.create_index("requests_open", "requests", ["tenant", "id"], **_where("reason IS NULL"))

    op.create_table(
        "ledger",
        sa.Column("id", Id, primary_key=True),
        sa.Column("tenant", Id, nullable=False),
        sa.Column("run_id", Id, nullable=False),
        sa.Column("session_id", Id, nullable=False),
        sa.Column("user", sa.Text),
        sa.Column("profile", sa.Text),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("purpose", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("reserved", sa.BigInteger, nullable=False),
        sa.Column("cost", sa.BigInteger),
        sa.Column("input_tokens", sa.BigInteger, nullable=False),
        sa.Column("output_tokens", sa.BigInteger, nullable=False),
        sa.Column("cache_read_input_tokens", sa.BigInteger, nullable=False),
        sa.Column("cache_creation_input_tokens", sa.BigInteger, nullable=False),
        sa.Column("web_search_requests", sa.BigInteger, nullable=False),
        sa.Column("duration_ms", sa.Integer, nullable=False),
        sa.Column("at", Time, nullable=False),
    )
    op.create_index("ledger_by_run", "ledger", ["session_id", "run_id"])

    op.create_table(
        "audit",
        sa.Column("id", Id, primary_key=True),
        sa.Column("tenant", Id, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("run_id", Id),
        sa.Column("session_id", Id),
        sa.Column("user", sa.Text),
        sa.Column("agent", Id),
        sa.Column("call_id", Id),
        sa.Column("tool", sa.Text),
        sa.Column("decision", sa.Text),
        sa.Column("step", sa.Text),
        sa.Column("detail", sa.Text),
        sa.Column("outcome", sa.Text),
        sa.Column("duration_ms", sa.Integer),
        sa.Column("at", Time, nullable=False),
        sa.Column("input", sa.Text),
    )
    op.create_index("audit_by_age", "audit", ["tenant", "id"])
    op.create_index("audit_by_call", "audit", ["run_id", "call_id"])


def _where(condition: str) -> dict[str, sa.TextClause]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}
