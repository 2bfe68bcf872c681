"""The search engine that runs ripgrep."""

import os
import re
import time
from collections.abc import Callable

from app.agent.child import Child
from app.agent.tools.base import ToolError
from app.agent.tools.files import as_text
from app.agent.tools.search import MAX_LINE_CHARACTERS, Line, Query, invalid_pattern, with_any_line_break

_ALWAYS = ["--no-config", "--no-messages", "--no-mmap", "--null", "--with-filename"]
_WALK = ["--hidden", "--glob=!.git", "--no-ignore-dot", "--no-ignore-global", "--no-ignore-exclude"]

_PATH = re.compile(rb"([^\0]*)\0")
_COUNT = re.compile(rb"([^\0]*)\0(\d+)\r?\n")
_LINE = re.compile(rb"([^\0]*)\0(\d+)([:-])(.*)\n")


class Ripgrep:
    def __init__(self, program: str, query: Query) -> None:
        self._query = query
        self._argv = [program, *_ALWAYS]
        self._argv += ["--crlf"] * query.crlf + ["--ignore-case"] * query.ignore_case
        self._argv += ["--multiline", "--multiline-dotall"] * query.multiline
        self._argv += ["--regexp", with_any_line_break(query.pattern) if query.crlf else query.pattern]

    async def files(self, root: str, found: dict[str, int], *, count: bool) -> None:
        def take(record: re.Match[bytes]) -> bool:
            found[os.fsdecode(record[1])] = int(record[2]) if count else 1
            return True

        # Given as a type, the names leave .gitignore in force; --glob would override it.
        names = [f"--type-add=wanted:{name}" for name in self._query.names]
        options = [*_WALK, *names, *["--type=wanted"] * bool(names)] if os.path.isdir(root) else ["--text"]
        counting = "--count-matches" if self._query.multiline else "--count"
        mode = counting if count else "--files-with-matches"
        await self._run([*options, mode, "--", root], _COUNT if count else _PATH, take)

    async def lines(self, paths: list[str], take: Callable[[Line], bool]) -> None:
        def take_record(record: re.Match[bytes]) -> bool:
            return take(Line(os.fsdecode(record[1]), int(record[2]), record[3] == b":", as_text(record[4])))

        query = self._query
        options = [
            *("--threads=1", "--text", "--line-number", "--no-heading", "--no-context-separator"),
            *(f"--max-columns={4 * MAX_LINE_CHARACTERS + 4}", "--max-columns-preview"),
            *(f"--before-context={query.before}", f"--after-context={query.after}"),
            *["--only-matching"] * query.only_matching,
        ]
        await self._run([*options, "--", *paths], _LINE, take_record)

    async def _run(
        self, arguments: list[str], shape: re.Pattern[bytes], take: Callable[[re.Match[bytes]], bool]
    ) -> None:
        """Offers each record as it comes, and kills ripgrep once one is declined."""
        unread, errors, wanted = b"", bytearray(), True

        def on_stdout(chunk: bytes) -> None:
            nonlocal unread, wanted
            if not wanted:
                return
            unread, at = unread + chunk, 0
            while wanted and (record := shape.match(unread, at)):
                wanted, at = take(record), record.end()
            unread = unread[at:]
            if not wanted:
                child.kill()

        try:
            child = Child([*self._argv, *arguments], [on_stdout, errors.extend], cwd="/", env={})
        except OSError as error:
            raise ToolError(f"The search could not start: {error.strerror}.") from None
        code = await child.wait(self._query.deadline - time.monotonic())
        if code is None:
            wanted = False
            child.kill()
            raise TimeoutError
        if code == 2 and errors:
            raise invalid_pattern(as_text(errors[:2000]).strip())
        if code > 2 and wanted:
            raise ToolError(f"The search died with code {code}, perhaps for lack of memory. Narrow the path.")
