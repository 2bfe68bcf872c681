"""Keys, profiles and secrets, and what a tenant's limits need."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Time = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "keys",
        sa.Column("id", Id, primary_key=True),
        sa.Column("tenant", Id, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("hash", Id, nullable=False),
        sa.Column("hint", sa.Text, nullable=False),
        sa.Column("scopes", sa.Text, nullable=False),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("revoked_at", Time),
    )
    op.create_index("keys_by_hash", "keys", ["hash"], unique=True)
    op.create_index("keys_by_tenant", "keys", ["tenant", "id"])

    op.create_table(
        "profiles",
        sa.Column("tenant", Id, primary_key=True),
        sa.Column("name", Id, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("current", sa.Boolean, nullable=False),
        sa.Column("options", sa.Text, nullable=False),
        sa.Column("locked", sa.Text, nullable=False),
        sa.Column("created_at", Time, nullable=False),
    )

    op.create_table(
        "secrets",
        sa.Column("tenant", Id, primary_key=True),
        sa.Column("name", Id, primary_key=True),
        sa.Column("sealed", sa.Text, nullable=False),
        sa.Column("hosts", sa.Text, nullable=False),
        sa.Column("allow_env", sa.Boolean, nullable=False),
        sa.Column("updated_at", Time, nullable=False),
    )

    op.add_column("tenants", sa.Column("model_key", sa.Text))
    queued = sa.text("status = 'queued'")
    op.create_index("runs_queued", "runs", ["tenant"], sqlite_where=queued, postgresql_where=queued)
