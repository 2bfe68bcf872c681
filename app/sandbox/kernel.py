"""The kernel calls that the standard library lacks."""

import ctypes
import os
import struct

from app.sandbox.syscalls import NUMBERS

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38

Argument = int | str | bytes | ctypes.Array[ctypes.c_char] | None

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long
_syscall.argtypes = [ctypes.c_long, *[ctypes.c_void_p] * 6]


def call(name: str, *arguments: Argument) -> int:
    """Make a system call. The arguments left out are zero."""
    raw = [os.fsencode(each) if isinstance(each, str) else each for each in arguments]
    result: int = _syscall(NUMBERS[name], *raw, *[0] * (6 - len(raw)))
    if result == -1:
        errno = ctypes.get_errno()
        about = " ".join([name, *(each for each in arguments if isinstance(each, str))])
        raise OSError(errno, f"{about}: {os.strerror(errno)}")
    return result


def drop_capabilities() -> None:
    """Give up every capability, for good: no program can bring one back."""
    call("prctl", PR_SET_NO_NEW_PRIVS, 1)
    call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))


def become(uid: int, groups: list[int]) -> None:
    """Take a session's uid, which is also its gid."""
    os.setgroups(groups)
    os.setresgid(uid, uid, uid)
    os.setresuid(uid, uid, uid)


def write(path: str, text: str, dir_fd: int | None = None) -> None:
    """Set a value under /proc."""
    fd = os.open(path, os.O_WRONLY, dir_fd=dir_fd)
    try:
        os.write(fd, text.encode())
    finally:
        os.close(fd)
