import os
from dataclasses import replace

import pytest

from app.agent.tools.base import ToolError
from app.agent.tools.glob import Glob

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def tree(workspace):
    for name in ("a.py", ".env", "src/b.ts", "src/deep/c.py", "src/[id]/d.tsx", ".git/HEAD"):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).touch()
    (workspace / "src/loop").symlink_to(workspace)


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("**/*.py", ["a.py", "src/deep/c.py"]),
        ("*.py", ["a.py", "src/deep/c.py"]),
        ("./*", [".env", "a.py"]),
        ("src/*", ["src/b.ts"]),
        ("src/deep/", ["src/deep/c.py"]),
        ("src/**", ["src/b.ts", "src/[id]/d.tsx", "src/deep/c.py"]),
        ("{src,lib}/**/*.{ts{,x},js}", ["src/b.ts", "src/[id]/d.tsx"]),
        ("src/[id]/*", ["src/[id]/d.tsx"]),
        (r"src/\[i?\]/*", ["src/[id]/d.tsx"]),
        ("[^a].py", ["src/deep/c.py"]),
        ("HEAD", []),
        (".git/*", [".git/HEAD"]),
        ("src/../a.*", ["a.py"]),
        ("*/../../*", []),
        ("[", []),
    ],
)
async def test_patterns(call, pattern, found):
    assert (await call(Glob(), pattern=pattern)).data["filenames"] == found


async def test_a_pattern_that_leads_out_shows_it_in_the_path_that_rules_judge(context):
    home = context.places.home
    for pattern in (f"{home}/*.txt", "../home/*.txt", "~/*.txt"):
        assert Glob().check({"pattern": pattern}, context) == {"pattern": "./*.txt", "path": home}


async def test_denied_files_are_left_out_also_behind_links(call, context, workspace):
    (workspace / "link.py").symlink_to("a.py")
    denying = replace(context, hidden=lambda path: path.endswith("/a.py"))
    assert (await call(Glob(), denying, pattern="*.py")).content == "src/deep/c.py"


async def test_a_long_list_is_cut_and_says_so(call, workspace):
    for number in range(101):
        (workspace / f"{number}.txt").touch()
    output = await call(Glob(), pattern="*.txt")
    assert (output.data["numFiles"], output.data["truncated"]) == (100, True)
    assert "first 100" in output.content


async def test_a_name_that_is_not_utf8_is_clean_text(call, workspace):
    (workspace / os.fsdecode(b"caf\xe9.txt")).touch()
    assert (await call(Glob(), pattern="*.txt")).content == "caf\ufffd.txt"


@pytest.mark.parametrize(
    ("given", "cause"), [({"pattern": "*", "path": "a.py"}, "not a folder"), ({"pattern": "{a,b}" * 30}, "braces")]
)
async def test_bad_input_is_refused(call, given, cause):
    with pytest.raises(ToolError, match=cause):
        await call(Glob(), **given)
