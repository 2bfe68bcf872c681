"""A plain folder goes to its session, and changes come back."""

import os
import subprocess

import pytest
from runyard_cli.errors import RefusedError
from runyard_cli.folder.disk import Disk, stays_inside

from tests.client.folders import fill, read

pytestmark = pytest.mark.anyio


async def test_every_kind_of_change_comes_back(work, folder):
    fill(folder, {"edit": "1", "gone/x": "1", "p": "p", "q": "q", "to_folder": "1", "to_file/x": "1", "run": "1"})
    (folder / "edit").chmod(0o600)
    await (one := work()).sent()
    await one.shell(
        "printf 2 > edit; rm -r gone to_folder to_file; mv p t; mv q p; mv t q; mkdir to_folder empty; "
        "printf 3 > to_folder/x; printf 4 > to_file; chmod +x run; ln -s edit link; printf 5 > 'ü #?%.txt'"
    )
    await one.mirror.bring_back()
    expected = {"edit": "2", "p": "q", "q": "p", "to_folder/x": "3", "to_file": "4", "run": "1", "link": "2"}
    assert (read(folder), one.warnings) == (expected | {"ü #?%.txt": "5"}, {})
    assert (folder / "empty").is_dir() and not (folder / "gone").exists() and (folder / "link").is_symlink()
    assert os.access(folder / "run", os.X_OK) and (folder / "edit").stat().st_mode & 0o777 == 0o600


async def test_what_changed_here_meanwhile_is_kept_and_goes_up_next(work, folder):
    fill(folder, {"both": "0", "edited": "0", "deleted": "0", "theirs": "0"})
    await (one := work()).sent()
    await one.shell("for f in both deleted new theirs; do printf agent > $f; done; rm edited")
    fill(folder, mine := {"both": "mine", "edited": "mine", "new": "mine"})
    (folder / "deleted").unlink()
    await one.mirror.bring_back()
    assert read(folder) == mine | {"theirs": "agent"}
    assert "both, deleted, edited, new" in one.warnings["file_conflict"]
    assert await one.sent() == {"both", "edited", "new", "theirs"}
    assert await one.mirror.session.read("both") == b"mine"


async def test_nothing_is_read_or_written_through_a_link(work, folder, tmp_path):
    fill(tmp_path, {"outside/x": "safe"})
    (folder / "out").symlink_to(tmp_path / "outside")
    (folder / "up").symlink_to("../outside/x")
    one = work()
    assert await one.sent() == set()
    await one.shell("mkdir out; echo 1 > out/x; echo 1 > out/y; echo 1 > up; ln -s ../outside away")
    await one.shell("ln -s out/x via")
    await one.mirror.bring_back()
    assert read(tmp_path / "outside") == {"x": "safe"} and sorted(os.listdir(folder)) == ["out", "up"]
    assert one.warnings.keys() == {"files_not_sent", "file_conflict", "files_not_returned"}
    assert "away" in await one.sent()


@pytest.mark.parametrize("resumed", [True, False])
async def test_a_rewind_takes_nothing_from_the_folder(work, folder, resumed):
    fill(folder, {"a": "old"})
    await (one := work()).sent()
    first = await one.shell("true")
    fill(folder, mine := {"a": "mine", "b": "mine"})
    await one.sent()
    await one.mirror.bring_back()
    await one.mirror.session.rewind(before_run=first.run_id)
    await (later := work(latest=True) if resumed else one).sent()
    await later.mirror.bring_back()
    assert (read(folder), await later.mirror.session.read("a")) == (mine, b"mine")
    assert "session_changed" in later.warnings


async def test_a_restored_session_is_told_by_its_content_and_takes_nothing_from_the_folder(work, folder):
    fill(folder, mine := {"edited": "mine", "new": "mine", "same": "1"})
    await (one := work()).sent()
    await (session := one.mirror.session).write("same", "1")
    await one.sent()
    assert one.warnings == {}
    one.mirror.expect("run_that_the_backup_lacks")
    await session.write("edited", "old")
    await session.write("deleted", "old")
    await session.remove("new")
    later = work(latest=True)
    assert await later.sent() == mine.keys()
    await later.mirror.bring_back()
    assert read(folder) == mine and "deleted, edited, new." in later.warnings["session_changed"]


