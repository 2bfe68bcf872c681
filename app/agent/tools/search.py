"""What Grep asks of a search engine. There are two: ripgrep, and ours for machines without it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from app.agent.tools.base import ToolError

MAX_LINE_CHARACTERS = 500

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]\\])*+\]|\(\?<?[=!]|\n", re.DOTALL)


@dataclass(frozen=True)
class Query:
    pattern: str
    ignore_case: bool
    multiline: bool
    only_matching: bool
    before: int
    after: int
    names: tuple[str, ...]
    """Globs, one of which the name of a file in a folder must match. Empty for all files."""
    deadline: float
    """On the monotonic clock. An engine raises TimeoutError there, having reported what it found so far."""

    @property
    def crlf(self) -> bool:
        """Whether CRLF counts as a plain line break. A pattern that names a CR looks for the real thing."""
        return "\\r" not in self.pattern and "\r" not in self.pattern


class Line(NamedTuple):
    path: str
    number: int
    matches: bool
    """False for a line of context."""
    text: str


class Engine(Protocol):
    async def files(self, root: str, found: dict[str, int], *, count: bool) -> None:
        """Adds each file that matches to `found`, with its number of matches if `count` is set."""

    async def lines(self, paths: list[str], take: Callable[[Line], bool]) -> None:
        """Offers the lines to show, in order, for as long as `take` returns true."""


def check_pattern(pattern: str, *, multiline: bool) -> None:
    """Refuses what only one of the engines could do."""
    if "\0" in pattern:
        raise ToolError("The pattern holds a NUL character. Search binary files with Bash.")
    for token in _TOKEN.findall(pattern):
        if token.startswith("(") or (token[0] == "\\" and token[1] in "123456789"):
            raise ToolError(f"Look-around and back-references, here {token}, are not supported. Use grep -P in Bash.")
        if token in ("\\n", "\n") and not multiline:
            raise ToolError("The pattern holds a line break. Set multiline to match across lines.")


def with_any_line_break(pattern: str) -> str:
    """Makes each line break in the pattern match CRLF too."""
    return _TOKEN.sub(lambda token: r"(?:\r?\n)" if token[0] in ("\\n", "\n") else token[0], pattern)


def invalid_pattern(cause: str) -> ToolError:
    return ToolError(f"The pattern is not valid: {cause}\nPut a backslash before any of (){{}}[]|*+?. meant literally.")
