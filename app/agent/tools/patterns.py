"""Glob patterns, matched one name at a time, so that a walk can skip the folders that cannot hold a match."""

import fnmatch
import re
from collections.abc import Iterable

from app.agent.tools.base import ToolError

MAX_ALTERNATIVES = 256
MAX_PATTERN_CHARACTERS = 1000

_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")

Remainders = frozenset[tuple[str, ...]]
"""What is left of each alternative on reaching a folder."""


def alternatives(pattern: str) -> list[tuple[str, ...]]:
    """The pattern's names, once for each choice in its braces. A pattern with no slash holds at any depth."""
    done, pending = [], [pattern]
    while pending:
        text = pending.pop()
        if braces := _BRACES.search(text):
            pending += [text[: braces.start()] + choice + text[braces.end() :] for choice in braces[1].split(",")]
        else:
            names = [name for name in text.split("/") if name not in ("", ".")] + ["**"] * text.endswith("/")
            names = names if "/" in text else ["**", *names]
            done.append((*names, "*") if names[-1:] in ([], ["**"]) else tuple(names))
        if len(done) + len(pending) > MAX_ALTERNATIVES:
            raise ToolError(f"The braces give over {MAX_ALTERNATIVES} patterns. Use fewer choices, or a *.")
    return done


class Pattern:
    def __init__(self, choices: Iterable[tuple[str, ...]]) -> None:
        self.start = _with_skips(choices)
        self._names: dict[str, re.Pattern[str]] = {}
        self._files: dict[Remainders, re.Pattern[str]] = {}

    def enter(self, here: Remainders, folder: str) -> Remainders:
        """Empty where nothing in that folder can match."""
        return _with_skips(
            names if names[0] == "**" else names[1:]
            for names in here
            if names[0] == "**" or (len(names) > 1 and self._name(names[0]).match(folder))
        )

    def files(self, here: Remainders) -> re.Pattern[str]:
        """Matches the names of the wanted files in a folder."""
        if here not in self._files:
            wanted = [self._name(names[0]).pattern for names in here if len(names) == 1]
            self._files[here] = re.compile("|".join(wanted) or "(?!)")
        return self._files[here]

    def matches(self, path: str) -> bool:
        *folders, name = path.split("/")
        here = self.start
        for folder in folders:
            here = self.enter(here, folder)
        return bool(self.files(here).match(name))

    def _name(self, glob: str) -> re.Pattern[str]:
        if glob not in self._names:
            plain = re.sub(r"\\(.)", r"[\1]", glob.replace("[^", "[!"))
            # A name also matches itself, for folders such as [id]. fnmatch's expressions never backtrack badly.
            self._names[glob] = re.compile(rf"{re.escape(glob)}\Z|{fnmatch.translate(plain)}")
        return self._names[glob]


def _with_skips(remainders: Iterable[tuple[str, ...]]) -> Remainders:
    """`**` may stand for no folder at all."""
    found = set()
    for names in remainders:
        found.add(names)
        while names[0] == "**":
            found.add(names := names[1:])
    return frozenset(found)
