"""Follows a script from folder to folder, and collects the programs it starts and the paths they touch."""

import glob
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from app.permissions.disk import Disk, TooManyFiles
from app.permissions.paths import normal
from app.permissions.shell.programs import FLAG_SENSITIVE, WRITERS, Descent, Kind, Use, use_of
from app.permissions.shell.syntax import MAX_BYTES, MAX_DEPTH, RESERVED, Command, parse
from app.permissions.shell.words import Word, literal
from app.permissions.shell.wrappers import approvable, program_of, started_by
from app.protocol.paths import MAX_PATH_BYTES

MAX_FOLDERS = 8
MAX_PROGRAMS = 2000
MAX_GLOBS = 200
MAX_PATHS = 10_000

Access = Literal["list", "read", "write"]
Folders = frozenset[str | None]
"""Where the shell may be. None is a folder that cannot be told."""

_STREAMS = {"/dev/null", "/dev/stdout", "/dev/stderr", "/dev/stdin"}
_NAME = re.compile(r"[\w.-]+")
_QUOTING = re.compile(r"""\\\n|['"\\]""")
_HARMLESS_REDIRECT = re.compile(r">&\d(?![^\s;|&)])|> ?/dev/null(?![^\s;|&)])")


class Touch(NamedTuple):
    access: Access
    path: str | None
    """Absolute and normal, with links left as they are. None if it cannot be told."""
    real: str | None
    descends: Descent = "no"

    @classmethod
    def of(cls, access: Access, path: str, disk: Disk, descends: Descent = "no") -> "Touch":
        if len(path) > MAX_PATH_BYTES:
            return cls(access, None, None)
        return cls(access, normal(path), disk.realpath(path), descends)

    @property
    def names(self) -> set[str]:
        return {name for name in (self.path, self.real) if name}


@dataclass
class Part:
    """One simple command, as approval sees it."""

    forms: list[list[Word]]
    kind: Kind
    operands: list[Touch]
    redirects: list[Touch]


@dataclass
class Trace:
    parts: list[Part] = field(default_factory=list)
    programs: list[list[Word]] = field(default_factory=list)
    """Every command that may run, also behind wrappers and in nested scripts."""
    touches: list[Touch] = field(default_factory=list)
    sure: bool = True
    """`parts` is all that the script does."""
    complete: bool = True
    """No command can be missing from `programs`."""


def may_write(text: str) -> bool:
    """False only if a trace of the text would show no write. Much cheaper than the trace."""
    return ">" in _HARMLESS_REDIRECT.sub("", text) or not WRITERS.isdisjoint(_NAME.findall(_QUOTING.sub("", text)))


def trace(text: str, *, cwd: str, home: str, disk: Disk, guess_reads: bool) -> Trace:
    """With `guess_reads`, any existing path among an unknown program's arguments counts as read."""
    tracer = _Tracer(home, disk, guess_reads)
    try:
        tracer.script(text, frozenset({cwd}), 0)
    except _TooLarge:
        tracer.found.complete = False
    tracer.found.sure &= tracer.found.complete
    return tracer.found


class _TooLarge(Exception):
    """The script is past one of the limits."""


