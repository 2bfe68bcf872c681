"""Sessions' kept tool output, and when their files were last changed between runs."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "session_files",
        sa.Column("session_id", Id, primary_key=True),
        sa.Column("outputs", Id),
        sa.Column("edited_at", sa.DateTime(timezone=True)),
    )
