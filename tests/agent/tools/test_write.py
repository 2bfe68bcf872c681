import os
import resource
import shutil
from dataclasses import replace

import msgspec
import pytest

from app.agent.notes import Notes
from app.agent.tools.base import ToolError
from app.agent.tools.read import Read
from app.agent.tools.write import Write

pytestmark = pytest.mark.anyio


async def test_folders_are_made_and_bytes_are_exact(call, workspace):
    await call(Write(), file_path="d/e/a", content="é \r\n\t")
    assert (workspace / "d/e/a").read_bytes() == "é \r\n\t".encode()
    assert os.listdir(workspace / "d/e") == ["a"]


async def test_a_file_must_be_seen_as_it_is_now(call, workspace):
    (workspace / "a").write_text("one")
    with pytest.raises(ToolError, match="not read it"):
        await call(Write(), file_path="a", content="new")
    await call(Read(), file_path="a")
    (workspace / "a").write_text("two")
    with pytest.raises(ToolError, match="has changed"):
        await call(Write(), file_path="a", content="new")
    (workspace / "a").write_text("one")
    await call(Write(), file_path="a", content="new")
    await call(Write(), file_path="a", content="newer")
    assert (workspace / "a").read_text() == "newer"


async def test_what_was_read_is_known_from_the_log_in_a_moved_workspace(call, context, workspace, tmp_path):
    log = []
    (workspace / "a").write_text("one")
    await call(Read(), replace(context, notes=Notes("main", {}, log.append)), file_path="a")
    moved = str(shutil.copytree(workspace, tmp_path / "moved"))
    notes = Notes("main", {noted.name: noted.value for noted in log}, log.append)
    later = replace(context, cwd=moved, places=msgspec.structs.replace(context.places, workspace=moved), notes=notes)
    await call(Write(), later, file_path="a", content="two")
    assert (tmp_path / "moved/a").read_text() == "two"


@pytest.mark.parametrize("content", ["é", "\ufeffé"])
async def test_a_byte_order_mark_is_kept_once(call, workspace, content):
    (workspace / "a").write_text("\ufeffold")
    await call(Read(), file_path="a")
    await call(Write(), file_path="a", content=content)
    assert (workspace / "a").read_text() == "\ufeffé"


@pytest.mark.parametrize("link", [os.symlink, os.link])
async def test_links_and_mode_survive(call, workspace, link):
    (workspace / "a").write_text("old")
    (workspace / "a").chmod(0o751)
    link(workspace / "a", workspace / "link")
    await call(Read(), file_path="link")
    await call(Write(), file_path="link", content="new")
    assert (workspace / "a").read_text() == "new"
    assert (workspace / "a").stat().st_mode & 0o777 == 0o751
    assert (workspace / "link").samefile(workspace / "a")


async def test_a_write_that_fails_midway_leaves_the_old_file(call, workspace):
    await call(Write(), file_path="a", content="old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(ToolError, match="too large"):
            await call(Write(), file_path="a", content="x" * 2000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"a": "old"}


@pytest.mark.parametrize(("path", "cause"), [("pipe", "pipe"), (".", "folder"), ("pipe/a", "Not a directory")])
async def test_only_files_are_written(call, workspace, path, cause):
    os.mkfifo(workspace / "pipe")
    with pytest.raises(ToolError, match=cause):
        await call(Write(), file_path=path, content="x")
