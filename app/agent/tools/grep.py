"""The Grep tool. It first finds the matching files, in parallel, and then reads only those that the page needs."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Literal

from pydantic import Field

from app.agent.tools.base import BuiltIn, Input, Output, ToolContext, ToolError
from app.agent.tools.file_types import FILE_TYPES
from app.agent.tools.files import is_hidden, shown_path
from app.agent.tools.patterns import MAX_PATTERN_CHARACTERS, Pattern, alternatives
from app.agent.tools.search import MAX_LINE_CHARACTERS, Engine, Line, Query, check_pattern
from app.agent.tools.search_ripgrep import Ripgrep
from app.protocol.base import Json

MAX_SHOWN_CHARACTERS = 60_000
MAX_CONTEXT_LINES = 1000
TIMEOUT_S = 20

_FILES_AT_ONCE = 256
_ONE_GLOB = re.compile(r"(?:\{[^{}]*\}|[^\s,])+")
_SIMPLE_NAME = re.compile(r"[\w.*?-]+")


class GrepInput(Input):
    pattern: str = Field(min_length=1, max_length=10_000)
    path: str | None = Field(None, description="A file or folder. Default: the working directory.")
    glob: str | None = Field(
        None, max_length=MAX_PATTERN_CHARACTERS, description="Only these files, such as *.{ts,tsx}; ! leaves them out."
    )
    type: str | None = Field(None, description="Only this kind of file, such as py, js or rust.")
    output_mode: Literal["files_with_matches", "content", "count"] = "files_with_matches"
    ignore_case: bool = Field(False, alias="-i", description="Ignore case.")
    line_numbers: bool = Field(True, alias="-n", description="Show line numbers.")
    only_matching: bool = Field(False, alias="-o", description="Show only the matching parts.")
    after: int | None = Field(None, alias="-A", ge=0, description="Lines to show after a match.")
    before: int | None = Field(None, alias="-B", ge=0, description="Lines to show before a match.")
    around: int | None = Field(None, alias="-C", ge=0, description="Lines to show on both sides.")
    context: int | None = Field(None, ge=0, description="The same as -C.")
    multiline: bool = Field(False, description="Let the pattern, and its dots, span lines.")
    head_limit: int = Field(250, ge=0, description="The most lines of results; 0 for as many as fit.")
    offset: int = Field(0, ge=0, description="Lines of results to skip.")


class Grep(BuiltIn[GrepInput]):
    name = "Grep"
    description = (
        "Searches inside files for a regular expression, in ripgrep's syntax. Lists the matching files, or with "
        "output_mode their lines (path:line:text) or counts. Skips binary files and those that git ignores."
    )
    input_type = GrepInput
    path_fields = ("path",)
    read_only = True

    async def run(self, given: GrepInput, context: ToolContext) -> Output:
        root = given.path or context.cwd
        in_folder = os.path.isdir(root)
        if not in_folder and not os.path.isfile(root):
            raise ToolError(f"{root} is not a file or folder. Check the path, or leave it out.")
        chosen = _Choice(given, root, context.cwd)
        engine = _engine(_query(given, chosen.names), context)
        page = _Page(given, context)
        found: dict[str, int] = {}
        with page.until_timeout():
            if in_folder or given.output_mode != "content":
                await engine.files(root, found, count=given.output_mode == "count")
            else:
                found[root] = 1
        paths = (path for path in sorted(found) if (not in_folder or chosen.has(path)) and not is_hidden(path, context))
        if given.output_mode == "content":
            with page.until_timeout():
                while not page.full and (batch := list(islice(paths, _FILES_AT_ONCE))):
                    await engine.lines(batch, page.take_line)
        else:
            for path in paths:
                if not page.take(path, f":{found[path]}" if given.output_mode == "count" else ""):
                    break
        return page.output(found)


def _query(given: GrepInput, names: tuple[str, ...]) -> Query:
    check_pattern(given.pattern, multiline=given.multiline)
    around = given.around or given.context or 0
    before, after = (
        0 if given.only_matching else min(around if side is None else side, MAX_CONTEXT_LINES)
        for side in (given.before, given.after)
    )
    deadline = time.monotonic() + TIMEOUT_S
    return Query(given.pattern, given.ignore_case, given.multiline, given.only_matching, before, after, names, deadline)


def _engine(query: Query, context: ToolContext) -> Engine:
    # The run's own PATH is not asked: Grep needs no approval, so it must never run a program from the workspace.
    if program := shutil.which("rg", path=context.places.env.get("PATH", "")):
        return Ripgrep(program, query)
    from app.agent.tools.search_python import PythonSearch

    return PythonSearch(query)


class _Choice:
    """The files that `glob` and `type` ask for."""

    def __init__(self, given: GrepInput, root: str, cwd: str) -> None:
        if given.type and given.type.lower() not in FILE_TYPES:
            raise ToolError(f"The type {given.type} is unknown. Use glob, or one of: {', '.join(FILE_TYPES)}.")
        globs = _ONE_GLOB.findall(given.glob or "")
        wanted = [names for glob in globs if not glob.startswith("!") for names in alternatives(glob)]
        unwanted = [names for glob in globs if glob.startswith("!") for names in alternatives(glob[1:])]
        self._wanted = Pattern(wanted) if wanted else None
        self._unwanted = Pattern(unwanted + [(*names, "**", "*") for names in unwanted]) if unwanted else None
        self._bases = {os.path.join(root, ""), os.path.join(cwd, "")}
        last_names = tuple(names[-1] for names in wanted)
        self.names = last_names if all(map(_SIMPLE_NAME.fullmatch, last_names)) else ()
        """Lets the engine skip most other files unread."""
        if given.type:
            self.names = FILE_TYPES[given.type.lower()]

    def has(self, path: str) -> bool:
        """A glob with a slash may start at the searched folder or at the working directory."""
        spellings = [path.removeprefix(base) for base in self._bases if path.startswith(base)]
        if self._unwanted and self._unwanted.matches(min(spellings, key=len)):
            return False
        return not self._wanted or any(map(self._wanted.matches, spellings))


class _Page:
    """The part of the results that `offset` and `head_limit` ask for."""

    def __init__(self, given: GrepInput, context: ToolContext) -> None:
        self._given, self._context = given, context
        self._rows: list[str] = []
        self._paths: dict[str, None] = {}
        self._seen = self._characters = 0
        self._last: Line | None = None
        self._timed_out = self.full = False

    @contextmanager
    def until_timeout(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            self._timed_out = True

    def take(self, path: str, rest: str, *, apart: bool = False) -> bool:
        """Returns whether there was room."""
        given = self._given
        if self._seen >= given.offset:
            row = shown_path(path, self._context) + rest
            self._characters += len(row) + 1
            if self._characters > MAX_SHOWN_CHARACTERS or 0 < given.head_limit <= self._seen - given.offset:
                self.full = True
                return False
            self._rows += ["--", row] if apart and self._rows else [row]
            self._paths[path] = None
        self._seen += 1
        return True

    def take_line(self, line: Line) -> bool:
        given, last, self._last = self._given, self._last, line
        text = line.text.removesuffix("\r")
        if given.only_matching and not text:
            return True
        if len(text) > MAX_LINE_CHARACTERS:
            text = text[:MAX_LINE_CHARACTERS] + " [line cut; -o shows just the matches]"
        mark = ":" if line.matches else "-"
        gap = last is not None and (last.path, last.number + 1) != (line.path, line.number)
        with_context = bool(given.before or given.after or given.around or given.context) and not given.only_matching
        number = f"{line.number}{mark}" if given.line_numbers else ""
        return self.take(line.path, f"{mark}{number}{text}", apart=gap and with_context)

    def output(self, counts: dict[str, int]) -> Output:
        text = "\n".join(self._rows)
        names = [shown_path(path, self._context) for path in self._paths]
        data: Json = {"mode": self._given.output_mode, "filenames": names, "numFiles": len(names)}
        if self._given.output_mode == "content":
            data |= {"content": text, "numLines": len(self._rows)}
        elif self._given.output_mode == "count":
            data |= {"content": text, "numMatches": sum(counts[path] for path in self._paths)}
        if self._timed_out:
            remark = (
                f"(The search was stopped unfinished after {TIMEOUT_S} s. Narrow the path or simplify the pattern.)"
            )
        elif self.full:
            remark = f"(There is more. Go on with offset {self._seen}, or narrow the search.)"
        elif not text:
            remark = f"The results end at offset {self._seen}." if self._seen else "No matches."
        else:
            remark = ""
        return Output("\n".join(filter(None, [text, remark])), data, is_error=self._timed_out and not text)
