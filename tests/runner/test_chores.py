import asyncio
import gzip
import io
import os
import secrets
import stat
import subprocess
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import pytest

from app.protocol.chores import INCOMING, WorkspaceError
from app.runner.confining.chores import clone, pack, unpack
from app.runner.confining.workers import Workers
from tests.support.trees import VARIED, build, noise, read, stream

pytestmark = pytest.mark.anyio

TOKEN = "Bearer s3cr3t-t0ken"


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
async def workers(data_dir):
    workers = await Workers.start(data_dir, "auto")
    yield workers
    await workers.close()


@pytest.fixture
def prepare(workers, data_dir):
    def prepare():
        folder = data_dir / "sessions" / secrets.token_hex(8)
        workers.prepare(folder)
        return folder

    return prepare


@pytest.fixture
def folder(prepare):
    return prepare()


def tar(*entries, mode="w"):
    """An entry is (name, content) for a file, or (name, type, link target)."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode=mode) as archive:
        for name, *rest in entries:
            info, content = tarfile.TarInfo(name), b""
            if len(rest) == 2:
                info.type, info.linkname = rest
            else:
                [content] = rest
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return output.getvalue()


def zipped(name, content=b"", mode=0o644, system=3):
    output, info = io.BytesIO(), zipfile.ZipInfo(name)
    info.external_attr, info.create_system = mode << 16, system
    with zipfile.ZipFile(output, "w") as archive:
        archive.writestr(info, content)
    return output.getvalue()


def header(name, size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf()


@pytest.mark.parametrize("format", ["tar", "zip"])
async def test_a_workspace_survives_an_archive(workers, prepare, format):
    source, copy = prepare(), prepare()
    build(source / "workspace", VARIED | {"big": noise(2**20), "private": (b"", 0o600)})
    wanted, owner = read(source / "workspace"), (source / "workspace").stat()
    os.mkfifo(source / "workspace/pipe")
    for path in (source / "workspace").rglob("*"):
        os.lchown(path, owner.st_uid, owner.st_gid)
    await unpack(workers, copy, pack(workers, source, format))
    assert read(copy / "workspace") == wanted
    assert {path.lstat().st_uid for path in (copy / "workspace").rglob("*")} == {(copy / "workspace").stat().st_uid}


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
async def test_an_archive_is_laid_over_the_workspace(workers, folder, mode):
    build(folder / "workspace", {"d/kept": b"kept", "d/a": b"old"})
    entries = (".", tarfile.DIRTYPE, ""), ("./d/a", b"first"), ("d/a", b"new"), ("b", tarfile.LNKTYPE, "./d/a")
    await unpack(workers, folder, stream(tar(*entries, mode=mode)))
    new = (b"new", 0o644)
    assert read(folder / "workspace") == {"d": 0o755, "d/kept": (b"kept", 0o644), "d/a": new, "b": new}


@pytest.mark.parametrize("archive", [zipped("d\\é", system=0), zipped("d/XX").replace(b"XX", "é".encode())])
async def test_names_in_zips_from_windows_and_unix_are_understood(workers, folder, archive):
    await unpack(workers, folder, stream(archive))
    assert read(folder / "workspace") == {"d": 0o755, "d/é": (b"", 0o644)}


GOOD, LINK = ("good", b"good"), tarfile.SYMTYPE
REFUSALS = {
    "escaping": (tar(GOOD, ("../x", b"")), "bad_archive", "leaves the workspace"),
    "absolute": (tar(GOOD, ("/x", b"")), "bad_archive", "absolute"),
    "link out": (tar(GOOD, ("l", LINK, "../home")), "bad_archive", "leaves the workspace"),
    "absolute link": (tar(GOOD, ("l", LINK, "/etc")), "bad_archive", "leaves the workspace"),
    "chain out": (tar(("b", LINK, "a/.."), ("a", LINK, ".")), "bad_archive", "leaves the workspace"),
    "beneath a link": (tar(("l", LINK, "d"), ("l/x", b"")), "bad_archive", "beneath the symlink"),
    "hard link out": (tar(("l", tarfile.LNKTYPE, "../x")), "bad_archive", "leaves the workspace"),
    "device": (tar(GOOD, ("null", tarfile.CHRTYPE, "")), "bad_archive", "device"),
    "zip escaping": (zipped("../x"), "bad_archive", "leaves the workspace"),
    "zip link out": (zipped("l", b"..", stat.S_IFLNK), "bad_archive", "leaves the workspace"),
    "zip damaged": (zipped("a", b"content").replace(b"content", b"damaged"), "bad_archive", "CRC"),
    "cut between entries": (tar(GOOD, ("b", b""))[:1024], "bad_archive", "cut short"),
    "cut in the checksum": (tar(GOOD, mode="w:gz")[:-6], "bad_archive", "cannot be read"),
    "text": (b"hello", "bad_archive", "not a tar"),
    "nothing": (b"", "bad_archive", "not a tar"),
    "bomb": (gzip.compress(header("zeros", 2**30)), "too_large", "expands past"),
    "huge header": (header("x", 2**30, tarfile.XHDTYPE), "too_large", "header"),
    "through a link of the workspace": (tar(GOOD, ("out/x", b"")), "bad_path", "symlink"),
    "over a folder": (tar(GOOD, ("d", b"")), "bad_path", "folder"),
}


@pytest.mark.parametrize("case", REFUSALS)
async def test_a_bad_archive_is_refused_whole_with_its_cause(workers, folder, case):
    archive, code, cause = REFUSALS[case]
    build(folder / "workspace", {"out": "../outputs", "d/file": b""})
    before = read(folder / "workspace")
    with pytest.raises(WorkspaceError, match=cause) as refusal:
        await unpack(workers, folder, stream(archive))
    assert (refusal.value.code, read(folder / "workspace"), read(folder / "outputs")) == (code, before, {})
    assert not (folder / "home" / INCOMING).exists()


async def test_an_upload_past_the_limit_is_refused(workers, folder, monkeypatch):
    monkeypatch.setattr("app.runner.confining.chores.MAX_UPLOAD_BYTES", 100)
    with pytest.raises(WorkspaceError, match="over the limit"):
        await unpack(workers, folder, stream(tar(GOOD)))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Its file `version` names the branch, the tag or the pull request."""
    root = tmp_path_factory.mktemp("repository")
    script = """
        git init -q -b main && git config user.name test && git config user.email test@example.com
        commit() { printf $1 > version && git add . && git commit -qm $1; }
        commit tag && git tag v1 && commit main
        git checkout -qb feature && commit branch
        git checkout -q --detach && commit pull && git update-ref refs/pull/1/head HEAD && git checkout -q main
    """
    subprocess.run(["sh", "-ec", script], cwd=root, check=True, env={"PATH": os.environ["PATH"]})
    return root


