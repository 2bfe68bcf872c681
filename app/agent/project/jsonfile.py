"""JSON as editors let people write it: with comments, trailing commas and repeated keys."""

import json
import re
from typing import Any

from app.agent.project.files import FileError, fold
from app.protocol.base import Json, clean

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*[\s\S]*?(?:\*/|\Z))")
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])")


def parse_object(text: str) -> Json:
    # Pasted from a web page, a no-break space would make a hook's command one that does not exist.
    text = text.replace("\xa0", " ")
    for noise in (_COMMENT, _TRAILING_COMMA):
        # Blanks take its place, so that an error still names the right line and column.
        text = noise.sub(lambda match: re.sub(r"[^\n]", " ", match[0]) if match[1] else match[0], text)
    try:
        return as_object(clean(json.loads(text.rstrip() or "{}", object_pairs_hook=_merge)), "it")
    except ValueError as error:
        raise FileError(f"it is not valid JSON ({error})") from None
    except RecursionError:
        raise FileError("it is nested too deeply") from None


def as_object(value: Any, what: str) -> Json:
    if value is not None and not isinstance(value, dict):
        raise FileError(f"{what} must be a JSON object")
    return value or {}


def respell_keys(given: Json, *known: str) -> Json:
    """The object with the known keys in their usual spelling."""
    spellings = {fold(key): key for key in known}
    return _merge([(spellings.get(fold(key), key), value) for key, value in given.items()])


def _merge(pairs: list[tuple[str, Any]], into: Json | None = None) -> Json:
    """Adds up a repeated key's lists and objects: were the last to win, a second `deny` would erase the first."""
    merged = {} if into is None else into
    for key, value in pairs:
        earlier = merged.get(key)
        if isinstance(earlier, list) and isinstance(value, list):
            earlier += value
        elif isinstance(earlier, dict) and isinstance(value, dict):
            _merge(list(value.items()), earlier)
        elif isinstance(earlier, list | dict):
            raise FileError(f"`{key}` is given twice")
        else:
            merged[key] = value
    return merged
