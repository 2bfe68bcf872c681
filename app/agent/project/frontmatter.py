"""The header of an agent, skill, command or rule file.

Headers look like YAML, but people type them as `key: any text`, which YAML refuses (a second colon) or misreads
(a `#`). So each entry is cut out by itself, and only quoted, bracketed and block values go to the YAML parser.
"""

import difflib
import re
import textwrap
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import yaml

from app.agent.project.files import FileError, Files, fold
from app.protocol.base import clean

MAX_HEADER_CHARS = 64_000
MAX_NESTING = 16

_OPENING = re.compile(r"\s*-{3,}[^\S\n]*\n")
_CLOSING = re.compile(r"^(?:-{3,}|\.{3})[^\S\n]*$", re.MULTILINE)
_INDENTED_CLOSING = re.compile(r"^[^\S\n]+-{3,}[^\S\n]*$", re.MULTILINE)
_KEY = re.compile(r"""(\s*)["']?([A-Za-z][\w-]{0,40}(?: [\w-]{1,20})?)["']?\s*[:=](.*)""")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_PROSE = {"description", "whentouse", "argumenthint"}
_SPEAKERS = {"user", "assistant"}
_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Document:
    values: dict[str, Any]
    """By folded key. Each is text, or lists and mappings of text."""
    spellings: dict[str, str]
    header: str
    body: str

    def text(self, key: str) -> str:
        value = self.values.get(key, "")
        if not isinstance(value, str):
            raise FileError(f"`{self.spellings[key]}` must be text")
        return "" if value in ("null", "~") else value

    def flag(self, key: str) -> bool | None:
        text = self.text(key).casefold()
        if text and text not in _FLAGS:
            raise FileError(f"`{self.spellings[key]}` must be true or false")
        return _FLAGS.get(text)

    def items(self, key: str) -> list[str]:
        """A list's items. Text is one item, which the caller may split further."""
        value = self.values.get(key, "")
        items = [value] if isinstance(value, str) else value
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise FileError(f"`{self.spellings[key]}` must be a list of names")
        return [item.strip() for item in items if item.strip()]


def read_document(files: Files, path: str, used: Collection[str], decorative: Collection[str] = ()) -> Document:
    """Reads a file, with a warning for each key that is neither `used` nor mere decoration."""
    known = {*used, *decorative}
    document = parse(files.read(path), known)
    for key, spelling in document.spellings.items():
        if key not in known:
            files.warn("unsupported_key", path, f"`{spelling}` is not supported here, and has no effect.")
    return document


def parse(text: str, known: Collection[str]) -> Document:
    opening = _OPENING.match(text)
    if not opening:
        return Document({}, {}, "", text.strip())
    closing = _CLOSING.search(text, opening.end()) or _INDENTED_CLOSING.search(text, opening.end())
    if not closing:
        raise FileError("its header has no closing `---` line")
    header = text[opening.end() : closing.start()]
    if len(header) > MAX_HEADER_CHARS:
        raise FileError(f"its header is over {MAX_HEADER_CHARS:,} characters")
    values: dict[str, Any] = {}
    spellings = {}
    for spelling, lines in _entries(header, known):
        key = fold(spelling)
        value = _value(key, lines)
        if values.setdefault(key, value) != value and key in known:
            raise FileError(f"`{spelling}` is given twice")
        spellings[key] = spelling
    return Document(values, spellings, header, text[closing.end() :].strip())


def resembles(key: str, known: Collection[str]) -> bool:
    """Whether a folded key is one of these, or a misspelling of one."""
    return bool(difflib.get_close_matches(key, known, cutoff=0.8))


def _entries(header: str, known: Collection[str]) -> list[tuple[str, list[str]]]:
    entries: list[tuple[str, list[str]]] = []
    for line in textwrap.dedent(header.replace("\xa0", " ").expandtabs(2)).split("\n"):
        if line.startswith("#"):
            continue
        match = _KEY.match(line)
        if match and (not entries or _starts_entry(match[2], bool(match[1]), *entries[-1], known)):
            entries.append((match[2], [match[3].strip()]))
        elif entries:
            entries[-1][1].append(line.rstrip())
        elif line.strip():
            raise FileError(f"its header begins with {line.strip()[:60]!r}, not with `key: value`")
    return entries


def _starts_entry(key: str, indented: bool, above: str, lines: list[str], known: Collection[str]) -> bool:
    if indented:
        # Below a block's opening it is content. Below a plain value it is a key with a stray space.
        return fold(key) in known and lines[0][:1] not in ("", ">", "|")
    # A description that is wrapped without indent has lines such as `Context: ...` and `user: ...`.
    sentence = key[0].isupper() or " " in key or key in _SPEAKERS
    return not (sentence and fold(above) in _PROSE) or resembles(fold(key), known)


def _value(key: str, lines: list[str]) -> Any:
    first = lines[0]
    is_block = re.fullmatch(r"[>|][\d+-]{0,2}(\s+#.*)?", first) is not None
    if is_block and key in _PROSE:
        return textwrap.dedent("\n".join(lines[1:])).strip() if first[0] == "|" else _folded(lines[1:])
    if key in _PROSE:
        text = _folded(lines)
        quoted = _yaml(text) if text[:1] in ("'", '"') else None
        return quoted if isinstance(quoted, str) else text
    if is_block:
        lines = lines[1:]
    elif first[:1] in ("", "#", "'", '"', "[", "{") and (value := _yaml("\n".join(lines))) is not None:
        return value
    lines = [kept for line in lines if (kept := _COMMENT.sub("", line).strip())]
    if lines and all(line.startswith(("-", "* ")) for line in lines):
        return [line[1:].strip(" '\"") for line in lines]
    text = _folded(lines)
    # A list that YAML refuses, such as [*.py, *.pyi], is left for its reader to split.
    return text[1:-1] if text.startswith("[") and text.endswith("]") else text


def _folded(lines: list[str]) -> str:
    return " ".join(" ".join(lines).split())


def _yaml(text: str) -> Any:
    """The value with every scalar as text, or None where it is not YAML. Aliases and deep nesting are not read."""
    try:
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > MAX_NESTING:
                return None
        return clean(yaml.load(text, yaml.BaseLoader))
    except (yaml.YAMLError, ValueError, OverflowError):  # The last two come from escapes beyond Unicode.
        return None
