"""What a caller sends to start or steer a run."""

import base64
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from app.protocol.base import Json, Shape, text_block
from app.protocol.options import Mode, Name, Options, Seconds
from app.protocol.paths import relative_path

MAX_PROMPT_CHARS = 4_000_000
MAX_INLINE_FILES = 10_000


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


class TextBlock(Shape):
    type: Literal["text"]
    text: Annotated[str, StringConstraints(max_length=MAX_PROMPT_CHARS), AfterValidator(_not_blank)]


class ImageSource(Shape):
    type: Literal["base64"]
    media_type: Literal["image/jpeg", "image/png", "image/gif", "image/webp"]
    data: str


class ImageBlock(Shape):
    type: Literal["image"]
    source: ImageSource


class PdfSource(Shape):
    type: Literal["base64"]
    media_type: Literal["application/pdf"]
    data: str


class TextSource(Shape):
    type: Literal["text"]
    media_type: Literal["text/plain"]
    data: Annotated[str, AfterValidator(_not_blank)]


class DocumentBlock(Shape):
    type: Literal["document"]
    source: Annotated[PdfSource | TextSource, Field(discriminator="type")]
    title: Name | None = None


Block = Annotated[TextBlock | ImageBlock | DocumentBlock, Field(discriminator="type")]


def _as_blocks(value: Any) -> Any:
    return [text_block(_not_blank(value))] if isinstance(value, str) else value


Prompt = Annotated[
    list[Block],
    Field(min_length=1, max_length=1000),
    BeforeValidator(_as_blocks, json_schema_input_type=str | list[Block]),
]


class Message(Shape):
    prompt: Prompt

    @property
    def content(self) -> list[Json]:
        return [block.model_dump(exclude_none=True) for block in self.prompt]


class Encoded(Shape):
    base64: str


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode()
    return base64.b64decode("".join(Encoded.model_validate(value).base64.split()), validate=True)


FileContent = Annotated[bytes, BeforeValidator(_as_bytes, json_schema_input_type=str | Encoded)]


class GitSource(Shape):
    url: str
    ref: Name | None = None
    secret: Name | None = None


class Workspace(Shape):
    files: dict[Annotated[str, AfterValidator(relative_path)], FileContent] = Field(
        default_factory=dict, max_length=MAX_INLINE_FILES
    )
    git: GitSource | None = None
    read_only: bool = False


class Webhook(Shape):
    url: str


class RunRequest(Message):
    options: Options = Options()
    profile: Name | None = None
    workspace: Workspace = Workspace()
    user: Name | None = None
    metadata: Json = Field(default_factory=dict, max_length=100)
    webhook: Webhook | None = None
    timeout_s: Seconds | None = None
    priority: int = Field(0, ge=-1_000_000, le=1_000_000, description="Among a tenant's queued runs, higher goes first")
    if_busy: Literal["queue", "reject", "interrupt"] = "queue"


class RunChange(Shape):
    permission_mode: Mode | None = None
    model: Name | None = None
