"""Makes a tool's output fit to enter the history, once: clean, never empty, and within its share of the window."""

import os
from typing import Any

import msgspec

from app.agent.media import checked_block
from app.protocol.base import Json, clean, text_block, text_of
from app.protocol.bounded import nests_beyond

MOST_CHARS = 100_000
FEWEST_CHARS = 4_000
MOST_DATA_BYTES = 1_000_000
MOST_DATA_DEPTH = 100


def share(context_window: int, calls: int) -> int:
    """The characters that each result of a batch may have, so that together they fill about a third of the window."""
    return max(FEWEST_CHARS, min(MOST_CHARS, context_window // calls))


def capped(content: str | list[Json], *, is_error: bool, limit: int, keep_at: str) -> str | list[Json]:
    content = clean(content)
    text = text_of(content)
    others = [] if isinstance(content, str) or is_error else [block for block in content if block["type"] != "text"]
    if len(text) > limit:
        text = f"{text[: limit * 3 // 4]}\n\n[{_left_out(text, limit, keep_at)}]\n\n{text[-(limit // 4) :]}"
        return [text_block(text), *others] if others else text
    if isinstance(content, list) and not is_error and (others or text.strip()):
        return [block for block in content if block["type"] != "text" or block["text"].strip()]
    return text if text.strip() else "The call failed without a message." if is_error else "(no output)"


def capped_data(data: Any) -> Any:
    """The structured form repeats the content, so a huge or deep one is not worth storing twice."""
    if data is None or nests_beyond(data, MOST_DATA_DEPTH):
        return None
    return data if len(msgspec.json.encode(data := clean(data))) <= MOST_DATA_BYTES else None


def from_hook(output: Any) -> str | list[Json]:
    """A hook's `updatedToolOutput` as content. It may be text, content blocks or a tool's structured form."""
    match output:
        case {"content": list(blocks)}:
            output = blocks
        case {"file": {"content": str(text)}}:
            output = text
        case {"stdout": str(stdout)}:
            output = f"{stdout}\n{output.get('stderr') or ''}".rstrip()
    if isinstance(output, list):
        return [_block_from_hook(item) for item in output]
    return output if isinstance(output, str) else msgspec.json.encode(output).decode()


def _block_from_hook(item: Any) -> Json:
    try:
        match item:
            case {"type": "text", "text": str(text)}:
                return text_block(text)
            case {"type": "image", "data": str(data), "mimeType": str(kind)}:
                return checked_block({"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}})
            case {"type": "image" | "document", "source": {"type": "base64", "data": str()}}:
                return checked_block(item)
    except ValueError as error:
        return text_block(f"[left out: {error}]")
    return text_block(msgspec.json.encode(item).decode())


def _left_out(text: str, limit: int, path: str) -> str:
    note = f"{len(text) - limit} characters are left out here."
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK, 0o644), "wb") as file:
            file.write(text.encode())
    except OSError as error:
        return f"{note} They could not be kept: {error.strerror}."
    return f"{note} The whole output is in {path}: page through it with Read, or search it with Grep."
