"""Lists as CSV, streamed a page at a time, and safe to open in a spreadsheet."""

import asyncio
import csv
import io
import re
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any

from fastapi.responses import StreamingResponse
from msgspec.json import encode
from pydantic import BaseModel

from app.api.pages import Page
from app.api.routing import Call
from app.store.database import Transaction

MEDIA_TYPE = "text/csv"
RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {MEDIA_TYPE: {"schema": {"type": "string"}}}}}

_FORMULA = re.compile(r"[\t\r\n]|[\s\0]*[-=+@\uff0d\uff1d\uff0b\uff20]")
"""What a spreadsheet would evaluate. Some trim the cell first, and some take the full-width signs too."""

Fetch = Callable[[Transaction, str | None, int], Page[Any]]
"""The page at a cursor, of a size."""


async def export(
    call: Call, name: str, columns: Sequence[str], fetch: Fetch, cursor: str | None, limit: int, batch: int = 250
) -> StreamingResponse:
    """Every row from `cursor` on, unless the caller gave a `limit`. A dot in a column's name reaches into an object."""
    whole = "limit" not in call.query_params

    def read(cursor: str | None, transaction: Transaction) -> Page[Any]:
        return fetch(transaction, cursor, batch if whole else limit)

    def render(page: Page[BaseModel]) -> str:
        items = (item.model_dump() for item in page.data)
        return _lines([_pick(item, column) for column in columns] for item in items)

    async def chunks(page: Page[Any]) -> AsyncIterator[str]:
        yield _lines([columns])
        while True:
            yield await asyncio.to_thread(render, page)
            if not (whole and page.next):
                return
            page = await call.node.database.read(partial(read, page.next))

    # Read before the status is sent, so that a fault here is still a problem rather than a cut file.
    first = await call.node.database.read(partial(read, cursor))
    headers = {"content-disposition": f'attachment; filename="{name}.csv"', "x-content-type-options": "nosniff"}
    return StreamingResponse(chunks(first), media_type=MEDIA_TYPE, headers=headers)


def _pick(item: dict[str, Any], column: str) -> Any:
    if column in item:
        return item[column]
    outer, _, inner = column.partition(".")
    return _pick(item[outer], inner) if item.get(outer) else None


def _lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    match value:
        case str():
            return f"'{value}" if _FORMULA.match(value) else value
        case float():
            return f"{Decimal(str(value)):f}"
        case datetime():
            return f"{value:%Y-%m-%dT%H:%M:%S.%fZ}"
        case dict() | list():
            return encode(value).decode()
    return value
