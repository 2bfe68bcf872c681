"""A write as its driver takes it. SQLAlchemy still makes the SQL and converts the values."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import sqlalchemy as sa


class CompiledWrite:
    def __init__(self, statement: sa.UpdateBase, dialect: sa.Dialect, names: tuple[str, ...]) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=names)
        self.sql = compiled.string
        self._positional = dialect.positional
        defaults = {
            c.key: c.default.arg for c in statement.table.c if isinstance(getattr(c, "default", None), sa.ColumnDefault)
        }
        binds = ((name, compiled.binds[name]) for name in compiled.positiontup or compiled.bind_names.values())
        self._slots = [
            (name, defaults.get(name, bind.value), bind.type.dialect_impl(dialect).bind_processor(dialect))
            for name, bind in binds
        ]

    def arguments(self, row: Mapping[str, Any]) -> Any:
        values = [
            convert(row.get(name, default)) if convert else row.get(name, default)
            for name, default, convert in self._slots
        ]
        return values if self._positional else {slot[0]: value for slot, value in zip(self._slots, values, strict=True)}


compile_write = lru_cache(maxsize=256)(CompiledWrite)
