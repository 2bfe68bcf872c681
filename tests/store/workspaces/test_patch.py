import random
import shutil
import subprocess

import pytest

from app.store.workspaces.hunks import hunks
from tests.support.trees import build, noise, read

pytestmark = pytest.mark.anyio


@pytest.fixture
def diff(workspaces, prepare):
    """The patch from one tree to another, once git has shown that it leads there."""

    async def diff(before, after):
        old, new = prepare("old"), prepare("new")
        build(old, before)
        build(new, after)
        manifests = [await workspaces.checkpoint("t", name) for name in ("old", "new")]
        patch = b"".join([chunk async for chunk in workspaces.diff("t", *manifests)])
        subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=old, check=True, umask=0o022)
        shutil.rmtree(new / "nested/.git", ignore_errors=True)
        assert read(old) == read(new)
        return patch.decode()

    return diff


async def test_a_small_edit_reads_as_git_would_write_it(diff):
    assert await diff({"d/a": b"1\n2\n"}, {"d/a": b"1\n3"}) == (
        "diff --git a/d/a b/d/a\n"
        "index 1191247b6d9a206f6ba3d8ac79e26d041dd86941..c396a2c5c7d866fe27a8ca63fd6456efb3dd22f0 100644\n"
        "--- a/d/a\n+++ b/d/a\n@@ -1,2 +1,2 @@\n 1\n-2\n+3\n\\ No newline at end of file\n"
    )


async def test_every_kind_of_change_applies(diff):
    versions = [None, b"", b"a\r\nb\r\n", b"a\r\nc", b"\xe9\n", noise(2000), (b"a\r\nb\r\n", 0o755), "x", "y\udcff", {}]
    before, after = {}, {"nested/.git/HEAD": b"", "nested/file": b""}
    for i, old in enumerate(versions):
        for j, new in enumerate(versions):
            name = f"{i}-{j}" + ["", " two words ", '"\\\t\n', "é\udcff"][(i + j) % 4]
            for tree, version in (before, old), (after, new):
                if version is not None:
                    tree |= {f"{name}/inner": b"inner\n"} if version == {} else {name: version}
    assert ".git" not in await diff(before, after)


async def test_random_edits_apply(diff):
    rng, before, after = random.Random(1), {}, {}
    for n in range(300):
        lines = [b"%d\n" % rng.randrange(rng.choice([2, 20, 2000])) for _ in range(rng.choice([0, 3, 30, 300]))]
        before[str(n)] = b"".join(lines)[: rng.choice([None, -1])]
        for _ in range(rng.randrange(8)):
            at = rng.randint(0, len(lines))
            lines[at : at + rng.randrange(4)] = [b"%d\n" % rng.randrange(20) for _ in range(rng.randrange(4))]
        after[str(n)] = b"".join(lines)[: rng.choice([None, -1])]
    assert (await diff(before, after)).count("diff --git") > 200


async def test_a_large_file_is_streamed_as_binary(diff):
    assert "GIT binary patch" in await diff({"log": b"old\n"}, {"log": b"line\n" * 2_000_000, "noise": noise(600_001)})


def test_scattered_edits_in_a_long_file_give_small_hunks():
    old = [b"%d\n" % n if n % 2 else b"}\n" for n in range(100_000)]
    new = [b"edited\n" if n % 100 == 50 else line for n, line in enumerate(old)]
    assert [hunk.count(b"\n") for hunk in hunks(b"".join(old), b"".join(new))] == [9] * 1000
