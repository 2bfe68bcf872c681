"""The new input in a frontend's request, in no dialect."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StringConstraints
from pydantic.alias_generators import to_camel

from app.api.frontends.places import Place
from app.protocol.base import Json, Shape, text_block
from app.protocol.problems import invalid

MAX_MESSAGES = 100_000

Id = Annotated[str, StringConstraints(min_length=1, max_length=1000)]
Answers = dict[str, str | list[str]]

_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_DATA_URL = re.compile(r"data:([^;,]*)[^,]{0,200};base64,", re.IGNORECASE)


class Foreign(BaseModel):
    """Another protocol's shape. Its clients add fields of their own, and send much that is not for us."""

    model_config = ConfigDict(extra="allow", alias_generator=to_camel)


class ForeignMessage(Foreign):
    id: Id
    role: str


class Verdict(Shape):
    """The answer to an approval."""

    approved: StrictBool
    reason: str = Field("", description="Tells the model why the call was refused")
    answers: Answers = Field(default_factory=dict, description="For AskUserQuestion: each question's answer")


@dataclass(frozen=True)
class Answer:
    place: Place
    verdict: Verdict


@dataclass(frozen=True)
class UserMessage:
    id: str
    content: list[Json]


def trailing(messages: Sequence[ForeignMessage]) -> range:
    """The indexes of the user messages at the end. Clients send the whole chat, and only these can be new."""
    start = len(messages)
    while start and messages[start - 1].role == "user":
        start -= 1
    return range(start, len(messages))


def text_blocks(text: str) -> list[Json]:
    """None for blank text, which clients send beside a file."""
    return [text_block(text)] if text.strip() else []


def linked_block(field: str, url: str) -> Json:
    if not (head := _DATA_URL.match(url)):
        raise invalid(field, "must be a base64 data: URL, since the service fetches no file for a frontend")
    return file_block(field, head[1], url[head.end() :])


def file_block(field: str, media_type: str, data: str) -> Json:
    media_type = media_type.partition(";")[0].strip().lower()
    if media_type in (*_IMAGES, "application/pdf"):
        source = {"type": "base64", "media_type": media_type, "data": data}
        return {"type": "image" if media_type in _IMAGES else "document", "source": source}
    if not media_type.startswith("text/") and media_type != "application/json":
        raise invalid(field, f"is {media_type[:100]!r}, not an image, a PDF or text. Upload it to the session's files")
    try:
        text = base64.b64decode(data, validate=True).decode("utf-8-sig")
    except ValueError as error:
        raise invalid(field, f"is not UTF-8 text in base64: {error}") from None
    return {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": text}}
