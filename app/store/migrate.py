"""Brings a database to the current schema."""

from pathlib import Path

from alembic import command
from alembic.config import Config

from app.store.database import Transaction

_PACKAGE = Path(__file__).resolve().parents[1]


def migrate(transaction: Transaction) -> None:
    """One transaction under one lock, so that nodes may start together and a crash leaves no half schema."""
    transaction.lock("runyard.migrate")
    # A wheel carries the scripts inside the package; a checkout has them beside it.
    scripts = next(path for path in (_PACKAGE / "migrations", _PACKAGE.parent / "migrations") if path.is_dir())
    config = Config(attributes={"connection": transaction.connection})
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    command.upgrade(config, "head")
