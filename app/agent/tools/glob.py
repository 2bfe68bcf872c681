"""The Glob tool."""

import asyncio
import os
import re
import time
from collections import deque
from collections.abc import Iterator

from pydantic import Field

from app.agent.tools.base import BuiltIn, Input, Output, ToolContext, ToolError
from app.agent.tools.files import is_hidden, shown_path
from app.agent.tools.patterns import MAX_PATTERN_CHARACTERS, Pattern, alternatives
from app.protocol.base import Json

MAX_FILES = 100
TIMEOUT_S = 20

_SLICE_S = 0.005
"""How long the walk runs before the run's other work gets a turn."""
_LEADS_OUT = re.compile(r"/|~/|(?:[^*?\[{]*/)?\.\./")


class GlobInput(Input):
    pattern: str = Field(min_length=1, max_length=MAX_PATTERN_CHARACTERS)
    path: str | None = Field(None, description="The folder to search. Default: the working directory.")


class Glob(BuiltIn[GlobInput]):
    name = "Glob"
    description = (
        "Finds files by a pattern such as src/**/*.{ts,tsx}. A pattern with no slash matches at any depth; ./* lists "
        f"one folder's files. Includes hidden and ignored files. Gives up to {MAX_FILES}, the least deep first."
    )
    input_type = GlobInput
    path_fields = ("path",)
    read_only = True

    def check(self, given: Json, context: ToolContext) -> Json:
        checked = super().check(given, context)
        pattern = checked["pattern"]
        if not _LEADS_OUT.match(pattern):
            return checked
        # Permission rules judge `path`, so it has to say where the search really goes.
        folder = re.split(r"[*?\[{]", pattern)[0].rpartition("/")[0] + "/"
        path = folder if folder.startswith("~/") else os.path.join(checked.get("path") or context.cwd, folder)
        return super().check({"pattern": "./" + pattern.removeprefix(folder), "path": path}, context)

    async def run(self, given: GlobInput, context: ToolContext) -> Output:
        root = given.path or context.cwd
        if not os.path.isdir(root):
            raise ToolError(f"{root} is not a folder. Give an existing folder as path, or leave it out.")
        found: list[str] = []
        remark = ""
        started = paused = time.monotonic()
        for paths in _walk(root, Pattern(alternatives(given.pattern)), with_git=".git/" in given.pattern):
            for path in paths:
                if len(found) <= MAX_FILES and not is_hidden(path, context):
                    found.append(shown_path(path, context))
            if len(found) > MAX_FILES:
                remark = f"(Only the first {MAX_FILES} files are shown. Narrow the pattern or the path.)"
                break
            if (now := time.monotonic()) - paused > _SLICE_S:
                if now - started > TIMEOUT_S:
                    remark = f"(The search was stopped after {TIMEOUT_S} s. Narrow the path.)"
                    break
                await asyncio.sleep(0)
                paused = time.monotonic()
        del found[MAX_FILES:]
        return Output(
            "\n".join(filter(None, [*found, remark])) or "No files match.",
            {"filenames": found, "numFiles": len(found), "truncated": bool(remark)},
        )


def _walk(root: str, pattern: Pattern, *, with_git: bool) -> Iterator[list[str]]:
    """The matching files of each folder in turn, level by level. Links to folders are not followed."""
    pending = deque([(root, pattern.start)])
    while pending:
        folder, here = pending.popleft()
        wanted = pattern.files(here).match
        folders, paths = [], []
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.name)
                    elif wanted(entry.name) and (not entry.is_symlink() or os.path.isfile(entry)):
                        paths.append(entry.path)
        except OSError:  # It has gone, or may not be listed.
            continue
        for name in sorted(folders):
            if (name != ".git" or with_git) and (inside := pattern.enter(here, name)):
                pending.append((os.path.join(folder, name), inside))
        yield sorted(paths)
