"""The file system that a worker sees in the `namespaces` tier."""

import os
import struct
from pathlib import Path

from app.sandbox import view
from app.sandbox.kernel import call

UID = 1000

_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC = 1, 2, 4, 8  # the same for mount and mount_setattr
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_AT_FDCWD, _AT_RECURSIVE, _DETACH = -100, 0x8000, 2

_PLACES = {"home": "/home/agent", "outputs": "/outputs", "tmp": "/tmp", "workspace": "/workspace"}
_LINKS = {
    "dev/fd": "/proc/self/fd",
    "dev/stdin": "fd/0",
    "dev/stdout": "fd/1",
    "dev/stderr": "fd/2",
    "dev/ptmx": "pts/ptmx",
    "var/tmp": "/tmp",
}


class Root:
    """A read-only root of what `view` allows. Making one moves this process into it.

    All sessions' folders lie at the workspace's path, and the host's processes at /proc, until a worker covers both.
    """

    def __init__(self, data_dir: str) -> None:
        shown = [*view.readable(data_dir), *map(Path, view.DEVICES)]
        # A place gives way where the service itself is installed below its usual path.
        self.places = {
            name: f"/session/{name}" if any(path.is_relative_to(usual) for path in shown) else usual
            for name, usual in _PLACES.items()
        }
        call("mount", None, "/", None, _RECURSIVE | _PRIVATE)
        new = f"{data_dir}/sessions"  # any folder would do that has nothing shown below it
        sessions = os.open(new, os.O_PATH)
        call("mount", "tmpfs", new, "tmpfs", _NO_SUID | _NO_DEVICES, "mode=755")
        umask = os.umask(0o022)
        self._furnish(Path(new))
        for path in shown:
            _show(path, Path(f"{new}{path}"))
        os.umask(umask)
        _restrict(new, _READ_ONLY | _NO_SUID)
        call("mount", "/proc", f"{new}/proc", None, _BIND | _RECURSIVE)
        call("mount", f"/proc/self/fd/{sessions}", new + self.places["workspace"], None, _BIND)
        _restrict(new + self.places["workspace"], _NO_SUID | _NO_DEVICES)
        os.close(sessions)
        os.chdir(new)
        call("pivot_root", ".", ".")
        call("umount2", ".", _DETACH)
        os.chdir("/")

    def _furnish(self, new: Path) -> None:
        for folder in (*self.places.values(), "/etc", "/var", "/proc", "/dev/shm", "/dev/pts"):
            Path(f"{new}{folder}").mkdir(parents=True)
        for name, target in _LINKS.items():
            (new / name).symlink_to(target)
        user = f"agent:x:{UID}:{UID}::{self.places['home']}:/bin/bash\n"
        (new / "etc/passwd").write_text(f"{user}nobody:x:65534:65534::/:/bin/false\n")
        (new / "etc/group").write_text(f"agent:x:{UID}:\nnogroup:x:65534:\n")
        (new / "etc/hosts").write_text("127.0.0.1 localhost runyard\n::1 localhost\n")
        (new / "etc/nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")

    def mount_private_parts(self) -> None:
        call("mount", "proc", "/proc", "proc", _READ_ONLY | _NO_SUID | _NO_DEVICES | _NO_EXEC)
        call("mount", "tmpfs", "/dev/shm", "tmpfs", _NO_SUID | _NO_DEVICES, "size=64m,nr_inodes=4k")
        call("mount", "devpts", "/dev/pts", "devpts", _NO_SUID | _NO_EXEC, "ptmxmode=666,max=32")
        if self.places["tmp"] != "/tmp":
            _mount_tmp_around_installation()

    def mount_session(self, session: str, *, read_only: bool) -> None:
        folder = f"{self.places['workspace']}/{session}"
        for name, path in self.places.items():  # the workspace comes last, and covers the other sessions
            call("mount", f"{folder}/{name}", path, None, _BIND)
        if read_only:
            _restrict(self.places["workspace"], _READ_ONLY)


def _show(path: Path, at: Path) -> None:
    at.parent.mkdir(parents=True, exist_ok=True)
    if path.is_symlink():
        at.symlink_to(path.readlink())
        return
    if path.is_dir():
        at.mkdir()
    else:
        at.touch()
    call("mount", str(path), str(at), None, _BIND | _RECURSIVE)


def _restrict(path: str, attributes: int) -> None:
    call("mount_setattr", _AT_FDCWD, path, _AT_RECURSIVE, struct.pack("4Q", attributes, 0, 0, 0), 32)


def _mount_tmp_around_installation() -> None:
    """Programs count on writing to /tmp, also when the service is installed there."""
    os.chdir("/tmp")  # relative paths go on naming what is covered
    call("mount", "tmpfs", "/tmp", "tmpfs", _NO_SUID | _NO_DEVICES, "size=256m,nr_inodes=64k")
    for path in Path().iterdir():
        _show(path, "/tmp" / path)
    os.chdir("/")
