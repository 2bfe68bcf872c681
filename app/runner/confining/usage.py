"""Measures what process trees and folders use. It all blocks, and belongs in a thread."""

import mmap
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

_MAX_DEPTH = 256


class Process(NamedTuple):
    pid: int
    threads: int
    resident: int


def trees(roots: Iterable[int]) -> dict[int, list[Process]]:
    """Each root's process and all below it, from one pass over /proc. Other systems yield nothing."""
    found, children = {}, defaultdict(list)
    with suppress(FileNotFoundError):
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            if fields := _stat(pid):
                found[pid] = Process(pid, int(fields[17]), int(fields[21]) * mmap.PAGESIZE)
                children[int(fields[1])].append(found[pid])
    result = {root: [found[root]] for root in roots if root in found}
    for tree in result.values():
        for process in tree:
            tree.extend(children.pop(process.pid, ()))
    return result


def own_memory(process: Process) -> int:
    """Resident bytes, with shared pages split among their users. Slow, and not allowed in every container."""
    for line in _read(f"/proc/{process.pid}/smaps_rollup").splitlines():
        if line.startswith(b"Pss:"):
            return int(line.split()[1]) * 1024
    return process.resident if is_running(process.pid) else 0


def is_running(pid: int) -> bool:
    return _stat(pid)[:1] not in ([], [b"Z"])


def _stat(pid: int) -> list[bytes]:
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split(maxsplit=22)


def _read(path: str) -> bytes:
    try:
        fd = os.open(path, os.O_RDONLY)
        try:
            return os.read(fd, 1024)
        finally:
            os.close(fd)
    except OSError:
        return b""


def disk(folder: str, since: float) -> tuple[int, int]:
    """The bytes that a folder takes, and how many of them are in files that changed since a time."""
    total = changed = 0
    linked = set()
    for status in _walk(folder):
        if status.st_nlink > 1:
            if status.st_ino in linked:
                continue
            linked.add(status.st_ino)
        size = max(status.st_blocks * 512, 1024)  # an empty file still uses up an inode
        total += size
        changed += size if status.st_ctime >= since else 0
    return total, changed


def _walk(top: str) -> Iterator[os.stat_result]:
    """Follows no link, while the files change underfoot. It goes by descriptor, as paths can be too long to use."""
    stack: list[tuple[int, list[str]]] = []

    def enter(name: str, parent: int | None) -> None:
        fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        stack.append((fd, []))
        stack[-1][1].extend(os.listdir(fd))

    with suppress(OSError):
        enter(top, None)
    while stack:
        fd, names = stack[-1]
        if not names:
            os.close(stack.pop()[0])
            continue
        name = names.pop()
        with suppress(OSError):
            yield (status := os.lstat(name, dir_fd=fd))
            if stat.S_ISDIR(status.st_mode) and len(stack) < _MAX_DEPTH:
                enter(name, fd)