class _Tracer:
    def __init__(self, home: str, disk: Disk, guess_reads: bool) -> None:
        self.home, self.disk, self.guess_reads = home, disk, guess_reads
        self.found = Trace()
        self.moved_unseen = False
        self.globs_left, self.paths_left, self.text_left = MAX_GLOBS, MAX_PATHS, 2 * MAX_BYTES

    def script(self, text: str, start: Folders, depth: int) -> None:
        self.text_left -= len(text)
        if self.text_left < 0:
            raise _TooLarge
        script = parse(text)
        self.found.complete &= script.complete
        self.found.sure &= script.sure or depth > 0
        if script.repeats and any(program_of(command.words) == "cd" for command in script.commands):
            start |= {None}
        # A `cd` can fail or be skipped. Only an unbroken chain of `&&` after it is sure to be in the new folder.
        anywhere = here = start
        entered: Folders | None = None
        for command in script.commands:
            if entered and command.link == "&&":
                here = entered
            elif entered or command.link not in ("&&", "|"):
                here = anywhere
            if self.moved_unseen:
                here |= {None}
            self._command(command, here, depth)
            entered = None
            if command.words and command.words[0].text == "cd":
                targets = self._destinations(command.words[1:], here)
                anywhere = _capped(anywhere | targets)
                entered = targets if command.link.endswith(("&&", ";", "(")) else anywhere

    def _destinations(self, rest: list[Word], here: Folders) -> Folders:
        if not rest:
            return frozenset({self.home})
        if len(rest) > 1 or rest[0].pattern or rest[0].text.startswith("-"):
            return frozenset({None})
        # bash resolves `..` in the text first, and on the disk if that fails.
        touches = [touch for folder in here for touch in self._touches("list", rest, folder)]
        physical = [touch.real for touch in touches if ".." in rest[0].text]
        return _capped(frozenset([*(touch.path for touch in touches), *physical])) or frozenset({None})

    def _command(self, command: Command, here: Folders, depth: int) -> None:
        part = Part(approvable(command), "other" if command.assignments or command.words else "read", [], [])
        for folder in here:
            part.redirects += self._touches("read", self._expanded(command.inputs, folder), folder)
            part.redirects += self._touches("write", self._expanded(command.outputs, folder), folder)
        self.found.touches += part.redirects
        if command.assignments:
            self.found.programs.append(part.forms[0])
            # A variable that outlives its command, such as PATH, changes what later ones do.
            self.found.sure &= bool(command.words) or depth > 0
        if command.words:
            self._program(command.words, here, depth, part)
        if depth == 0:
            self.found.parts.append(part)

    def _program(self, words: list[Word], here: Folders, depth: int, part: Part) -> None:
        if depth > MAX_DEPTH or len(self.found.programs) > MAX_PROGRAMS:
            raise _TooLarge
        name = words[0]
        self.found.programs.append(words)
        self.found.complete &= name.known and not name.pattern and name.text not in RESERVED
        self.found.complete &= not re.match(r"\w+\[", name.text)  # It may be an assignment to an array.
        self.moved_unseen |= name.text in ("pushd", "popd") or (name.text == "cd" and depth > 0)
        inner = list(started_by(words))
        kinds, operands = list[Kind](), list[Touch]()
        for folder in here:
            expanded = [name, *self._expanded(words[1:], folder)]
            use = use_of(expanded) or Use("other")
            touches = self._used(use, folder)
            self.found.touches += touches
            if use.kind == "other" and self.guess_reads and not inner:
                self.found.touches += self._guessed(expanded, folder)
            kinds.append(use.kind if _is_as_it_seems(words) else "other")
            operands += touches
        if words == part.forms[-1]:
            part.kind, part.operands = max(kinds, key=get_args(Kind).index), operands
        for started in inner:
            if isinstance(started, list):
                if started:
                    self._program(started, here, depth + 1, part)
            elif started.known and not started.pattern:
                self.script(started.text, here, depth + 1)
            else:
                self.found.complete = False

    def _used(self, use: Use, folder: str | None) -> list[Touch]:
        # Listing a denied path by its name is refused, but `ls *` is not for what the glob happens to hold.
        named = [word for word in use.lists if word.known and not word.pattern and folder]
        return [
            *self._touches("list", use.lists, folder),
            *self._touches("read", named, folder),
            *self._touches("read", use.reads, folder, use.descends),
            *self._touches("write", use.writes, folder),
            *self._touches("write", use.sweeps, folder, "all"),
        ]

    def _guessed(self, words: list[Word], folder: str | None) -> list[Touch]:
        """The existing paths that arguments name, also as `--flag=path`, `-fpath` or `@path`."""
        known = [word for word in words[1:] if word.known]
        texts = {word.text.rpartition("=")[2].lstrip("@") for word in known}
        texts |= {word.text[2:] for word in known if word.text.startswith("-")}
        texts -= {"", *(word.text for word in known)}
        descends: Descent = "all" if program_of(words) in ("tar", "zip", "rsync", "scp") else "no"
        touches = self._touches("read", [*known, *map(literal, sorted(texts))], folder, descends)
        return [touch for touch in touches if touch.real and self.disk.exists(touch.real)]

    def _expanded(self, words: Iterable[Word], folder: str | None) -> list[Word]:
        """The words after bash has expanded `~` and globs."""
        expanded = []
        for word in words:
            if word.from_home:
                pattern = word.pattern and glob.escape(self.home) + word.pattern[1:]
                word = Word(word.raw, self.home + word.text[1:], pattern=pattern)
            if not word.pattern:
                expanded.append(word)
            elif folder is None:
                expanded.append(word._replace(known=False))
            else:
                self.globs_left -= 1
                if self.globs_left < 0:
                    raise _TooLarge
                try:
                    expanded += [word._replace(text=path) for path in self.disk.glob(word.pattern, folder)] or [word]
                except TooManyFiles:
                    expanded.append(word._replace(known=False))
                    self.found.sure = False
        return expanded

    def _touches(self, access: Access, words: list[Word], folder: str | None, descends: Descent = "no") -> list[Touch]:
        self.paths_left -= len(words)
        if self.paths_left < 0:
            raise _TooLarge
        touches = []
        for word in words:
            text = self.home + word.text[1:] if word.from_home else word.text
            if not word.known or (folder is None and not text.startswith("/")):
                touches.append(Touch(access, None, None))
            elif text not in _STREAMS:
                touches.append(Touch.of(access, os.path.join(folder or "/", text), self.disk, descends))
        return touches


def _capped(folders: Folders) -> Folders:
    return folders if len(folders) <= MAX_FOLDERS else frozenset({None})


def _is_as_it_seems(words: list[Word]) -> bool:
    """False for a namesake such as `./ls`, and where a file made in the meantime could pass for a flag."""
    if "/" in words[0].text:
        return False
    return words[0].text not in FLAG_SENSITIVE or not any(word.pattern and word.text[0] in "*?[-" for word in words)
