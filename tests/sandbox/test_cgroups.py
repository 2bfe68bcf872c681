"""Plain files stand in for the kernel's."""

import os
import shutil
from pathlib import Path

import pytest

from app.protocol.cell import Cell, Quota
from app.protocol.frames import Failure
from app.runner.confining import cgroups
from app.runner.confining.workers import Workers

PID = str(os.getpid())
CONTAINER = {"cgroup.controllers": "cpu memory pids\n", "cgroup.procs": f"{PID}\n", "cgroup.type": "domain\n"}


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "_OWN", tmp_path / "own")
    monkeypatch.setattr(Path, "rmdir", shutil.rmtree)  # a cgroup's files go with it

    def make(own="", files=CONTAINER):
        (tmp_path / "own").write_text(f"1:name=systemd:/other\n0::/{own}\n")
        (cgroup := tmp_path / "cgroup" / own).mkdir(parents=True)
        for name, text in files.items():
            (cgroup / name).write_text(text)
        return cgroup

    return make


def contents(cgroup):
    return {str(path.relative_to(cgroup)): path.is_file() and path.read_text() for path in cgroup.rglob("*")}


def test_in_a_delegated_cgroup_the_service_moves_to_a_leaf_and_removes_stale_ones(host, monkeypatch):
    top = host("system.slice/runyard.service")
    (top / "run-7").mkdir()
    monkeypatch.setattr(os, "getxattr", lambda path, name: {(top, "user.delegate"): b"1"}[path, name])
    assert cgroups.claim() == top
    added = {"service": False, "service/cgroup.procs": PID, "cgroup.subtree_control": "+memory +pids"}
    assert contents(top) == CONTAINER | added


@pytest.mark.parametrize(
    ("own", "files"),
    [
        pytest.param("system.slice/runyard.service", CONTAINER, id="only writable"),
        pytest.param("", {"cgroup.controllers": "memory pids", "cgroup.procs": PID}, id="the host's root"),
        pytest.param("", CONTAINER | {"cgroup.controllers": "cpu pids"}, id="no memory controller"),
        pytest.param("", CONTAINER | {"cgroup.procs": f"{PID}\n{PID}0\n"}, id="shared with another process"),
        pytest.param("", {}, id="cgroup v1"),
    ],
)
def test_any_other_cgroup_is_left_alone(host, own, files):
    cgroup = host(own, files)
    assert cgroups.claim() is None
    assert contents(cgroup) == files


def test_the_service_moves_back_if_the_controllers_are_refused(host):
    top = host()
    (top / "cgroup.subtree_control").mkdir()
    assert cgroups.claim() is None
    assert contents(top) == CONTAINER | {"cgroup.procs": PID, "cgroup.subtree_control": False}


@pytest.mark.anyio
async def test_a_tree_has_a_cgroup_while_it_lives_and_a_kill_by_the_kernel_is_a_breach(host, tmp_path):
    top = host()
    workers = await Workers.start(tmp_path / "data", "none")
    workers.prepare(folder := tmp_path / "data/sessions/one")
    cell = Cell(str(folder), entry="probe", quota=Quota(memory_mb=100, processes=20))
    try:
        for events, message in {
            "oom 0\noom_kill 0\n": None,
            "oom 1\noom_kill 2\n": "The run's memory went over the limit of 100 MB.",
            "oom 0\noom_kill 2\n": "The run was killed because the service or its host ran out of memory.",
        }.items():
            worker = await workers.spawn(cell)
            files = contents(cgroup := top / f"run-{worker.pid}")
            assert files.pop("cgroup.procs").isdigit()
            limits = {"memory.max": "104857600", "memory.swap.max": "0", "memory.oom.group": "1", "pids.max": "36"}
            assert files == limits
            (cgroup / "memory.events").write_text(events)
            worker.connection.close()
            await worker.stop()
            assert worker.breach == (message and Failure("memory_limit", message))
            assert not cgroup.exists()

        shutil.rmtree(top)
        worker = await workers.spawn(cell)
        worker.connection.close()
        await worker.stop()
        assert worker.breach is None
    finally:
        await workers.close()
