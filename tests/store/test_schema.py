import importlib
import pkgutil

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import app.store
from app.store.database import Transaction, database_url
from app.store.migrate import migrate
from app.store.tables import metadata

KEPT_BY_POSTGRES_ALONE = {"run_words"}


def conditions(connection):
    """What each partial index covers, which Alembic does not compare."""
    inspector, option = sa.inspect(connection), f"{connection.dialect.name}_where"
    indexes = [index for table in metadata.tables for index in inspector.get_indexes(table)]
    return {index["name"]: str(index.get("dialect_options", {}).get(option)) for index in indexes}


def keys(connection):
    return {table: sa.inspect(connection).get_pk_constraint(table)["constrained_columns"] for table in metadata.tables}


@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_migrations_build_the_schema_that_the_tables_declare(new_database, tmp_path_factory):
    for module in pkgutil.walk_packages(app.store.__path__, "app.store."):
        importlib.import_module(module.name)

    def connect():
        return sa.create_engine(
            database_url(new_database(), tmp_path_factory.mktemp("db")), poolclass=sa.NullPool
        ).begin()

    with connect() as migrated, connect() as declared:
        migrate(Transaction(migrated))
        metadata.create_all(declared)
        options = {"include_name": lambda name, *_: name not in KEPT_BY_POSTGRES_ALONE}
        assert compare_metadata(MigrationContext.configure(migrated, opts=options), metadata) == []
        assert conditions(migrated) == conditions(declared)
        assert keys(migrated) == keys(declared)
