import os
import shutil
import tracemalloc
from dataclasses import replace

import msgspec
import pytest

from app.agent.tools import grep as grep_module
from app.agent.tools.base import ToolError
from app.agent.tools.grep import Grep

pytestmark = pytest.mark.anyio

FILES = {
    ".git/HEAD": b"needle\n",
    ".gitignore": b"out/\r\n*.log\n!keep.log\n\\\n",
    ".hidden": b"needle\n",
    "out/built.py": b"needle\n",
    "src/a.log": b"needle\n",
    "src/keep.log": b"needle\n",
    "src/.gitignore": b"/made.py\n",
    "src/made.py": b"needle\n",
    "src/low.py": b"one\nneedle a\nthree\nfour\nfive\nneedle b needle c",
    "top.md": b"Needle\n",
    "binary": b"needle\0\n",
    "dos.txt": b"\xef\xbb\xbffirst\r\n\r\nsecond \xe9\r\nlast\r\n",
    "wide.txt": "sixteen\n".encode("utf-16"),
}
CONTENT = {"output_mode": "content"}
LOW = CONTENT | {"path": "src/low.py"}


@pytest.fixture(params=["ripgrep", "python"] if shutil.which("rg") or "CI" in os.environ else ["python"])
def grep(request, call, context, workspace):
    for name, data in FILES.items():
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_bytes(data)
    os.mkfifo(workspace / "pipe")
    (workspace / "link").symlink_to("src")
    if request.param == "python":
        context = replace(context, places=msgspec.structs.replace(context.places, env={"PATH": ""}))
    else:
        assert shutil.which("rg")

    async def grep(pattern, hidden=context.hidden, **given):
        return (await call(Grep(), replace(context, hidden=hidden), pattern=pattern, **given)).content.split("\n")

    return grep


@pytest.mark.parametrize(
    ("pattern", "given", "rows"),
    [
        ("needle", {}, [".hidden", "src/keep.log", "src/low.py"]),
        ("needle", {"path": "src"}, ["src/keep.log", "src/low.py"]),
        ("needle", {"path": "out"}, ["out/built.py"]),
        ("needle", {"path": "binary"}, ["binary"]),
        ("needle", {"-i": True, "glob": "*.md, *.{log,x}"}, ["src/keep.log", "top.md"]),
        ("needle", {"glob": "!src"}, [".hidden"]),
        ("needle", {"glob": "src/*.py", "path": "src"}, ["src/low.py"]),
        ("needle", {"type": "py"}, ["src/low.py"]),
        ("needle", {"output_mode": "count", "offset": 1}, ["src/keep.log:1", "src/low.py:2"]),
        ("needle", LOW | {"output_mode": "count", "multiline": True}, ["src/low.py:3"]),
        ("v*", LOW | {"-o": True}, ["src/low.py:5:v"]),
        ("--absent", {}, ["No matches."]),
        ("sixteen", CONTENT, ["wide.txt:1:sixteen"]),
        (r"\p{Lu}[[:alpha:]]+", CONTENT | {"-n": False}, ["top.md:Needle"]),
        ("^first$", CONTENT, ["dos.txt:1:first"]),
        ("^$", CONTENT | {"path": "dos.txt"}, ["dos.txt:2:"]),
        (r"\s+$", {"path": "dos.txt"}, ["No matches."]),
        (r"\r$", {"output_mode": "count"}, [".gitignore:1", "dos.txt:4"]),
        ("second", CONTENT, ["dos.txt:3:second \ufffd"]),
        (r"first\n\nsec", {"multiline": True}, ["dos.txt"]),
        (r"one\sneedle", {}, ["No matches."]),
        ("three.*five", LOW | {"multiline": True}, ["src/low.py:3:three", "src/low.py:4:four", "src/low.py:5:five"]),
        ("needle [bc]", LOW | {"-o": True}, ["src/low.py:6:needle b", "src/low.py:6:needle c"]),
        ("four", LOW | {"-C": 1, "-A": 0}, ["src/low.py-3-three", "src/low.py:4:four"]),
        (
            "one|four",
            LOW | {"-A": 1, "-n": False},
            ["src/low.py:one", "src/low.py-needle a", "--", "src/low.py:four", "src/low.py-five"],
        ),
        (
            "e",
            LOW | {"offset": 1, "head_limit": 1},
            ["src/low.py:2:needle a", "(There is more. Go on with offset 2, or narrow the search.)"],
        ),
    ],
)
async def test_both_engines_give_the_same_results(grep, pattern, given, rows):
    assert await grep(pattern, **given) == rows


@pytest.mark.parametrize(
    ("pattern", "given", "cause"),
    [
        ("(open", {}, "not valid"),
        ("a(?!b)", {}, "Look-around"),
        (r"(a)\1", {}, "back-references"),
        (r"a\nb", {}, "multiline"),
        ("a", {"type": "nonsense"}, "unknown"),
        ("a", {"path": "pipe"}, "not a file or folder"),
    ],
)
async def test_bad_input_is_refused(grep, pattern, given, cause):
    with pytest.raises(ToolError, match=cause):
        await grep(pattern, **given)


@pytest.mark.parametrize("mode", ["files_with_matches", "content", "count"])
@pytest.mark.parametrize("path", ["src", "link"])
async def test_denied_files_show_in_no_mode(grep, mode, path):
    [row] = await grep("needle", lambda path: path.endswith("src/low.py"), output_mode=mode, path=path)
    assert row.startswith(f"{path}/keep.log")


async def test_context_holds_across_a_large_file(grep, workspace):
    (workspace / "big").write_text("".join(f"row {number}\n" for number in range(1, 50_001)))
    rows = await grep(r"^row \d*000$", path="big", head_limit=0, **CONTENT, **{"-C": 1})
    assert rows[:4] == ["big-999-row 999", "big:1000:row 1000", "big-1001-row 1001", "--"]
    assert len(rows) == 50 * 4 - 2


async def test_a_large_log_is_searched_with_context_without_being_held(grep, workspace):
    (workspace / "big").write_bytes((b"hay" * 300 + b"\n") * 40_000 + b"needle\n")
    tracemalloc.start()
    try:
        rows = await grep("needle", path="big", **CONTENT, **{"-C": 2})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (len(rows), rows[-1]) == (3, "big:40001:needle") and peak < 12_000_000


async def test_results_go_on_across_many_files(grep, workspace):
    for number in range(300):
        (workspace / f"{number:03}.many").write_text("hay\n")
    assert await grep("hay", head_limit=0, **CONTENT) == [f"{number:03}.many:1:hay" for number in range(300)]


async def test_long_lines_and_long_results_are_cut(grep, workspace):
    (workspace / "min.js").write_text(("😀" * 3000 + "\n") * 200)
    *rows, remark = await grep("😀", **CONTENT)
    assert rows[0] == f"min.js:1:{'😀' * 500} [line cut; -o shows just the matches]"
    assert f"offset {len(rows)}" in remark
    assert len("\n".join(rows)) <= grep_module.MAX_SHOWN_CHARACTERS


async def test_odd_names_are_clean_text(grep, workspace):
    (workspace / os.fsdecode(b"-\xe9:1\n")).write_bytes(b"odd\n")
    assert await grep("odd", **CONTENT) == ["-\ufffd:1", ":1:odd"]


async def test_a_catastrophic_pattern_ends(grep, workspace, monkeypatch):
    monkeypatch.setattr(grep_module, "TIMEOUT_S", 0.3)
    (workspace / "many").write_text("z" * 100 + "!")
    [row] = await grep("^(z|zz)+$")
    assert row == "No matches." or "stopped unfinished" in row
