"""Bounded reading of a project's files, and the warnings about them."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic import ValidationError

from app.protocol.base import clean
from app.protocol.cell import Places
from app.protocol.options import RunWarning

MAX_FILE_BYTES = 1 << 20
MAX_TOTAL_BYTES = 32 << 20
MAX_FILES = 5000
MAX_FOLDERS = 5000
MAX_WARNINGS = 200


class FileError(Exception):
    """Why a file, or a part of one, cannot be used: a clause that can follow a colon."""


@dataclass(frozen=True)
class Source:
    """A folder that may hold `agents`, `skills` and `commands`."""

    folder: str
    plugin: str | None = None

    def qualify(self, name: str) -> str:
        return f"{self.plugin}:{name}" if self.plugin else name

    @property
    def variables(self) -> dict[str, str]:
        return {"CLAUDE_PLUGIN_ROOT": self.folder} if self.plugin else {}


def fold(name: str) -> str:
    """A name without its case and separators, so that `maxTurns`, `max_turns` and `Max-Turns` are one."""
    return re.sub(r"[\s_-]", "", name).casefold()


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class Files:
    def __init__(self, places: Places, hidden: Callable[[str], bool]) -> None:
        self.places = places
        self.hidden = hidden
        self.warnings: list[RunWarning] = []
        self._bytes = self._files = self._folders = 0

    def label(self, path: str) -> str:
        """A path as its owner knows it, the same on every node."""
        if within(path, self.places.workspace):
            path = os.path.relpath(path, self.places.workspace)
        elif within(path, self.places.home):
            path = "~/" + os.path.relpath(path, self.places.home)
        return clean(path)

    def warn(self, code: str, path: str, message: str) -> None:
        if len(self.warnings) == MAX_WARNINGS:
            code, message = "too_many_warnings", "Later warnings about the project's files are left out."
        warning = RunWarning(code=code, field=self.label(path), message=clean(message[:600]))
        if len(self.warnings) <= MAX_WARNINGS and warning not in self.warnings:
            self.warnings.append(warning)

    @contextmanager
    def skipping(self, path: str, part: str | None = None) -> Iterator[None]:
        """Turns a fault in a file, or in the named part of it, into a warning."""
        try:
            yield
        except (FileError, ValidationError) as error:
            code = "entry_skipped" if part else "file_skipped"
            self.warn(code, path, f"{part or 'The file'} was skipped: {_reason(error)}.")

    def read(self, path: str) -> str:
        real = self._resolve(path)
        if self.hidden(path) or self.hidden(real):
            raise FileError("a Read deny rule covers it")
        # Opening a named pipe would wait for ever.
        if not os.path.isfile(real):
            raise FileError("it is not a regular file")
        try:
            self._count(os.path.getsize(real))
            with open(real, encoding="utf-8-sig") as file:
                text = file.read(MAX_FILE_BYTES)
        except OSError as error:
            raise FileError(f"it cannot be read ({error.strerror})") from None
        except UnicodeDecodeError:
            raise FileError("it is not UTF-8 text; save it as UTF-8") from None
        if "\0" in text:
            raise FileError("it holds NUL bytes; save it as UTF-8 text")
        return text

    def find(self, folder: str, *names: str) -> str | None:
        """The path of folder/name/..., in whichever letter case it was saved."""
        for name in names:
            if not os.path.lexists(os.path.join(folder, name)):
                name = next((entry for entry in self.entries(folder) if entry.casefold() == name.casefold()), "")
                if not name:
                    return None
            folder = os.path.join(folder, name)
        return folder

    def entries(self, folder: str) -> list[str]:
        if not os.path.isdir(folder):
            return []
        with self.skipping(folder, "The folder"):
            try:
                return sorted(name for name in os.listdir(self._resolve(folder)) if name == clean(name))
            except OSError as error:
                raise FileError(f"it cannot be read ({error.strerror})") from None
        return []

    def markdown(self, top: str | None) -> Iterator[str]:
        """The Markdown files at or below a path, in a fixed order."""
        pending, seen = [top] if top else [], set()
        while pending:
            path = pending.pop()
            if not os.path.isdir(path):
                if path.casefold().endswith(".md"):
                    yield path
            elif (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                self._folders += 1
                if self._folders > MAX_FOLDERS:
                    self.warn("entry_skipped", path, f"Folders past the first {MAX_FOLDERS:,} were skipped.")
                    return
                pending += [os.path.join(path, name) for name in reversed(self.entries(path)) if name[0] != "."]

    def _resolve(self, path: str) -> str:
        real = os.path.realpath(path)
        if not any(within(real, os.path.realpath(root)) for root in (self.places.workspace, self.places.home)):
            raise FileError("it lies outside the workspace and the session's home")
        return real

    def _count(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise FileError(f"it is over {MAX_FILE_BYTES >> 20} MiB")
        if self._files >= MAX_FILES or self._bytes + size > MAX_TOTAL_BYTES:
            raise FileError(f"a project may load {MAX_FILES:,} files and {MAX_TOTAL_BYTES >> 20} MiB in all")
        self._files += 1
        self._bytes += size


def _reason(error: FileError | ValidationError) -> str:
    if isinstance(error, ValidationError):
        return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
    return str(error).rstrip(".")
