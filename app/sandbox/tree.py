"""The processes below this one, where no pid namespace marks them out."""

import os
import signal
import sys
from collections.abc import Container
from contextlib import suppress

from app.sandbox import kernel
from app.sandbox.syscalls import SUPPORTED


def adopt_orphans() -> None:
    """Keep daemons below this process, where `kill_all` finds them."""
    if SUPPORTED:
        kernel.call("prctl", kernel.PR_SET_CHILD_SUBREAPER, 1)


def holds(pid: int) -> bool:
    while pid > 1:
        pid = _parent_and_group(pid)[0]
        if pid == os.getpid():
            return True
    return False


def holds_group(group: int) -> bool:
    return holds(group) or any(_parent_and_group(pid)[1] == group and holds(pid) for pid in _pids())


def kill_all(but: Container[int] = ()) -> None:
    """Kill children until none is left. Theirs become ours as they die; whole groups go at once, to outrun forks."""
    while _has_children() and (children := _children(but)):
        for pid, group in children:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
                if group != os.getpgrp():
                    os.killpg(group, signal.SIGKILL)
        for pid, _ in children:
            os.waitpid(pid, 0)


def _has_children() -> bool:
    if sys.platform != "linux":
        return False
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _children(but: Container[int]) -> list[tuple[int, int]]:
    everyone = ((pid, *_parent_and_group(pid)) for pid in _pids() if pid not in but)
    return [(pid, group) for pid, parent, group in everyone if parent == os.getpid()]


def _pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _parent_and_group(pid: int) -> tuple[int, int]:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read(512).rpartition(b")")[2].split()
        return int(fields[1]), int(fields[2])
    except OSError:
        return 0, 0
