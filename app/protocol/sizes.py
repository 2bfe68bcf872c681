"""What a model request may hold, and sizes in tokens, for budgets and for knowing when to compact."""

from typing import Any

from app.protocol.base import Json

MAX_TOOL_NAME = 128
MOST_MEDIA_BYTES = 16_000_000
MOST_MEDIA_ITEMS = 100
"""Images and PDF pages. Both limits leave a request within what every model and platform takes."""

_IMAGE_TOKENS = 5_000
_MOST_PDF_TOKENS = 300_000


def reported(usage: Json) -> int:
    """How much of the context window a request and its reply filled."""
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    return sum(usage.get(name) or 0 for name in names)


def estimate(value: Any) -> int:
    """A cautious guess: a token for every two bytes, where prose and code take three or four."""
    if isinstance(value, str):
        return 1 + (len(value) if value.isascii() else len(value.encode(errors="replace"))) // 2
    if isinstance(value, list):
        return sum(map(estimate, value))
    if not isinstance(value, dict):
        return 2
    if value.get("type") == "base64" and isinstance(data := value.get("data"), str):
        return min(len(data), _MOST_PDF_TOKENS) if value.get("media_type") == "application/pdf" else _IMAGE_TOKENS
    return sum(len(key) // 2 + estimate(item) for key, item in value.items())
