import base64
import io
import os
import re

import pytest
from PIL import Image
from pypdf import PdfReader, PdfWriter

from app.agent.tools import files
from app.agent.tools.base import ToolError
from app.agent.tools.read import Read

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("data", "given", "shown"),
    [
        (b"a\n\tb\n", {}, "1\ta\n2\t\tb"),
        (b"\xef\xbb\xbfa\r\n\r\nb", {}, "1\ta\n2\t\n3\tb"),
        (b"caf\xe9\x0cx\n", {}, "1\tcaf\ufffd\x0cx"),
        (b"a\nb\nc\nd\n", {"offset": 2, "limit": 2}, "2\tb\n3\tc"),
        (b"a\nb\n", {"offset": 0, "limit": 1}, "1\ta"),
        (b"a\nb\n", {"offset": 3}, "(The file has no line 3: the last is line 2.)"),
        (b"a\nb", {"offset": 3}, "(The file has no line 3: the last is line 2.)"),
        (b"", {}, "(The file is empty.)"),
    ],
)
async def test_lines_are_numbered(call, workspace, data, given, shown):
    (workspace / "a").write_bytes(data)
    assert (await call(Read(), file_path="a", **given)).content == shown


@pytest.mark.parametrize("held_bytes", [files.MAX_FILE_BYTES, 1000])
async def test_following_the_offsets_gives_every_line_once(call, workspace, monkeypatch, held_bytes):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", held_bytes)
    lines = [f"row {number} é" for number in range(40_000)]
    (workspace / "a").write_text("\n".join(lines))
    seen, offset = [], 1
    while offset:
        text, _, remark = (await call(Read(), file_path="a", offset=offset)).content.partition("\n\n")
        assert len(text) <= 90_000
        seen += [line.split("\t")[1] for line in text.split("\n")]
        offset = remark and int(re.search(r"offset (\d+)", remark)[1])
    assert seen == lines


async def test_an_endless_line_is_cut(call, workspace):
    (workspace / "a").write_text("x" * 1_000_000)
    content = (await call(Read(), file_path="a", limit=1)).content
    assert len(content) < 91_000
    assert "Line 1 is cut" in content


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "does not exist"),
        (os.mkdir, "is a folder"),
        (os.mkfifo, "pipe"),
        (lambda path: path.symlink_to("/dev/zero"), "device"),
        (lambda path: path.symlink_to(path), "symbolic links"),
        (lambda path: path.write_bytes(b"\x7fELF\0"), "binary"),
        (lambda path: path.write_text("hello", "utf-16"), "UTF-16"),
        (lambda path: path.write_text("x\n" * 200_000), "offset and limit"),
        (lambda path: path.write_bytes(b"\x89PNG\r\n\x1a\n"), "damaged"),
    ],
)
async def test_what_cannot_be_shown_is_refused_with_its_cause(call, workspace, make, cause):
    make(workspace / "a")
    with pytest.raises(ToolError, match=cause):
        await call(Read(), file_path="a")


async def test_an_image_is_known_by_its_bytes_and_kept_out_of_the_data(call, workspace):
    Image.new("RGB", (2, 2)).save(workspace / "a.png", "JPEG")
    output = await call(Read(), file_path="a.png")
    [block] = output.content
    assert block["source"]["media_type"] == "image/jpeg"
    assert block["source"]["data"] not in str(output.data)


async def test_a_long_pdf_is_read_by_pages(call, workspace):
    writer = PdfWriter()
    for width in range(1, 31):
        writer.add_blank_page(width, 10)
    writer.write(workspace / "a.pdf")
    for pages in (None, "1-21", "31", "0", "3-2", "x"):
        with pytest.raises(ToolError, match="has 30 pages"):
            await call(Read(), file_path="a.pdf", pages=pages)
    _, document = (await call(Read(), file_path="a.pdf", pages="29 - 40")).content
    part = PdfReader(io.BytesIO(base64.b64decode(document["source"]["data"])))
    assert [page.mediabox.width for page in part.pages] == [29, 30]
