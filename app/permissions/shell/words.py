"""One shell word: its value, where its text alone settles that."""

import glob
import re
from typing import NamedTuple

_PLAIN = re.compile(r"[\w@%+=:,./^-]+")
_PIECE = re.compile(
    r"""
      '(?P<single>[^']*)'
    | "\$\(\s*cat[ ]+<<[ ]*'(?P<end>\w+)'\n(?P<document>(?:(?!(?P=end))[^\n]*\n)*+)(?P=end)\n[ \t\n]*\)"
    | "(?P<double>(?:[^"\\$`]|\\.|\$(?=[" ?|/]))*+)"
    | \\(?P<escaped>.)
    | (?P<bare>[^ \t\n'"\\$`;&|<>()]+|\$\?|\$\Z)
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ESCAPE_IN_QUOTES = re.compile(r'\\(?:\n|([$`"\\]))')


class Word(NamedTuple):
    raw: str
    text: str
    """The value without its quoting; the raw text if the value is not known."""
    known: bool = True
    pattern: str | None = None
    """Set if bash would expand the word as a glob."""
    from_home: bool = False
    """The word begins with a `~` that bash would expand."""


def literal(text: str) -> Word:
    return Word(text, text)


def unknown(raw: str) -> Word:
    return Word(raw, raw, known=False)


def read_word(raw: str) -> Word | None:
    """None if the text is anything but quoted and unquoted characters. `"$(cat <<'EOF' ...)"` counts as quoting."""
    if _PLAIN.fullmatch(raw):
        return Word(raw, raw)
    pieces: list[tuple[str, bool]] = []
    position = 0
    while position < len(raw):
        piece = _PIECE.match(raw, position)
        if not piece:
            return None
        position = piece.end()
        kind = piece.lastgroup or ""
        value = piece[kind]
        if kind == "double":
            value = _ESCAPE_IN_QUOTES.sub(r"\1", value)
        elif kind in ("document", "escaped"):
            value = value.rstrip("\n")
        pieces.append((value, kind == "bare" and value[0] != "$"))

    text = "".join(value for value, _ in pieces)
    active = "".join(value if bare else "_" * bool(value) for value, bare in pieces)
    braces = active.partition("{")[2].rpartition("}")[0]
    from_home = raw == "~" or raw.startswith("~/")
    if "," in braces or ".." in braces or "=~" in active or (active.startswith("~") and not from_home):
        return unknown(raw)
    brackets = "]" in active.partition("[")[2]
    if not (brackets or "*" in active or "?" in active):
        return Word(raw, text, from_home=from_home)
    if brackets and (raw != text or re.search(r"\[[:=.^]", text)):  # fnmatch reads these otherwise than bash.
        return unknown(raw)
    pattern = "".join(value if bare else glob.escape(value) for value, bare in pieces)
    return Word(raw, text, pattern=pattern, from_home=from_home)
