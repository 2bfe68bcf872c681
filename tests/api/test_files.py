import asyncio
import io
import os
import shutil
import subprocess
import tarfile
import zipfile
from types import SimpleNamespace

import pytest

from app.api import routing
from app.protocol.problems import Problem
from tests.support import trees
from tests.support.receiver import Reply
from tests.support.steps import DONE, call

BASH = {"allowed_tools": ["Bash"]}


@pytest.fixture
def session(service):
    return service.post("/sessions")["id"]


def bash(service, command, options=None, files=None, **fields):
    return service.run([call("Bash", command=command), DONE], BASH | (options or {}), files, **fields)


def listing(service, session):
    return [file["path"] for file in service.get(f"/sessions/{session}/files")["data"]]


def git(folder, *arguments, **more):
    subprocess.run(["git", *arguments], cwd=folder, check=True, env={"PATH": os.environ["PATH"]}, **more)


@pytest.mark.anyio
async def test_an_upload_that_stalls_is_a_408(monkeypatch):
    async def stalling():
        yield b"start"
        await asyncio.Future()

    monkeypatch.setattr(routing, "BODY_IDLE_S", 0.01)
    upload = routing.Call.chunks(SimpleNamespace(stream=stalling))
    assert await anext(upload) == b"start"
    with pytest.raises(Problem) as raised:
        await anext(upload)
    assert (raised.value.status, raised.value.code) == (408, "upload_stalled")


def test_files_go_in_before_a_run_and_come_out_after_it(service, session):
    noise = trees.noise(600_000)
    service.put(f"/sessions/{session}/files/in/na%C3%AFve%20data", content=iter([noise[:1000], noise[1000:]]))
    run = bash(service, "cat in/* inline > out", {"resume": session}, {"inline": b"\0\xff"})
    assert run.file("out") == noise + b"\0\xff"
    service.delete(f"/sessions/{session}/files/in")
    assert listing(service, session) == ["inline", "out"]


def test_a_newline_is_part_of_a_files_name(service, session):
    files = f"/sessions/{session}/files"
    for name in ("a", "a%0A", "a%0Ab"):
        service.put(f"{files}/{name}", content=name)
    assert service.http.get(f"{files}/a%0Ab").text == "a%0Ab"
    service.delete(f"{files}/a%0A")
    assert listing(service, session) == ["a", "a\nb"]
    assert service.http.get(f"{files}/a").text == "a"


def test_a_file_is_served_as_an_attachment(service, session):
    service.put(f"/sessions/{session}/files/page.html", content=b"<script></script>")
    headers = service.http.get(f"/sessions/{session}/files/page.html").headers
    assert (headers["content-type"], headers["x-content-type-options"]) == ("application/octet-stream", "nosniff")
    assert headers["content-disposition"].startswith("attachment")


def test_files_are_listed_in_pages_even_with_names_that_are_not_utf8(service):
    session = bash(service, r"touch a $'b\xff' c").session_id
    first = service.get(f"/sessions/{session}/files", limit=2)
    second = service.get(f"/sessions/{session}/files", limit=2, cursor=first["next"])
    assert [file["path"][0] for file in first["data"] + second["data"]] == ["a", "b", "c"]


@pytest.mark.parametrize("path", ["..%2Fhome%2Fa", "%2Fa", "a%00b", "n" * 256])
def test_a_path_that_names_nothing_in_the_workspace_is_refused(service, session, path):
    response = service.http.put(f"/sessions/{session}/files/{path}", content=b"x")
    assert (response.status_code, response.json()["code"], listing(service, session)) == (422, "bad_path", [])


def test_a_symlink_out_of_the_workspace_is_not_followed(service, tmp_path):
    (tmp_path / "private").write_text("not for runs")
    files = f"/sessions/{bash(service, f'ln -s {tmp_path} out').session_id}/files"
    assert service.http.get(f"{files}/out/private").status_code == 422
    assert service.http.put(f"{files}/out/private", content=b"changed").status_code == 422
    assert (tmp_path / "private").read_text() == "not for runs"


def test_a_tree_survives_a_tar_a_fork_and_a_zip(service, session, tmp_path):
    trees.build(tmp_path / "in", trees.VARIED)
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.add(tmp_path / "in", ".")
    service.put(f"/sessions/{session}/archive", content=packed.getvalue())
    fork = service.run([DONE], {"resume": session, "fork_session": True}).session_id
    zipped = service.http.get(f"/sessions/{fork}/archive?format=zip").content
    assert zipfile.ZipFile(io.BytesIO(zipped)).read("a.txt") == trees.VARIED["a.txt"]
    third = service.post("/sessions")["id"]
    service.put(f"/sessions/{third}/archive", content=zipped)
    with tarfile.open(fileobj=io.BytesIO(service.http.get(f"/sessions/{third}/archive").content)) as archive:
        archive.extractall(tmp_path / "out", filter="fully_trusted")
    assert trees.read(tmp_path / "out") == trees.read(tmp_path / "in")


