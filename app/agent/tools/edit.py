"""The Edit tool."""

import re
from bisect import bisect_left

from pydantic import Field

from app.agent.tools.base import BuiltIn, Input, Output, ToolContext, ToolError
from app.agent.tools.files import MAX_FILE_BYTES, Change
from app.agent.tools.near_miss import explain_miss
from app.agent.tools.notebook import parse_notebook
from app.protocol.base import Json


class EditInput(Input):
    file_path: str = Field(min_length=1)
    old_string: str = Field(description="The exact text to replace, without Read's line numbers.")
    new_string: str
    replace_all: bool = Field(False, description="Replace every match.")


class Edit(BuiltIn[EditInput]):
    name = "Edit"
    description = (
        "Replaces text in a file that you have read. old_string must match exactly, indentation included, and only "
        "once unless replace_all is set. The file keeps its line endings."
    )
    input_type = EditInput
    path_fields = ("file_path",)

    def foresee(self, checked: Json, context: ToolContext) -> None:
        _planned(EditInput(**checked), context)

    async def run(self, given: EditInput, context: ToolContext) -> Output:
        path, old, new = given.file_path, given.old_string, given.new_string
        change, edited, count = _planned(given, context)
        change.save(edited)
        return Output(
            f"Edited {path}." if count == 1 else f"Edited {path}: {count} replacements.",
            {"filePath": path, "oldString": old, "newString": new, "replaceAll": given.replace_all},
        )


def _planned(given: EditInput, context: ToolContext) -> tuple[Change, str, int]:
    path, old, new = given.file_path, given.old_string, given.new_string
    if old == new:
        raise ToolError("old_string and new_string are the same, so there is nothing to change.")
    change = Change(path, context)
    text = change.text() if old or change.exists else ""
    if path.endswith(".ipynb") and parse_notebook(text):
        raise ToolError(f"{path} is a notebook. Change its cells with NotebookEdit.")
    return change, *_edited(text, old, new, given.replace_all)


def _edited(text: str, old: str, new: str, replace_all: bool) -> tuple[str, int]:
    if not old:
        if text:
            raise ToolError("old_string is empty. Give the text to replace, or replace the whole file with Write.")
        return new, 1
    # Read shows CRLF as LF, so that is what is matched, unless old_string spells out its line endings.
    as_read = text if "\r" in old or "\r" not in text else text.replace("\r\n", "\n")
    first = as_read.find(old)
    if first < 0:
        raise ToolError(explain_miss(as_read, old))
    if not replace_all and (second := as_read.find(old, first + 1)) >= 0:
        lines = [as_read.count("\n", 0, start) + 1 for start in (first, second)]
        raise ToolError(
            f"old_string matches {max(as_read.count(old), 2)} times, first at lines {lines[0]} and {lines[1]}. "
            "Add surrounding text to single one out, or set replace_all."
        )
    count = as_read.count(old) if replace_all else 1
    if len(text) + count * (len(new) - len(old)) > MAX_FILE_BYTES:
        raise ToolError(f"The file would grow past {MAX_FILE_BYTES >> 20} MiB. Check old_string and replace_all.")
    if len(as_read) == len(text):
        return text.replace(old, new, count), count
    return _keeping_line_endings(text, as_read, old, new.replace("\r\n", "\n")), count


def _keeping_line_endings(text: str, as_read: str, old: str, new: str) -> str:
    """Replaces each match in a file with CRLF. New lines end like the line they go into; all others stay as is."""
    crlfs = [match.start() - index for index, match in enumerate(re.finditer("\r\n", text))]
    same_start = _shared_length(old, new)
    same_end = _shared_length(old[same_start:][::-1], new[same_start:][::-1])
    middle = new[same_start : len(new) - same_end]
    last_break = text.rfind("\n")
    parts, done, line_break = [], 0, -1
    found = as_read.find(old)
    while found >= 0:
        start, end = (at + bisect_left(crlfs, at) for at in (found + same_start, found + len(old) - same_end))
        if line_break < min(start, last_break):
            line_break = text.find("\n", min(start, last_break))
        ending = "\r\n" if text.endswith("\r", 0, line_break) else "\n"
        parts += [text[done:start], middle.replace("\n", ending)]
        done, found = end, as_read.find(old, found + len(old))
    return "".join([*parts, text[done:]])


def _shared_length(one: str, other: str) -> int:
    shortest = min(len(one), len(other))
    return next((index for index in range(shortest) if one[index] != other[index]), shortest)
