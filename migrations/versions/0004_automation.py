"""Schedules, their ticks, and webhook deliveries."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Time = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "deliveries",
        sa.Column("id", Id, primary_key=True),
        sa.Column("tenant", Id, nullable=False),
        sa.Column("run_id", Id, nullable=False),
        sa.Column("session_id", Id, nullable=False),
        sa.Column("run_status", sa.Text, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("due_at", Time),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("attempts", sa.Text, nullable=False),
    )
    op.create_index("deliveries_by_age", "deliveries", ["tenant", "id"])
    op.create_index("deliveries_by_run", "deliveries", ["run_id"])
    op.create_index("deliveries_by_status", "deliveries", ["tenant", "status", "id"])
    op.create_index("deliveries_due", "deliveries", ["due_at"], **_where("due_at IS NOT NULL"))

    op.create_table(
        "schedules",
        sa.Column("id", Id, primary_key=True),
        sa.Column("tenant", Id, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("cron", sa.Text, nullable=False),
        sa.Column("timezone", sa.Text, nullable=False),
        sa.Column("overlap", sa.Text, nullable=False),
        sa.Column("missed", sa.Text, nullable=False),
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("due_at", Time),
        sa.Column("last_run_id", Id),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("updated_at", Time, nullable=False),
        sa.Column("shown_run", sa.Text, nullable=False),
        sa.Column("run", sa.Text, nullable=False),
    )
    op.create_index("schedules_by_age", "schedules", ["tenant", "id"])
    op.create_index("schedules_due", "schedules", ["due_at"], **_where("due_at IS NOT NULL"))

    op.create_table(
        "ticks",
        sa.Column("schedule_id", Id, primary_key=True),
        sa.Column("id", Id, primary_key=True),
        sa.Column("tenant", Id, nullable=False),
        sa.Column("at", Time, nullable=False),
        sa.Column("manual", sa.Boolean, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("run_id", Id),
        sa.Column("code", sa.Text),
        sa.Column("detail", sa.Text),
    )


def _where(condition: str) -> dict[str, sa.TextClause]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}