@pytest.fixture(scope="module")
def serve(repository):
    """Stands in for the proxy and the git host behind it, which wants the token and echoes a wrong one."""

    class Host(BaseHTTPRequestHandler):
        def do_GET(self):
            url, given = urlsplit(self.path), self.headers["Authorization"]
            if url.path.startswith("/moved"):
                self.wfile.write(b"HTTP/1.0 301 Moved\r\nLocation: http://other.test/.git/info/refs\r\n\r\n")
                return
            if given != TOKEN:
                self.wfile.write(f"HTTP/1.0 403 No\r\nContent-Type: text/plain\r\n\r\n{given} is wrong".encode())
                return
            env = {
                "PATH": os.environ["PATH"],
                "PATH_TRANSLATED": f"{repository}{url.path}",
                "QUERY_STRING": url.query,
                "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "GIT_HTTP_EXPORT_ALL": "1",
            }
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.wfile.write(
                b"HTTP/1.0 200 OK\r\n" + subprocess.check_output(["git", "http-backend"], input=body, env=env)
            )

        do_POST = do_GET

    async def serve(connection):
        with connection:
            connection.setblocking(True)
            await asyncio.to_thread(Host, connection, ("", 0), None)

    return serve


URL = "http://git.test/.git"


@pytest.mark.parametrize(
    ("ref", "version"),
    [(None, "main"), ("feature", "branch"), ("v1", "tag"), ("refs/pull/1/head", "pull"), ("COMMIT", "tag")],
)
async def test_a_branch_tag_or_commit_is_cloned_and_no_credential_stays(
    workers, folder, repository, serve, ref, version
):
    if ref == "COMMIT":
        ref = subprocess.check_output(["git", "rev-parse", "v1"], cwd=repository, text=True).strip()
    await clone(workers, folder, URL, ref, TOKEN, serve)
    assert (folder / "workspace/version").read_text() == version
    assert "s3cr3t" not in str(read(folder))


async def test_a_clone_can_be_repeated_after_a_crash(workers, folder, serve):
    build(folder / "home", {f"{INCOMING}/.git/half": b""})
    for _ in range(2):
        await clone(workers, folder, URL, None, TOKEN, serve)
        assert sorted(os.listdir(folder / "workspace")) == [".git", "version"]
    with pytest.raises(WorkspaceError, match="not empty"):
        await clone(workers, folder, URL, "feature", TOKEN, serve)


async def test_git_settings_left_by_an_agent_are_ignored(workers, folder, serve):
    build(folder / "home", {".gitconfig": b"not valid", ".config/git/config": b"not valid"})
    await clone(workers, folder, URL, None, TOKEN, serve)
    assert (folder / "workspace/version").exists()


async def test_a_workspace_with_files_is_refused(workers, folder, serve):
    build(folder / "workspace", {"mine": b""})
    with pytest.raises(WorkspaceError, match="not empty"):
        await clone(workers, folder, URL, None, TOKEN, serve)


@pytest.mark.parametrize(
    ("url", "ref", "authorization", "cause"),
    [
        (URL, None, "Bearer s3cr3t-but-wrong", r"\[secret\] is wrong"),
        ("http://git.test/moved", None, TOKEN, "redirect is not followed"),
        (URL, "absent", TOKEN, "absent"),
        (URL, "--upload-pack=x", TOKEN, "not the name"),
        (URL, None, "s3cr3t\r\nX: y", "line break"),
        ("file:///repository", None, None, "http"),
        ("http://user:s3cr3t@git.test/", None, None, "give it as a secret"),
    ],
)
async def test_a_failed_clone_names_its_cause_but_no_credential(workers, folder, serve, url, ref, authorization, cause):
    with pytest.raises(WorkspaceError, match=cause) as refusal:
        await clone(workers, folder, url, ref, authorization, serve)
    assert (refusal.value.code, read(folder / "workspace")) == ("clone_failed", {})
    assert "s3cr3t" not in str(refusal.value)


async def test_a_failing_proxy_ends_the_clone_with_its_error(workers, folder):
    async def broken(connection):
        held.append(connection)
        raise RuntimeError("the proxy broke")

    held = []
    with pytest.RaisesGroup(RuntimeError):
        await clone(workers, folder, URL, None, None, broken)
    held[0].close()
