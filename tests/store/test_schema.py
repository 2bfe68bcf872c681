import importlib
import pkgutil

import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import app.store
from app.store.database import Transaction
from app.store.engines import database_url
from app.store.migrate import migrate
from app.store.tables import metadata

KEPT_BY_POSTGRES_ALONE = {"run_words"}


def indexes(connection):
    """Alembic compares neither primary keys nor what a partial index covers."""
    inspector = sa.inspect(connection)
    found = {table: inspector.get_pk_constraint(table)["constrained_columns"] for table in metadata.tables}
    for table in metadata.tables:
        for index in inspector.get_indexes(table):
            condition = index.pop("dialect_options", {}).get(f"{connection.dialect.name}_where")
            found[table, index["name"]] = index, str(condition)
    return found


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
        options = {"include_object": lambda _, name, kind, *__: kind != "index" and name not in KEPT_BY_POSTGRES_ALONE}
        assert compare_metadata(MigrationContext.configure(migrated, opts=options), metadata) == []
        assert indexes(migrated) == indexes(declared)
