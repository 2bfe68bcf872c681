"""What /proc says about the processes that a test started."""

import os
from contextlib import suppress
from pathlib import Path


def _stat(pid):
    """The fields after the command's name: the state, the parent, and so on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def is_alive(pid):
    try:
        return _stat(pid)[0] != "Z"
    except OSError:
        return False


def descendants(root):
    children = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            children.setdefault(int(_stat(folder.name)[1]), []).append(int(folder.name))
    found = list(children.get(root, []))
    for pid in found:
        found.extend(children.get(pid, []))
    return found


def pss_mb(pids):
    """Proportional set size: pages shared between processes count once in the sum."""
    total = 0
    for pid in pids:
        with suppress(OSError, IndexError):
            total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0])
    return total / 1024


def cpu_ms(pids):
    """The CPU time that these processes, and the children that they have waited for, have used."""
    ticks = 0
    for pid in pids:
        with suppress(OSError):
            ticks += sum(map(int, _stat(pid)[11:15]))
    return ticks * 1000 / os.sysconf("SC_CLK_TCK")
