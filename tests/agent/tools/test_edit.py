import random

import pytest

from app.agent.tools.base import ToolError
from app.agent.tools.edit import Edit
from app.agent.tools.read import Read

pytestmark = pytest.mark.anyio


@pytest.fixture
def edit(call, workspace):
    async def edit(data, old, new, **more):
        (workspace / "a").write_bytes(data)
        await call(Read(), file_path="a")
        await call(Edit(), file_path="a", old_string=old, new_string=new, **more)
        return (workspace / "a").read_bytes()

    return edit


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"x = 1 # note\ny\n", " # note", "", b"x = 1\ny\n"),
        (b"a.*b", ".*", r"\1$& ", rb"a\1$& b"),
        (b"a\r\nb\r\nc\n", "a\nb", "a\nx", b"a\r\nx\r\nc\n"),
        (b"a\r\nb\nc\r\nd", "a\nb\nc\nd", "a\nb\nx\ny\nd", b"a\r\nb\nx\r\ny\r\nd"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "a", "a\r\nx", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "a\n", "", b"b\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"\xef\xbb\xbfa\n", "a", "é", b"\xef\xbb\xbf\xc3\xa9\n"),
        (b"", "", "first", b"first"),
    ],
)
async def test_only_the_match_changes(edit, before, old, new, after):
    assert await edit(before, old, new) == after


async def test_a_crlf_file_is_edited_like_its_lf_twin(edit):
    rng = random.Random(1)
    for _ in range(200):
        text, new = ("".join(rng.choices("ab\n", k=length)) for length in (12, rng.randrange(5)))
        text += "\n" + rng.choice(["", "a"])
        old = text[(start := rng.randrange(12)) : start + rng.randint(1, 4)]
        if old != new:
            edited = await edit(text.replace("\n", "\r\n").encode(), old, new, replace_all=True)
            assert edited == text.replace(old, new).replace("\n", "\r\n").encode()


@pytest.mark.parametrize(
    ("before", "old", "cause"),
    [
        (b"cat\ndog\ncat\n", "cat", "2 times, first at lines 1 and 3"),
        (b"aaa", "aa", "2 times"),
        (b"new", "new", "the same"),
        (b"a", "", "is empty"),
        (b"x=1\n# \x99\n", "x=1", "not UTF-8"),
        (b"all:\n\tcc a.c\n", "all:\n    cc a.c", "Line 2 is indented by 1 tab, but old_string has 4 spaces"),
        (b"all:\n\tcc a.c\n", "\t\tcc a.c", "indented by 1 tab, but old_string has 2 tabs"),
        (b"a = 1 \nb\n", "a = 1\nb", "Line 1 is 'a = 1 ', not 'a = 1'"),
        (b"a\nb\n", "1\ta\n2\tb", "Leave out the number"),
        (b"x\ntotal = price * count\n", "total = price * amount", r"nearest text:\n2\ttotal = price \* count"),
        (b"a\n", "zebra", "nor is anything like it"),
        (b"a\n", "\n\n", "not in the file"),
    ],
)
async def test_a_refused_edit_names_its_cause_and_changes_nothing(edit, workspace, before, old, cause):
    with pytest.raises(ToolError, match=cause):
        await edit(before, old, "new")
    assert (workspace / "a").read_bytes() == before


async def test_a_missing_file_is_made_only_by_an_empty_old_string(call, workspace):
    with pytest.raises(ToolError, match="does not exist"):
        await call(Edit(), file_path="a", old_string="x", new_string="y")
    await call(Edit(), file_path="a", old_string="", new_string="x")
    await call(Edit(), file_path="a", old_string="x", new_string="y")
    assert (workspace / "a").read_text() == "y"


async def test_reading_part_of_a_large_file_allows_an_edit(call, workspace):
    (workspace / "a").write_text("first\n" + "more\n" * 200_000)
    read = await call(Read(), file_path="a", limit=1)
    assert read.data["file"]["totalLines"] == 200_001
    await call(Edit(), file_path="a", old_string="first", new_string="1st")
    assert (workspace / "a").read_text() == "1st\n" + "more\n" * 200_000
