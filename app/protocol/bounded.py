"""JSON from outside, within bounds that its size in bytes does not give.

Past a few hundred levels, whatever copies, validates or encodes it runs out of stack. And a few megabytes of tiny
values take seconds to build, during which the event loop serves nobody.
"""

import json
import math
import re
from typing import Any

from app.protocol.base import clean

MOST_DEPTH = 100
MOST_VALUES = 500_000

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def parse(data: bytes) -> Any:
    """Clean JSON, or a ValueError whose message goes on from the name of what was parsed."""
    if holds_beyond(data, MOST_VALUES):
        raise ValueError(f"holds more than {MOST_VALUES} values")
    try:
        document = json.loads(data, parse_constant=_finite, parse_float=_finite)
        if not nests_beyond(document, MOST_DEPTH):
            return clean(document)
    except ValueError as error:
        raise ValueError(f"is not JSON: {error}") from None
    except RecursionError:
        pass
    raise ValueError(f"is nested more than {MOST_DEPTH} deep")


def holds_beyond(data: bytes, values: int) -> bool:
    """Counts the commas and opening brackets that are not within a string, without building anything."""

    def marks(text: bytes) -> int:
        return sum(map(text.count, (b",", b"[", b"{")))

    if len(data) <= values or marks(data) <= values:
        return False
    bare, strings = _STRING.subn(b"", data, count=2 * values)
    return strings == 2 * values or marks(bare) > values


def nests_beyond(value: Any, levels: int) -> bool:
    """`[]` has one level, and `[{}]` two."""
    level: list[Any] = [[value]]
    for _ in range(levels + 1):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        if not (level := [child for child in children if isinstance(child, dict | list | tuple)]):
            return False
    return True


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number
