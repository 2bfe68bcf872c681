"""JSON, and the base of every shape that callers send."""

import re
from typing import Any, TypeVar, cast

from pydantic import AliasChoices, AliasGenerator, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

Json = dict[str, Any]

T = TypeVar("T")

_SURROGATE = re.compile("[\ud800-\udfff]")


def _spellings(name: str) -> str | AliasChoices:
    return AliasChoices(name, to_camel(name)) if "_" in name else name


class Shape(BaseModel):
    """Refuses unknown fields, and takes each name in its TypeScript spelling too."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        alias_generator=AliasGenerator(validation_alias=_spellings),
    )


def clean(value: T) -> T:
    """Replaces lone surrogates, which UTF-8 cannot hold: one in the history would fail every later request."""
    if isinstance(value, str):
        return cast(T, value if value.isascii() else _SURROGATE.sub("\ufffd", value))
    if isinstance(value, dict):
        return cast(T, {clean(key): clean(item) for key, item in value.items()})
    if isinstance(value, list):
        return cast(T, [clean(item) for item in value])
    return value


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def text_of(content: str | list[Json]) -> str:
    """The text of a message's or a tool result's content."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if block.get("type") == "text")
