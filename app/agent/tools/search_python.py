"""The search engine for machines without ripgrep. It is imported only there.

It uses `regex` because, unlike `re`, that can give up at a deadline and lets other threads run meanwhile.
"""

import asyncio
import codecs
import io
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

import regex
from pathspec import GitIgnoreSpec

from app.agent.tools.base import ToolError
from app.agent.tools.files import as_text, open_regular
from app.agent.tools.patterns import Pattern
from app.agent.tools.search import MAX_LINE_CHARACTERS, Line, Query, invalid_pattern

_BLOCK = 1 << 16

Ignores = tuple[tuple[str, GitIgnoreSpec], ...]
"""The .gitignore files in force, each with its folder, nearest first."""


class PythonSearch:
    def __init__(self, query: Query) -> None:
        self._query, self._deadline = query, query.deadline
        flags = regex.MULTILINE | regex.IGNORECASE * query.ignore_case | regex.DOTALL * query.multiline
        try:
            self._regex = regex.compile(query.pattern, flags)
        except (regex.error, RecursionError) as error:
            raise invalid_pattern(str(error)) from None

    async def files(self, root: str, found: dict[str, int], *, count: bool) -> None:
        def search() -> None:
            in_folder = os.path.isdir(root)
            for path in self._walk(root) if in_folder else [root]:
                total = 0
                for block in self._blocks(path, skip_binary=in_folder):
                    total += len(self._hits(block))
                    if total and not count:
                        break
                if total:
                    found[path] = total

        await self._in_thread(search)

    async def lines(self, paths: list[str], take: Callable[[Line], bool]) -> None:
        await self._in_thread(lambda: all(take(line) for path in paths for line in self._lines(path)))

    async def _in_thread(self, work: Callable[[], object]) -> None:
        try:
            await asyncio.to_thread(work)
        except asyncio.CancelledError:
            self._deadline = 0
            raise

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def _walk(self, root: str) -> Iterator[str]:
        names = Pattern([(name,) for name in self._query.names or ["*"]])
        wanted = names.files(names.start).match
        pending = [(root, _sparing(root, _ignores_above(root)))]
        while pending:
            self._time_left()
            folder, above = pending.pop()
            ignores = _ignores_in(folder, above)
            try:
                entries = list(os.scandir(folder))
            except OSError:  # It has gone, or may not be listed.
                continue
            for entry in entries:
                if entry.name == ".git":
                    continue
                if entry.is_dir(follow_symlinks=False) and not _is_ignored(entry.path + "/", ignores):
                    pending.append((entry.path, ignores))
                elif (
                    entry.is_file(follow_symlinks=False) and wanted(entry.name) and not _is_ignored(entry.path, ignores)
                ):
                    yield entry.path

    def _blocks(self, path: str, *, skip_binary: bool) -> Iterator[str]:
        """Runs of whole lines. A multiline search needs the file as one."""
        self._time_left()
        try:
            with io.BufferedReader(open_regular(path)[0]) as file:
                utf16 = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
                text = io.TextIOWrapper(file, "utf-16" if utf16 else "utf-8-sig", "replace", newline="\n")
                while block := text.read(-1 if self._query.multiline else _BLOCK):
                    if skip_binary and "\0" in block:
                        return
                    block += text.readline()
                    yield block.replace("\r\n", "\n") if self._query.crlf else block
        except (OSError, ToolError):  # It has gone, or may not be read.
            return

    def _hits(self, block: str) -> list[tuple[int, str]]:
        """Each matching line, or in a multiline search each match, with the index of its first line in the block."""
        if self._query.multiline:
            hits, index, at = [], 0, 0
            for match in self._matches(block):
                if match.start() < len(block) or not block.endswith("\n"):
                    index, at = index + block.count("\n", at, match.start()), match.start()
                    hits.append((index, match[0]))
            return hits
        if not self._regex.search(block, timeout=self._time_left(), concurrent=True):
            return []
        lines = enumerate(_split(block))
        return [(index, line) for index, line in lines if self._regex.search(line, timeout=self._time_left())]

    def _matches(self, text: str) -> Iterator[regex.Match[str]]:
        return self._regex.finditer(text, timeout=self._time_left(), concurrent=True)

    def _lines(self, path: str) -> Iterator[Line]:
        query, first, after_left = self._query, 1, 0
        before: deque[Line] = deque(maxlen=query.before)
        for block in self._blocks(path, skip_binary=False):
            hits, lines = self._hits(block), _split(block)
            if query.only_matching:
                for index, hit in hits:
                    for text in [hit] if query.multiline else (match[0] for match in self._matches(hit)):
                        parts = enumerate(_split(text), first + index)
                        yield from (_line(path, number, True, part) for number, part in parts)
            else:
                matching = {index + offset for index, hit in hits for offset in range(len(_split(hit)))}
                for index in range(0 if hits or after_left else max(len(lines) - query.before, 0), len(lines)):
                    line = _line(path, first + index, index in matching, lines[index])
                    if line.matches or after_left:
                        yield from (*before, line)
                        before.clear()
                        after_left = query.after if line.matches else after_left - 1
                    else:
                        before.append(line)
            first += len(lines)


def _split(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def _line(path: str, number: int, matches: bool, text: str) -> Line:
    return Line(path, number, matches, text[: MAX_LINE_CHARACTERS + 2].replace("\0", "\ufffd"))


def _ignores_above(folder: str) -> Ignores | None:
    parent = os.path.dirname(folder)
    return None if parent == folder else _ignores_in(parent, _ignores_above(parent))


def _sparing(root: str, ignores: Ignores | None) -> Ignores | None:
    """Without the rules that cover the folder itself: one that was asked for by name is searched."""
    return ignores and tuple(
        (
            folder,
            GitIgnoreSpec([rule for rule in rules.patterns if not rule.match_file(f"{root.removeprefix(folder)}/")]),
        )
        for folder, rules in ignores
    )


def _ignores_in(folder: str, above: Ignores | None) -> Ignores | None:
    """None outside a git repository, where .gitignore means nothing."""
    ignores = () if os.path.exists(os.path.join(folder, ".git")) else above
    if ignores is not None:
        with suppress(OSError, ToolError), open_regular(os.path.join(folder, ".gitignore"))[0] as file:
            rules = [rule for rule in as_text(file.readall()).splitlines() if _is_valid(rule)]
            return ((os.path.join(folder, ""), GitIgnoreSpec.from_lines(rules)), *ignores)
    return ignores


def _is_valid(rule: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([rule])
    except ValueError:
        return False
    return True


def _is_ignored(path: str, ignores: Ignores | None) -> bool:
    for folder, rules in ignores or ():
        if (verdict := rules.check_file(path.removeprefix(folder)).include) is not None:
            return verdict
    return False
