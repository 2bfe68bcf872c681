"""Has the kernel hold each run to its memory and processes, where a cgroup v2 is delegated to the service."""

import os
from contextlib import suppress
from pathlib import Path

import structlog

from app.protocol.cell import Quota
from app.protocol.frames import Failure

_MOUNT = Path("/sys/fs/cgroup")
_OWN = Path("/proc/self/cgroup")
_LEAF = "service"

log = structlog.get_logger()


def claim() -> Path | None:
    """The cgroup in which runs get theirs, or None if there is none to be had. It comes before any child process."""
    with suppress(OSError):
        for line in _OWN.read_text().splitlines():
            if line.startswith("0::/") and ".." not in line.split("/"):
                own = _MOUNT / line.removeprefix("0::/")
                top = own.parent if own.name == _LEAF else own
                usable = {"memory", "pids"} <= set((top / "cgroup.controllers").read_text().split())
                pids = (own / "cgroup.procs").read_text().split()
                alone = set(pids) <= {str(os.getpid()), "1"}  # but for a container's init
                if usable and alone and _is_delegated(top):
                    _divide(top, own, pids)
                    log.info("cgroups limit each run", cgroup=str(top))
                    return top
    return None


def _is_delegated(cgroup: Path) -> bool:
    """Being able to write is not enough: root can write to all of a host's tree, and a user to all below their own."""
    if cgroup == _MOUNT:
        return (cgroup / "cgroup.type").exists()  # a container's root has one, and the host's has none
    for mark in ("user.delegate", "trusted.delegate"):
        with suppress(OSError):
            return os.getxattr(cgroup, mark) == b"1"
    return 0 != os.geteuid() == cgroup.stat().st_uid != cgroup.parent.stat().st_uid


def _divide(top: Path, own: Path, pids: list[str]) -> None:
    """A cgroup hands controllers down only while no process is in it, so the service moves to a leaf."""
    (leaf := top / _LEAF).mkdir(exist_ok=True)
    try:
        _move(pids, leaf)
        (top / "cgroup.subtree_control").write_text("+memory +pids")
    except OSError:
        _move(pids, own)
        _remove(leaf)
        raise
    for stale in top.glob("run-*"):
        _remove(stale)


class Cgroup:
    """That of one worker's tree."""

    def __init__(self, top: Path, pid: int, quota: Quota) -> None:
        self._path, self._pid, self._quota = top / f"run-{pid}", pid, quota

    def enter(self) -> None:
        """Move in a tree that has no job yet: a worker, or a keeper and its worker. It blocks."""
        try:
            self._path.mkdir()
            (self._path / "memory.max").write_text(str(self._quota.memory_mb << 20))
            with suppress(PermissionError):  # a kernel that does not count swap lacks the file
                (self._path / "memory.swap.max").write_text("0")
            (self._path / "memory.oom.group").write_text("1")
            # A refused fork ends nothing, so this lies above the quota, and the watchdog names what was exceeded.
            (self._path / "pids.max").write_text(str(self._quota.processes + 16))
            children = Path(f"/proc/{self._pid}/task/{self._pid}/children").read_text().split()
            _move([str(self._pid), *children], self._path)
        except OSError as error:
            log.warning("a run got no cgroup, so the watchdog alone limits it", error=str(error))
            _remove(self._path)

    def close(self) -> Failure | None:
        """Once the tree is gone. Returns the breach, if the kernel killed it."""
        events: dict[str, str] = {}
        with suppress(OSError):
            events = dict(line.split() for line in (self._path / "memory.events").read_text().splitlines())
        _remove(self._path)
        if events.get("oom_kill", "0") == "0":
            return None
        if events["oom"] == "0":
            return Failure("memory_limit", "The run was killed because the service or its host ran out of memory.")
        return Failure("memory_limit", f"The run's memory went over the limit of {self._quota.memory_mb} MB.")


def _move(pids: list[str], cgroup: Path) -> None:
    for pid in pids:
        (cgroup / "cgroup.procs").write_text(pid)


def _remove(cgroup: Path) -> None:
    with suppress(OSError):  # one that still holds a process is left for the next start
        cgroup.rmdir()
