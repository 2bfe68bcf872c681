"""The Read tool."""

import asyncio
import codecs
import io
import os
import re
from typing import BinaryIO

from pydantic import Field

from app.agent import media
from app.agent.tools import files
from app.agent.tools.base import BuiltIn, Input, Output, ToolContext, ToolError
from app.agent.tools.notebook import parse_notebook, render_notebook
from app.protocol.base import text_block

MAX_WHOLE_BYTES = 256 << 10
"""A larger file is read only by range."""
MAX_SHOWN = 90_000
"""In bytes of the file and in characters of the result: about 25,000 tokens."""
MAX_PAGES = 20

_CHUNK = 1 << 18
_SNIFFED_BYTES = 8192


class ReadInput(Input):
    file_path: str = Field(min_length=1)
    offset: int | None = Field(None, ge=0, description="The first line to show, counted from 1.")
    limit: int | None = Field(None, ge=1, description="How many lines to show.")
    pages: str | None = Field(None, description=f'For a PDF: "3" or "1-5", at most {MAX_PAGES} pages.')


class Read(BuiltIn[ReadInput]):
    name = "Read"
    description = (
        "Shows a text file, image, PDF or Jupyter notebook. Each line of text comes after its number and one tab, "
        "which are not part of the file. For a long file, give offset and limit."
    )
    input_type = ReadInput
    path_fields = ("file_path",)
    read_only = True

    async def run(self, given: ReadInput, context: ToolContext) -> Output:
        with files.explained("read", given.file_path):
            file, status = files.open_regular(given.file_path)
            with file:
                if status.st_size > MAX_WHOLE_BYTES:
                    output, digest = await asyncio.to_thread(_read, given, file, status, context)
                else:
                    output, digest = _read(given, file, status, context)
        files.remember(os.path.realpath(given.file_path), digest, context)
        return output


def _read(given: ReadInput, file: io.FileIO, status: os.stat_result, context: ToolContext) -> tuple[Output, str]:
    path = given.file_path
    head = os.pread(file.fileno(), _SNIFFED_BYTES, 0)
    kind = media.media_type(head)
    hold = status.st_size <= MAX_WHOLE_BYTES or kind is not None or path.endswith(".ipynb")
    data, digest = files.contents(file, status, hold=hold)
    if kind:
        try:
            if data is None:
                raise ValueError(f"it is over {files.MAX_FILE_BYTES >> 20} MiB")
            return _pdf(given, data) if kind == media.PDF else _image(path, data), digest
        except ValueError as error:
            raise ToolError(f"{path} cannot be shown: {error}. Convert or inspect it with Bash.") from None
    if data and path.endswith(".ipynb") and (notebook := parse_notebook(data)):
        return _text(given, io.BytesIO(render_notebook(notebook).encode()), whole=True), digest
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ToolError(f"{path} is UTF-16, and Read takes UTF-8. See it with Bash: iconv -f UTF-16 -t UTF-8.")
    # A command's saved output is meant for reading, whatever it printed.
    saved_output = path.startswith(context.places.outputs + "/")
    if b"\0" in head and not saved_output:
        raise ToolError(f"{path} is a binary file, which Read cannot show. Inspect or replace it with Bash.")
    if status.st_size > MAX_WHOLE_BYTES and given.offset is None and given.limit is None and not saved_output:
        raise ToolError(
            f"{path} has {status.st_size:,} bytes, too many to read whole. "
            "Give offset and limit, or find the part that you need with Grep."
        )
    stream = file if data is None else io.BytesIO(data)
    return _text(given, stream, whole=status.st_size <= files.MAX_FILE_BYTES), digest


def _text(given: ReadInput, stream: BinaryIO, *, whole: bool) -> Output:
    """`whole` says that the stream is small enough for all its lines to be counted."""
    first = given.offset or 1
    total = _count_lines(stream) if whole else None
    _seek_line(stream, first)
    window = stream.read(MAX_SHOWN)
    more = bool(stream.read(1))
    text = files.as_text(window.removeprefix(codecs.BOM_UTF8) if first == 1 else window)
    lines = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
    cut_line = more and len(lines) == 1
    if not cut_line and (more or not lines[-1]):
        lines.pop()
    shown = "\n".join([f"{number}\t{line}" for number, line in enumerate(lines[: given.limit], first)])
    if len(shown) > MAX_SHOWN and (end := shown.rfind("\n", 0, MAX_SHOWN)) > 0:
        shown = shown[:end]
    count = shown.count("\n") + 1 if shown else 0
    if not count:
        length = "" if total is None else f": the last is line {total}"
        shown = "(The file is empty.)" if first == 1 else f"(The file has no line {first}{length}.)"
    elif cut_line:
        shown += f"\n\n(Line {first} is cut here. See the rest of it with Bash, or go on with offset {first + 1}.)"
    elif count != given.limit and (more or count < len(lines)):
        of_total = "" if total is None else f" of {total}"
        shown += f"\n\n(Cut after line {first + count - 1}{of_total}. Go on with offset {first + count}.)"
    summary = {"filePath": given.file_path, "startLine": first, "numLines": count, "totalLines": total}
    with_text = summary | {"content": "\n".join([*lines[:count], ""])}
    return Output(shown, {"type": "text", "file": summary}, for_hooks={"type": "text", "file": with_text})


def _count_lines(stream: BinaryIO) -> int:
    stream.seek(0)
    count, unfinished = 0, False
    while chunk := stream.read(_CHUNK):
        count, unfinished = count + chunk.count(b"\n"), not chunk.endswith(b"\n")
    return count + unfinished


def _seek_line(stream: BinaryIO, number: int) -> None:
    stream.seek(0)
    to_skip = number - 1
    while to_skip and (chunk := stream.read(_CHUNK)):
        if (count := chunk.count(b"\n")) >= to_skip:
            stream.seek(-len(chunk.split(b"\n", to_skip)[-1]), os.SEEK_CUR)
            return
        to_skip -= count


def _image(path: str, data: bytes) -> Output:
    block = media.image_block(data)
    summary = {"filePath": path, "type": block["source"]["media_type"], "originalSize": len(data)}
    return Output([block], {"type": "image", "file": summary})


def _pdf(given: ReadInput, data: bytes) -> Output:
    total = media.page_count(data)
    asked = re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", given.pages or f"1-{total}")
    first, last = (int(asked[1]), min(int(asked[2] or asked[1]), total)) if asked else (0, 0)
    if not 1 <= first <= last < first + MAX_PAGES:
        raise ToolError(
            f"{given.file_path} has {total} pages. Give up to {MAX_PAGES} of them in pages, "
            f'such as "1-{min(total, MAX_PAGES)}".'
        )
    block = media.pdf_block(data if (first, last) == (1, total) else media.pdf_pages(data, first, last))
    return Output(
        [text_block(f"Pages {first}-{last} of {total}."), block],
        {"type": "pdf", "file": {"filePath": given.file_path, "originalSize": len(data)}},
    )
