"""Sorts a program's arguments into flags and operands."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from app.permissions.shell.words import Word, literal


@dataclass
class Arguments:
    flags: dict[str, list[Word]] = field(default_factory=dict)
    operands: list[Word] = field(default_factory=list)
    listed: bool = True
    """Every flag is one of the listed ones."""

    def has(self, *names: str) -> bool:
        return any(name in self.flags for name in names)

    def values(self, *names: str) -> list[Word]:
        return [value for name in names for value in self.flags.get(name, ())]


class Flags:
    """A list of flags in getopt's notation: `:` takes a value, `::` only an attached one, a long flag's `=` one.

    getopt itself would not do: it completes abbreviations, and so takes `--pre` for `--pretty`.
    """

    def __init__(self, short: str = "", long: str = "") -> None:
        self.takes = {f"-{name}": value for name, value in re.findall(r"([^:])(:*)", short)}
        self.takes |= {f"--{name.rstrip('=')}": ":" * name.endswith("=") for name in long.split()}

    def sort(self, words: Sequence[Word], *, flags_first: bool = False) -> Arguments:
        """With `flags_first`, the first operand ends the flags, as for a program that runs another."""
        found, rest = Arguments(), iter(words)
        for word in rest:
            if word.text == "--":
                found.operands += rest
            elif not word.known or word.text == "-" or not word.text.startswith("-"):
                found.operands.append(word)
                if flags_first:
                    found.operands += rest
            elif word.text.startswith("--"):
                name, equals, value = word.text.partition("=")
                found.listed &= name in self.takes
                values = found.flags.setdefault(name, [])
                if equals or self.takes.get(name):
                    values.append(literal(value) if equals else next(rest, literal("")))
            else:
                for after, letter in enumerate(word.text[1:], 2):
                    name = f"-{letter}"
                    found.listed &= name in self.takes
                    values = found.flags.setdefault(name, [])
                    if takes := self.takes.get(name):
                        value = word.text[after:]
                        values.append(literal(value) if value or takes == "::" else next(rest, literal("")))
                        break
        return found
