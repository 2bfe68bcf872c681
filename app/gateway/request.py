"""A request, and its body in the Messages API. The history is joined as it came, never parsed."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from app.gateway.models import Model
from app.protocol.base import Json, text_block
from app.protocol.options import Effort, Thinking

CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


@dataclass(slots=True)
class Request:
    model: Model
    system: str
    tools: bytes
    """An encoded JSON array."""
    messages: Sequence[bytes]
    """Each is an encoded Messages API message whose content is a list of blocks."""
    max_tokens: int
    thinking: Thinking | None = None
    effort: Effort | None = None
    betas: Sequence[str] = ()
    web_search: Json | None = None
    """Adds the provider's search tool, with these `allowed_domains`, `blocked_domains` and `max_uses`."""
    api_key: str | None = None
    """A tenant's own Anthropic key. No other provider sees it."""
    cache: bool = True

    def __repr__(self) -> str:
        return f"<Request to {self.model.id} with {len(self.messages)} messages>"

    @property
    def output_limit(self) -> int:
        return min(self.max_tokens, self.model.max_output)


def parameters(request: Request) -> Json:
    """The body's small fields."""
    fields: Json = {"model": request.model.remote_id, "max_tokens": request.output_limit, "stream": True}
    if thinking := request.model.nearest_thinking(request.thinking, request.output_limit):
        fields["thinking"] = thinking
    if effort := request.model.nearest_effort(request.effort, thinking):
        fields["output_config"] = {"effort": effort}
    return fields


def beta_header(request: Request) -> dict[str, str]:
    return {"anthropic-beta": ",".join(request.betas)} if request.betas else {}


def body(request: Request, fields: Json, *, automatic_cache: bool = True) -> bytes:
    """Adds the prompt to `fields`, with two cache marks: sessions share the first, and the next turn reads the second.

    Without `automatic_cache` the platform cannot mark the last block for us, so the last message is encoded anew.
    """
    fields, messages = dict(fields), request.messages
    if request.system.strip():
        fields["system"] = [text_block(request.system) | (CACHE_MARK if request.cache else {})]
    if (tools := _tools(request)) != b"[]":
        fields["tools"] = msgspec.Raw(tools)
    if request.cache and automatic_cache:
        fields |= CACHE_MARK
    elif request.cache and messages:
        messages = [*messages[:-1], _marked(messages[-1])]
    # One join, so that a long history is copied once.
    parts = [b","] * (2 * len(messages) - 1)
    parts[::2] = messages
    return b"".join([msgspec.json.encode(fields)[:-1], b',"messages":[', *parts, b"]}"])


def _tools(request: Request) -> bytes:
    if request.web_search is None:
        return request.tools
    limits = {name: value for name, value in request.web_search.items() if value}
    search = {**limits, "type": "web_search_20250305", "name": "web_search"}
    return msgspec.json.encode([*msgspec.json.decode(request.tools, type=list[msgspec.Raw]), search])


def _marked(encoded: bytes) -> bytes:
    message = msgspec.json.decode(encoded)
    message["content"][-1] |= CACHE_MARK
    return msgspec.json.encode(message)
