"""MCP results as blocks that the Messages API takes. A block that it refused would stay in the history for good."""

import json
from typing import Any

from app.agent.media import checked_block
from app.agent.tools.base import Output
from app.protocol.base import Json, clean, text_block, text_of


def tool_output(content: Any, structured: Any, is_error: bool) -> Output:
    """Servers are trusted with nothing, so any shape of `content` gives a result."""
    content, structured = clean(content), clean(structured)
    items = content if isinstance(content, list) else [content] if content else []
    blocks = [block for block in map(_block, items) if block["type"] != "text" or block["text"].strip()]
    # A server that has both is meant to repeat the structured form in its text.
    if structured is not None and not any(isinstance(item, dict) and item.get("text") for item in items):
        blocks.append(text_block(_as_json(structured)))
    data = None if structured is None else {"content": text_of(blocks), "structuredContent": structured}
    if is_error:
        return Output(text_of(blocks) or "The tool failed and gave no reason.", data, is_error=True)
    return Output(blocks or "The tool succeeded and returned nothing.", data)


def _block(item: Any) -> Json:
    match item:
        case str(text) | {"type": "text", "text": str(text)}:
            return text_block(text)
        case {"type": "image", "data": str(data)} | {"type": "image", "source": {"data": str(data)}}:
            return _media("image", data)
        case {"type": "audio"}:
            return text_block("[The result holds audio, which cannot be shown.]")
        case {"type": "resource", "resource": {"text": str(text)} as resource}:
            return text_block(f"[Resource {resource.get('uri')}]\n{text}")
        case {"type": "resource", "resource": {"blob": str(data)} as resource}:
            kind = str(resource.get("mimeType", "unknown")).lower()
            if kind.startswith("image/") or kind == "application/pdf":
                return _media("image" if kind.startswith("image/") else "document", data)
            return text_block(f"[Resource {resource.get('uri')} is binary ({kind}), which cannot be shown.]")
    return text_block(_as_json(item))


def _media(kind: str, data: str) -> Json:
    try:
        return checked_block({"type": kind, "source": {"type": "base64", "data": data}})
    except ValueError as error:
        return text_block(f"[The {kind} cannot be shown: {error}.]")


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
