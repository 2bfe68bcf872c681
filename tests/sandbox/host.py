"""Runs Python as on another kind of host: `python -m tests.sandbox.host USER NAMESPACES ARGUMENT...`."""

import errno
import os
import stat
import sys
from pathlib import Path

from app.sandbox import kernel
from app.sandbox.seccomp import ALLOW, Arg, Filter, Rule, fail

NOBODY = 65534
PR_CAPBSET_DROP = 24
DOCKER_CAPABILITIES = {0, 1, 3, 4, 5, 6, 7, 8, 10, 13, 18, 27, 29, 31}  # what Docker leaves to root
COMPOSE_CAPABILITIES = {0, 1, 3, 5, 6, 7}  # what compose.yaml keeps
NEW_MOUNTS, BIND, RECURSIVE, PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000


def open_the_way_to(needed):
    """In mounts of our own, replace each closed folder above Python or the checkout with one that shows only them."""
    closed = {folder for path in needed for folder in path.parents if not folder.stat().st_mode & stat.S_IXOTH}
    if closed:
        kernel.call("unshare", NEW_MOUNTS)
        kernel.call("mount", None, "/", None, RECURSIVE | PRIVATE)
    handles = {path: os.open(path, os.O_PATH) for path in needed}
    for folder in closed - {below for below in closed if closed.intersection(below.parents)}:
        kernel.call("mount", "tmpfs", str(folder), "tmpfs", 0, "mode=755")
    for path in sorted(handles):
        if not path.exists():
            path.mkdir(parents=True)
            kernel.call("mount", f"/proc/self/fd/{handles[path]}", str(path), None, BIND | RECURSIVE)


def forbid_namespaces():
    """As a container's default profile does."""
    kernel.call("prctl", kernel.PR_SET_NO_NEW_PRIVS, 1)
    plain_clone = Rule("clone", ALLOW, (Arg(0, 0, mask=0x7E020000),))
    Filter(
        [Rule("clone3", fail(errno.ENOSYS)), plain_clone, Rule("clone unshare setns mount", fail(errno.EPERM))]
    ).install()


if __name__ == "__main__":
    user, namespaces, *arguments = sys.argv[1:]
    if os.geteuid() == 0:
        open_the_way_to([Path(sys.base_prefix), Path(sys.prefix), Path.cwd()])
        if user == "ordinary":
            kernel.become(NOBODY, [])
        else:
            kept = COMPOSE_CAPABILITIES if namespaces == "forbidden" else DOCKER_CAPABILITIES
            for capability in sorted(set(range(41)) - kept):
                kernel.call("prctl", PR_CAPBSET_DROP, capability)
    if namespaces == "forbidden":
        forbid_namespaces()
    os.execv(sys.executable, [sys.executable, *arguments])
