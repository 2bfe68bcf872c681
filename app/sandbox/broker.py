"""Answers the system calls that a filter cannot judge alone. It runs in the keeper, outside the confinement.

A call that names a file is carried out here, on a descriptor that was checked, so that the caller gains nothing by
changing the path afterwards. A call goes on by itself only if all that was judged is in its registers.
"""

import ctypes
import errno
import fcntl
import os
import re
import signal
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

import msgspec

from app.protocol.cell import Cell
from app.sandbox import kernel, tree
from app.sandbox.syscalls import NUMBERS

_RECEIVE, _SEND, _STILL_WAITS, _ADD_FD = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_QUESTION, _ANSWER, _NEW_FD = struct.Struct("QIIiIQ6q"), struct.Struct("QqiI"), struct.Struct("QIIII")
_GO_ON = 1
_AT_FDCWD, _AT_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000
_PATH_MAX = 4096
_NO_MAGIC_LINKS = 2
_OWN_DESCRIPTOR = re.compile(rb"/proc/self/fd/(\d{1,9})(?:/+|\Z)")
_NAMES = {number: name for name, number in NUMBERS.items()}


def engage(
    keeper: socket.socket, listener: int, writable: list[str], uid: int | None, cell: Cell
) -> socket.socket | None:
    """In the worker: hand the filter's listener to the keeper. Returns where proxy connections will arrive."""
    terms = [msgspec.json.encode((writable, uid))]
    arrivals = None
    if cell.egress:
        arrivals, departures = socket.socketpair()
        with departures:
            socket.send_fds(keeper, terms, [listener, departures.fileno()])
    else:
        socket.send_fds(keeper, terms, [listener])
    os.close(listener)
    return arrivals


class Broker:
    def __init__(self, listener: int, writable: list[str], egress: socket.socket | None) -> None:
        self.listener = listener
        self._writable = tuple(f"{os.path.realpath(path)}/" for path in writable)
        self._egress = egress

    @classmethod
    def engaged_by(cls, worker: socket.socket) -> Self | None:
        """In the keeper: the broker that the worker asked for, if it did."""
        terms, fds, _, _ = socket.recv_fds(worker, 5 * _PATH_MAX, 2)
        if not fds:
            return None
        writable, uid = msgspec.json.decode(terms, type=tuple[list[str], int | None])
        broker = cls(fds[0], writable, socket.socket(fileno=fds[1]) if fds[1:] else None)
        if uid is None:
            kernel.drop_capabilities()
        else:
            kernel.call("setfsgid", uid)
            kernel.call("setfsuid", uid)
        return broker

    def answer_one(self) -> None:
        question = bytearray(_QUESTION.size)
        with _undisturbed(), suppress(FileNotFoundError):  # the caller was interrupted or killed
            fcntl.ioctl(self.listener, _RECEIVE, question)
            ticket, pid, _, number, _, _, *arguments = _QUESTION.unpack(question)
            try:
                value, flags = self._decide(ticket, pid, _NAMES[number], arguments)
                answer = _ANSWER.pack(ticket, value, 0, flags)
            except OSError as error:
                answer = _ANSWER.pack(ticket, 0, -(error.errno or errno.EPERM), 0)
            fcntl.ioctl(self.listener, _SEND, answer)

    def _decide(self, ticket: int, pid: int, name: str, arguments: list[int]) -> tuple[int, int]:
        if name == "socket":
            return self._connect_to_proxy(ticket, arguments[1]), 0
        if "kill" in name or "sigqueue" in name:
            _check_signal(_int(arguments[0]))
            return 0, _GO_ON
        self._change_file(ticket, pid, name, arguments)
        return 0, 0

    def _connect_to_proxy(self, ticket: int, kind: int) -> int:
        assert self._egress
        with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as near:
            near.settimeout(1)
            near.connect(server.getsockname())
            far, peer = server.accept()
            with far:
                if peer != near.getsockname():  # another program on the host got in first
                    raise OSError(errno.ENOBUFS, "try again")
                self._egress.setblocking(False)
                socket.send_fds(self._egress, [b"."], [far.fileno()])
            near.setblocking(not kind & socket.SOCK_NONBLOCK)
            new_fd = bytearray(_NEW_FD.pack(ticket, 0, near.fileno(), 0, kind & socket.SOCK_CLOEXEC))
            return int(fcntl.ioctl(self.listener, _ADD_FD, new_fd))

    def _change_file(self, ticket: int, pid: int, name: str, arguments: list[int]) -> None:
        match name, arguments:
            case "chmod" | "chown" | "lchown", [address, *values]:
                at, flags = _AT_FDCWD, _AT_NOFOLLOW if name == "lchown" else 0
            case "fchmod" | "fchown", [at, *values]:
                address, flags = 0, 0
            case _, [at, address, *values]:
                flags = 0 if name == "fchmodat" else values[2 if name == "fchownat" else 1]
        with ExitStack() as opened:
            memory = opened.enter_context(_open(f"/proc/{pid}/mem", os.O_RDONLY))
            path = _read(memory, address, _PATH_MAX).partition(b"\0")[0] if address else b""
            if address and not path and not flags & _AT_EMPTY_PATH:
                raise FileNotFoundError(errno.ENOENT, "empty path")
            if own := _OWN_DESCRIPTOR.match(path):  # how the C library changes a file without following links
                at, path = int(own[1]), path[own.end() :]
            start = (
                f"/proc/{pid}/cwd" if _int(at) == _AT_FDCWD or path.startswith(b"/") else f"/proc/{pid}/fd/{_int(at)}"
            )
            fd = opened.enter_context(_open(start, os.O_PATH))
            if path:
                # The links in /proc would tell the caller what lies in other processes' folders.
                how = os.O_PATH | os.O_CLOEXEC | (os.O_NOFOLLOW if flags & _AT_NOFOLLOW else 0)
                fd = kernel.call("openat2", fd, path, struct.pack("3Q", how, 0, _NO_MAGIC_LINKS), 24)
                opened.callback(os.close, fd)
            fcntl.ioctl(self.listener, _STILL_WAITS, struct.pack("Q", ticket))  # so the pid was still the caller's
            file = f"/proc/self/fd/{fd}"
            if not f"{os.readlink(file)}/".startswith(self._writable):
                raise PermissionError(errno.EPERM, "not in a writable place")
            if "chmod" in name:
                os.chmod(file, values[0] & 0o7777)
            elif "chown" in name:
                kernel.call("fchownat", _AT_FDCWD, file, values[0], values[1])
            else:
                times = _read(memory, values[0], 32).ljust(32, b"\xff") if values[0] else None
                kernel.call("utimensat", _AT_FDCWD, file, times)


def _check_signal(target: int) -> None:
    """A process group cannot span sessions, and the tree has its own, so one member speaks for a group."""
    if target == 0:
        return
    if target == -1:
        raise PermissionError(errno.EPERM, "that means every process")
    if not (tree.holds(target) if target > 0 else tree.holds_group(-target)):
        raise ProcessLookupError(errno.ESRCH, "not in this run")


def _int(register: int) -> int:
    return ctypes.c_int(register).value


def _read(memory: int, address: int, size: int) -> bytes:
    try:
        return os.pread(memory, size, address)
    except OSError:
        raise OSError(errno.EFAULT, "bad address") from None


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Python does not repeat an ioctl that a child's exit has interrupted."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _open(path: str, flags: int) -> Iterator[int]:
    fd = os.open(path, flags)
    try:
        yield fd
    finally:
        os.close(fd)
