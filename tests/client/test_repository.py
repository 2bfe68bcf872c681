"""A folder that is a git repository goes to its session, and changes and commits come back."""

import errno
import subprocess

import pytest
from runyard_cli.errors import RefusedError
from runyard_cli.folder.disk import Disk
from runyard_cli.folder.selection import select
from runyard_client import ApiError, RunyardError

from tests.client.folders import fill, git, read

pytestmark = pytest.mark.anyio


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
