"""The shape of every list."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Query
from pydantic import BaseModel, Field

T = TypeVar("T")

Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[str | None, Query(max_length=8192, description="The `next` of the page before")]


class Page(BaseModel, Generic[T]):
    data: list[T]
    next: str | None


def id_cursor(prefix: str) -> Any:
    """The field of a cursor that is the last row's id. Ids sort by age, so rows that arrive shift no page."""
    return Field(None, pattern=f"^{prefix}_[0-9a-f]{{25}}$", description="The `next` of the page before")


def page_of(items: Sequence[T], limit: int, cursor_of: Callable[[T], str]) -> Page[T]:
    """Fetch one item more than `limit`: it tells whether there is a next page."""
    return Page(data=list(items[:limit]), next=cursor_of(items[limit - 1]) if len(items) > limit else None)
