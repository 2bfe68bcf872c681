"""The shape of every list."""

from collections.abc import Callable, Sequence
from typing import Annotated, Generic, TypeVar

from fastapi import Query
from pydantic import BaseModel

T = TypeVar("T")

Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[str | None, Query(max_length=8192, description="The `next` of the page before")]


class Page(BaseModel, Generic[T]):
    data: list[T]
    next: str | None


def page_of(items: Sequence[T], limit: int, cursor_of: Callable[[T], str]) -> Page[T]:
    """Fetch one item more than `limit`: it tells whether there is a next page."""
    return Page(data=list(items[:limit]), next=cursor_of(items[limit - 1]) if len(items) > limit else None)