def test_an_archive_with_an_entry_that_leaves_is_refused_whole(service, session):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("fine", "")
        archive.writestr("../leaves", "")
    response = service.http.put(f"/sessions/{session}/archive", content=packed.getvalue())
    assert (response.status_code, listing(service, session)) == (422, [])
    assert "../leaves" in response.json()["detail"]


def test_a_repository_is_cloned_through_the_proxy(service, receiver, tmp_path):
    (tmp_path / "a.txt").write_text("from git")
    git(tmp_path, "init", "-qb", "main")
    git(tmp_path, "add", ".")
    git(tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "First")
    git(tmp_path, "update-server-info")

    def serve(received):
        file = tmp_path / received.path.partition("?")[0].lstrip("/")
        return Reply(body=file.read_bytes()) if file.is_file() else Reply(404)

    receiver.reply = serve
    source = {"git": {"url": f"{receiver.url}/.git", "ref": "main"}}
    run = bash(service, "git status --short; cat a.txt", files={"extra": "laid over"}, workspace=source)
    assert run.error is None
    assert run.tool_results[0].text == "?? extra\nfrom git"
    assert service.http.get(f"/runs/{run.id}/diff").content == b""

    missing = service.run([DONE], workspace={"git": {"url": f"{receiver.url}/absent.git"}})
    assert (missing.error["code"], missing.model_requests) == ("clone_failed", [])


def test_a_read_only_workspace_holds_even_where_all_is_permitted(service):
    steps = [call("Bash", command="echo changed > a"), call("Write", file_path="b", content="new"), DONE]
    run = service.run(steps, {"permission_mode": "bypassPermissions"}, {"a": "kept"}, workspace={"read_only": True})
    assert [result.is_error for result in run.tool_results + run.follow_up(steps).tool_results] == [True] * 4
    assert (run.file("a"), listing(service, run.session_id)) == (b"kept", ["a"])


def test_git_applies_a_runs_diff(service, tmp_path):
    before = {"edit.txt": b"one\r\ntwo\r\nthree", "gone": b"bye\n", "image": trees.noise(300), "run me": b"ls\n"}
    command = r"sed -i s/two/2/ edit.txt; rm gone; printf '\0' >> image; chmod 755 run*; mkdir d; ln -s ../image d/l"
    run = bash(service, command, files=before)
    bash(service, "echo later > later", {"resume": run.session_id})
    trees.build(tmp_path, before)
    git(tmp_path, "apply", "--whitespace=nowarn", input=service.http.get(f"/runs/{run.id}/diff").content)
    assert trees.read(tmp_path) == {
        "edit.txt": (b"one\r\n2\r\nthree", 0o644),
        "image": (before["image"] + b"\0", 0o644),
        "run me": (b"ls\n", 0o755),
        "d": 0o755,
        "d/l": "../image",
    }


def test_oversized_output_is_kept_for_the_model_and_the_caller(service):
    run = bash(service, "seq 100000")
    [result], outputs = run.tool_results, f"/sessions/{run.session_id}/outputs"
    [kept] = service.get(outputs)["data"]
    assert "\n50000\n" not in result.text
    assert service.http.get(f"{outputs}/{kept['path']}").text.split() == [str(n) for n in range(1, 100_001)]
    path = next(word for word in result.text.split() if kept["path"] in word).rstrip(":;.,]")
    assert "50000" in run.follow_up([call("Read", file_path=path, offset=50_000, limit=2), DONE]).tool_results[0].text


def test_a_lost_folder_comes_back_from_its_checkpoint(service):
    run = bash(service, "echo made > a")
    shutil.rmtree(service.data_dir / "sessions" / run.session_id)
    assert run.follow_up([call("Bash", command="cat a"), DONE]).tool_results[0].text == "made"


def test_files_that_cannot_be_written_fail_their_own_run_only(service):
    first = service.run([DONE], files={"folder/a": ""})
    assert first.follow_up([DONE], files={"folder": "not a folder"}).error["code"] == "bad_path"
    assert first.follow_up([DONE]).status == "succeeded"
