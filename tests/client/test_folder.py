"""The folder and a real session. What the agent would do is done through the session's file routes."""

import errno
import os
import subprocess

import pytest
from runyard_cli.errors import RefusedError
from runyard_cli.folder.choice import SessionChoice
from runyard_cli.folder.disk import Disk, stays_inside
from runyard_cli.folder.mirror import Mirror
from runyard_cli.folder.selection import select
from runyard_client import AgentOptions, ApiError, Runyard, RunyardError

from tests.support.steps import DONE, call

pytestmark = pytest.mark.anyio


def git(folder, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=folder, text=True, stderr=subprocess.DEVNULL).strip()


def fill(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def read(folder):
    return {
        str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file() and ".git" not in p.parts
    }


class Work:
    def __init__(self, runyard, model, folder, **choice):
        self.runyard, self.model, self.warnings = runyard, model, {}
        self.mirror = Mirror(runyard, folder, SessionChoice(**choice), self.warnings.__setitem__)

    async def sent(self):
        session = await self.mirror.send()
        return {row["path"] async for row in session.files() if row["kind"] != "folder"}

    async def shell(self, command):
        options = AgentOptions(resume=self.mirror.session.id, permission_mode="bypassPermissions")
        run = await self.runyard.start(self.model.script([call("Bash", command=command), DONE]).marker, options)
        self.mirror.expect(run.id)
        [block] = [event["message"]["content"][0] async for event in run.events() if event["type"] == "user"]
        assert not block["is_error"], block
        return await run.result()


@pytest.fixture
async def work(connected, model, folder):
    async with Runyard() as runyard:
        yield lambda at=folder, **choice: Work(runyard, model, at, **choice)


@pytest.fixture
def repository(folder):
    fill(folder, {"a.txt": "a", ".gitignore": ".env\n", ".env": "secret", "src/b.txt": "b"})
    git(folder, "init", "-b", "main")
    for name, value in {
        "user.name": 'A "B" C',
        "user.email": "a@example.com",
        "remote.o.url": "https://t0ken@x",
    }.items():
        git(folder, "config", name, value)
    git(folder, "add", ".")
    git(folder, "commit", "-m", "First")
    return folder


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


async def test_a_repository_goes_with_its_history_and_commits_come_back(work, repository):
    config = (repository / ".git/config").read_text()
    sent = await (one := work()).sent()
    assert {path for path in sent if not path.startswith(".git/")} == {"a.txt", ".gitignore", "src/b.txt"}
    assert b"t0ken" not in await one.mirror.session.read(".git/config")
    await one.shell(
        "echo 2 > a.txt && git commit -am Second && git gc -q && git config core.pager less && "
        "mkdir -p .git/hooks && echo : > .git/hooks/pre-commit && git init -q nested && echo x > .env"
    )
    await one.mirror.bring_back()
    assert git(repository, "log", "--format=%s %an") == 'Second A "B" C\nFirst A "B" C'
    assert (git(repository, "status", "--short"), git(repository, "fsck")) == ("", "")
    assert ((repository / ".git/config").read_text(), (repository / ".env").read_text()) == (config, "secret")
    assert not (repository / ".git/hooks/pre-commit").exists() and not (repository / "nested/.git").exists()
    assert ".git/config" in one.warnings["files_not_returned"]


async def test_looking_at_a_repository_changes_nothing_here(work, repository):
    index = (repository / ".git/index").read_bytes()
    await (one := work()).sent()
    await one.shell("git status")
    await one.mirror.bring_back()
    assert ((repository / ".git/index").read_bytes(), one.warnings) == (index, {})


async def test_a_local_commit_is_not_displaced_by_the_agents(work, repository):
    await (one := work()).sent()
    await one.shell("git commit --allow-empty -m Theirs")
    git(repository, "commit", "--allow-empty", "-m", "Mine")
    await one.mirror.bring_back()
    assert git(repository, "log", "--format=%s") == "Mine\nFirst"
    assert "git_conflict" in one.warnings and "dangling commit" in git(repository, "fsck", "--lost-found")


@pytest.mark.parametrize("command", ["rm .gitignore", "touch .env && git add -f .env"])
async def test_an_agent_cannot_have_an_ignored_file_sent(work, repository, command):
    await (one := work()).sent()
    await one.shell(command)
    await one.mirror.bring_back()
    assert ".env" in one.warnings["files_unignored"]
    for later in (one, work(latest=True), work(latest=True, fork=True)):
        assert ".env" not in await later.sent() or await later.mirror.session.read(".env") == b""


@pytest.mark.parametrize("command", ["rm -rf .git", "rm -rf .git && git init -q", "rm .git/HEAD"])
async def test_a_deleted_repository_stays_whole_here_and_goes_up_again(work, repository, command):
    await (one := work()).sent()
    await one.shell(command)
    await one.mirror.bring_back()
    assert (git(repository, "log", "--format=%s"), git(repository, "status", "--short")) == ("First", "")
    assert "git_conflict" in one.warnings
    await one.sent()
    await one.shell("git log | grep First")


async def test_a_worktree_has_the_history_and_a_subfolder_has_not(work, repository, tmp_path):
    git(repository, "worktree", "add", tmp_path / "linked")
    await (linked := work(tmp_path / "linked")).sent()
    await linked.shell('git log | grep First && test -z "$(git status --short)"')
    fill(repository, {"src/.env": "secret"})
    assert await work(repository / "src").sent() == {"b.txt"}


async def test_a_submodule_goes_without_its_history_and_keeps_its_settings(work, repository, tmp_path):
    git(tmp_path, "clone", repository, "library")
    git(repository, "-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "library", "sub")
    git(repository, "commit", "-m", "Add")
    fill(repository, {"sub/.env": "secret"})
    own = {path: (repository / path).read_text() for path in ("sub/.git", ".git/modules/sub/config")}
    sent = await (one := work()).sent()
    assert {path for path in sent if "sub/" in path} == {"sub/a.txt", "sub/.gitignore", "sub/src/b.txt"}
    await one.shell(
        'test -z "$(git status --short)" && printf 2 > sub/a.txt && rm sub/.gitignore && echo x > sub/.git && '
        "mkdir -p .git/modules/sub && echo x > .git/modules/sub/config"
    )
    await one.mirror.bring_back()
    assert {path: (repository / path).read_text() for path in own} == own
    assert (repository / "sub/a.txt").read_text() == "2" and "sub/.env" not in await one.sent()


async def test_a_git_folder_by_another_name_neither_goes_nor_comes_back(work, repository):
    git(repository, "init", "--separate-git-dir=.store")
    config = (repository / ".store/config").read_text()
    sent = await (one := work()).sent()
    assert not [path for path in sent if path.startswith(".store")]
    await one.shell("mkdir -p .store/hooks && touch .store/hooks/pre-commit .store/config && git init -q --bare new")
    await one.mirror.bring_back()
    assert (repository / ".store/config").read_text() == config
    assert not (repository / ".store/hooks/pre-commit").exists() and not (repository / "new").exists()
    with pytest.raises(RefusedError, match="git's own folder"):
        await work(repository / ".store").sent()


def test_ignored_files_stay_here_in_a_plugin_and_in_a_folder_that_was_a_file(repository):
    (repository / "a.txt").unlink()
    fill(repository, dict.fromkeys(("a.txt/x", "a.txt/.env", "kit/x", "kit/.env", "own/x"), "1"))
    fill(repository, {".gitignore": ".env\nown\n"})
    chosen = select(Disk(repository), ["kit", "own"], ()).entries
    assert {path for path in chosen if path.endswith(("/x", ".env"))} == {"a.txt/x", "kit/x", "own/x"}


async def test_a_file_that_cannot_be_written_holds_nothing_back_and_is_not_lost(work, repository, monkeypatch):
    def put(disk, path, *more, **named):
        if path == "a.txt":
            raise OSError(errno.ENOSPC, "No space")
        return real(disk, path, *more, **named)

    real = Disk.put
    await (one := work(keep=False)).sent()
    await one.shell("rm .gitignore; printf 2 | tee a.txt z.txt")
    monkeypatch.setattr(Disk, "put", put)
    with pytest.raises(RunyardError, match=r"a.txt \(No space\)"):
        await one.mirror.bring_back()
    assert (repository / "z.txt").exists() and ".env" not in await one.sent()
    await one.mirror.aclose(unused=False)
    monkeypatch.setattr(Disk, "put", real)
    await one.mirror.bring_back()
    assert (repository / "a.txt").read_text() == "2"
    await one.mirror.aclose(unused=False)
    with pytest.raises(ApiError, match="not_found"):
        await one.mirror.session.get()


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


@pytest.mark.parametrize("killed", [False, True])
async def test_an_older_clone_takes_nothing_from_the_folder_nor_the_folder_from_it(work, repository, tmp_path, killed):
    git(tmp_path, "clone", repository, clone := tmp_path / "clone")
    git(clone, "pack-refs", "--all")
    git(repository, "commit", "--allow-empty", "-m", "Unpushed")
    fill(repository, {"a.txt": "mine"})
    before = read(repository), git(repository, "reflog"), git(repository, "log")
    await (one := work()).sent()
    if killed:
        await one.shell("true")
    await (other := work(clone, resume=one.mirror.session.id)).sent()
    await other.mirror.bring_back()
    assert git(clone, "log", "--format=%s") == "First"
    await (later := work(latest=True)).sent()
    await later.mirror.bring_back()
    assert (read(repository), git(repository, "reflog"), git(repository, "log")) == before
    assert (await later.mirror.session.read("a.txt"), [*later.warnings]) == (b"mine", ["session_changed"])
    assert b"a@example.com" in await later.mirror.session.read(".git/config")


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


async def test_an_ignored_file_stays_whatever_the_agent_writes_under_its_name(work, repository):
    await (one := work()).sent()
    for text in ("secret", "other", "secret"):
        await one.mirror.session.write(".env", text)
        await one.mirror.bring_back()
        await one.sent()
    await one.mirror.session.remove(".env")
    await one.mirror.bring_back()
    assert (repository / ".env").read_text() == "secret"


async def test_work_that_is_stashed_in_a_linked_worktree_stays_and_so_does_the_session(work, repository, tmp_path):
    git(repository, "worktree", "add", linked := tmp_path / "linked")
    fill(linked, {"a.txt": "mine", "new": "mine"})
    await (one := work(linked, keep=False)).sent()
    await one.shell("git status")
    await one.mirror.bring_back()
    assert one.warnings == {}
    await one.shell("printf 2 | tee a.txt > new; git commit -qam Second")
    await one.mirror.bring_back()
    await one.mirror.aclose(unused=False)
    await one.shell("printf 3 > a.txt; git stash -u; printf 4 > src/b.txt")
    await one.mirror.bring_back()
    assert read(linked) == {"a.txt": "2", "new": "2", "src/b.txt": "4", ".gitignore": ".env\n"}


async def test_a_stash_that_is_taken_out_again_after_a_catch_up_loses_no_edit(work, repository, tmp_path):
    git(repository, "worktree", "add", linked := tmp_path / "linked")
    fill(linked, {"a.txt": "mine"})
    await (one := work(linked)).sent()
    await one.shell("git stash")
    for _ in range(2):
        await one.mirror.bring_back(ended=False)
        assert read(linked)["a.txt"] == "mine"
    await one.shell("git stash pop; printf ' edited' >> a.txt")
    await one.mirror.bring_back()
    assert read(linked)["a.txt"] == "mine edited"


async def test_while_changes_are_held_back_only_what_a_commit_holds_is_deleted(work, repository, monkeypatch):
    monkeypatch.setenv("RUNYARD_MAX_FOLDER_MB", "1")
    fill(repository, {"notes/new": "mine"})
    await (one := work()).sent()
    await one.shell("mkdir out; head -c 2000000 /dev/zero > out/x; mv notes a.txt out")
    await one.mirror.bring_back()
    assert read(repository)["notes/new"] == "mine" and "a.txt" not in read(repository)


async def test_a_file_deleted_through_the_api_is_not_taken_for_a_killed_runs_work(work, folder):
    fill(folder, {"a": "mine"})
    await (one := work()).sent()
    await one.shell("true")
    await one.mirror.session.remove("a")
    await (later := work(latest=True)).sent()
    assert (read(folder), [*later.warnings]) == ({"a": "mine"}, ["session_changed"])


@pytest.mark.parametrize("operation", ["merge", "rebase"])
async def test_a_merge_is_concluded_by_the_agent_and_a_rebase_is_left_to_go_on_here(work, repository, operation):
    for start in (["-b", "other"], ["main"]):
        git(repository, "checkout", *start)
        fill(repository, {"a.txt": start[-1]})
        git(repository, "commit", "-am", start[-1])
    with pytest.raises(subprocess.CalledProcessError):
        git(repository, operation, "other")
    head = git(repository, "rev-parse", "HEAD")
    await (one := work()).sent()
    await one.shell("printf both > a.txt; git commit -qam Both")
    await one.mirror.bring_back()
    assert (repository / "a.txt").read_text() == "both"
    if operation == "merge":
        assert git(repository, "log", "-1", "--format=%P").split() == [head, git(repository, "rev-parse", "other")]
        assert ((repository / ".git/MERGE_HEAD").exists(), one.warnings) == (False, {})
    else:
        assert (git(repository, "rev-parse", "HEAD"), [*one.warnings]) == (head, ["git_conflict"])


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
