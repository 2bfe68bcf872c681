"""Which names a hook's matcher selects."""

import re
from collections.abc import Callable
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from app.permissions.rules import OLD_NAMES, RuleError

MAX_MATCHER_LENGTH = 1000
_USUAL_NAME_LENGTH = 64
_MAX_WAYS = 1_000_000
_NAMES = re.compile(r"[\w\s|,-]+")


def exact_names(matcher: str) -> set[str] | None:
    """The names that a matcher lists, or None if it is a regular expression."""
    return set(re.findall(r"[\w-]+", matcher)) if _NAMES.fullmatch(matcher) else None


def hook_matcher(matcher: str | None) -> Callable[[str], bool]:
    """Nothing or `*` selects every name, `A|B` exactly those, and anything else is a regular expression."""
    matcher = (matcher or "").strip()
    if matcher in ("", "*"):
        return lambda _name: True
    if len(matcher) > MAX_MATCHER_LENGTH:
        raise RuleError(f"A matcher may have {MAX_MATCHER_LENGTH} characters, and this one has {len(matcher)}.")
    if (names := exact_names(matcher)) is not None:
        return (names | {OLD_NAMES.get(name, name) for name in names}).__contains__
    try:
        ways = _ways(_parser.parse(matcher))
        pattern = re.compile(matcher)
    except (re.error, OverflowError, RecursionError) as error:
        raise RuleError(f"The matcher {matcher!r} is not a valid regular expression: {error}.") from None
    if ways >= _MAX_WAYS:
        raise RuleError(f"The matcher {matcher!r} could take too long. Use fewer repeats, and none inside another.")
    return lambda name: pattern.search(name) is not None


def _ways(sequence: Any) -> int:
    """A bound on the ways that a parsed pattern can try a name. `re` backtracks and has no time limit."""
    total = 1
    for operator, operand in sequence:
        ways = 1
        match str(operator):
            case "BRANCH":
                ways = sum(map(_ways, operand[1]))
            case "SUBPATTERN" | "ASSERT" | "ASSERT_NOT":
                ways = _ways(operand[-1])
            case "ATOMIC_GROUP":
                ways = _ways(operand)
            case "GROUPREF_EXISTS":
                ways = _ways(operand[1]) + _ways(operand[2] or ())
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, body = operand
                each = _ways(body)
                ways = least + sum(each**count for count in range(min(most, _USUAL_NAME_LENGTH) + 1))
        total = min(total * ways, _MAX_WAYS)
    return total