async def test_a_file_deleted_through_the_api_is_not_taken_for_a_killed_runs_work(work, folder):
    fill(folder, {"a": "mine"})
    await (one := work()).sent()
    await one.shell("true")
    await one.mirror.session.remove("a")
    await (later := work(latest=True)).sent()
    assert (read(folder), [*later.warnings]) == ({"a": "mine"}, ["session_changed"])


async def test_what_is_too_large_or_cannot_be_fetched_holds_nothing_else_back(work, folder, monkeypatch):
    monkeypatch.setenv("RUNYARD_MAX_FOLDER_MB", "1")
    fill(folder, {"src/a": "0", "gone": "0", "moved": "moved"})
    await (one := work()).sent()
    await one.shell(
        "printf 1 > src/a; mkdir src/target; head -c 2000000 /dev/zero > src/target/x; "
        "rm gone; mv moved src/target; printf ! >> src/target/moved; printf odd > $'\\xff'"
    )
    await one.mirror.bring_back()
    assert (read(folder), [*one.warnings]) == ({"src/a": "1", "gone": "0", "moved": "moved"}, ["files_not_fetched"])
    assert all(cause in one.warnings["files_not_fetched"] for cause in ("src/target (past the limit", "404"))
    later = work(latest=True)
    assert "src/target/x" in await later.sent()
    await later.shell("rm src/target/x $'\\xff'")
    await later.mirror.bring_back()
    assert read(folder) == {"src/a": "1", "src/target/moved": "moved!"}


async def test_a_resume_fetches_what_was_left_and_sends_what_changed(work, folder):
    fill(folder, {"old/x": "1", "same": "1", "kind": "1"})
    await (first := work()).sent()
    await first.shell("for n in $(seq 120); do echo $n > left$n; done; touch -d tomorrow left1")
    subprocess.run("rm -r old kind; mkdir kind; echo 1 > kind/x", shell=True, cwd=folder, check=True)
    second = work(latest=True)
    assert await second.sent() == {"same", "kind/x", *(f"left{n + 1}" for n in range(120))}
    assert (second.mirror.session.id, (folder / "left120").read_text()) == (first.mirror.session.id, "120\n")


async def test_a_fork_takes_the_folder_and_leaves_its_source_alone(work, folder):
    fill(folder, {"a": "1", "b": "1"})
    await (first := work()).sent()
    (folder / "b").rename(folder / "c")
    assert await work(resume=first.mirror.session.id, fork=True).sent() == {"a", "c"}
    assert await first.mirror.session.read("b") == b"1"


async def test_resuming_in_another_folder_deletes_nothing(work, folder, tmp_path):
    fill(folder, {"a": "1"})
    fill(tmp_path, {"other/b": "2"})
    await (first := work()).sent()
    for _ in range(2):  # As when the first prompt is refused.
        other = work(tmp_path / "other", resume=first.mirror.session.id)
        assert await other.sent() == {"a", "b"}
    await other.mirror.bring_back()
    assert read(tmp_path / "other") == {"a": "1", "b": "2"}


async def test_an_oversized_folder_and_the_home_folder_are_refused(work, folder, monkeypatch):
    fill(folder, {"data/big": "x" * 1_000_001})
    monkeypatch.setenv("RUNYARD_MAX_FOLDER_MB", "1")
    with pytest.raises(RefusedError, match=r"over 1 MB.*mostly in data"):
        await (one := work()).sent()
    assert one.mirror.session is None
    monkeypatch.setenv("HOME", str(folder))
    with pytest.raises(RefusedError, match="home folder"):
        await one.sent()


@pytest.mark.parametrize(
    "path",
    [
        *("../x", "/x", "a/../../x", ".GIT/hooks/x", "a/.git", ".git./config", ".g\u200cit/config", ".git/config"),
        *(".git/hooks/x", ".git/commondir", ".git/objects/info/alternates", ".git/rebase-merge/git-rebase-todo"),
        *(".git/modules/m/config", ".git/refs/../config", ".git/refs/replace/a", ".git/info/attributes"),
        ".git/refs/heads/main.lock",
    ],
)
def test_some_paths_are_never_written(folder, path):
    (folder / ".git").mkdir()
    assert not Disk(folder).may_write(path)


@pytest.mark.parametrize(
    ("target", "inside"), [("../b", True), ("./c", True), ("../../b", False), ("c/..", False), ("../.git/hooks", False)]
)
def test_a_link_travels_only_if_it_stays_inside(target, inside):
    assert stays_inside("a/link", target) == inside
