"""Forks one worker for each run: `python -m app.worker.forkserver SETUP`, with the service's socket as stdin.

Every worker inherits this process's memory, so it never sees a key, a cell or a frame. It has one thread.
"""

import gc
import importlib
import os
import select
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from typing import get_args, get_type_hints

import msgspec

from app.protocol.cell import ENDED, FORK, LEASE, ORDER, Cell, Setup
from app.sandbox import tree
from app.sandbox.landlock import Landlock
from app.sandbox.namespaces import Namespaces
from app.sandbox.syscalls import SUPPORTED
from app.sandbox.tier import Tier
from app.worker import keeper, rehearsal, spare

_REHEARSALS = 12  # CPython specialises a function once it has run a few times
_TIERS = {"namespaces": Namespaces, "landlock": Landlock, "none": Tier}


@dataclass(slots=True)
class _Child:
    number: int
    pid: int
    connection: int
    """The worker's end. We hold it to notice when the service closes the other."""
    lifeline: int | None
    """A keeper ends its tree when this closes, as it also does when we are killed."""


class _Server:
    def __init__(self, tier: Tier, service: socket.socket) -> None:
        self._tier, self._service = tier, service
        self._by_pid: dict[int, _Child] = {}
        self._by_number: dict[int, _Child] = {}
        self._by_connection: dict[int, _Child] = {}
        self._exits = keeper.notice_exits()
        self._lease_ms: int | None = None
        self._poll = select.poll()
        self._poll.register(service, select.POLLIN)
        self._poll.register(self._exits, select.POLLIN)

    def serve(self) -> None:
        """Returns when the service is gone."""
        while True:
            ready = {fd for fd, _ in self._poll.poll(self._lease_left_ms())}
            for fd in ready & self._by_connection.keys():
                self._stop(self._by_connection[fd].number)
            if self._exits in ready:
                os.read(self._exits, 4096)
                self._collect()
            if self._service.fileno() in ready:
                order, fds, _, _ = socket.recv_fds(self._service, ORDER.size, 2)
                if not order:
                    return
                verb, number = ORDER.unpack(order)
                if verb == FORK:
                    self._fork(number, *fds)
                elif verb == LEASE:
                    self._lease_ms = number
                else:
                    self._stop(number)

    def _lease_left_ms(self) -> int | None:
        """A service that is frozen or cut off cannot stop its workers, and others are about to take their runs."""
        if self._lease_ms is not None and (left := self._lease_ms - time.monotonic_ns() // 10**6) > 0:
            return left
        if self._lease_ms is not None:
            for number in list(self._by_number):
                self._stop(number)
        self._lease_ms = None
        return None

    def _fork(self, number: int, connection: int, stderr: int) -> None:
        held, lifeline = os.pipe() if self._tier.needs_keeper else (None, None)
        try:
            pid = self._tier.fork()
        except OSError as error:
            os.write(stderr, f"could not fork: {error}".encode())
            _close(connection, stderr, held, lifeline)
            self._service.sendall(ENDED.pack(number, 1))
            return
        if pid == 0:
            self._live(connection, stderr, held)
        _close(stderr, held)
        child = _Child(number, pid, connection, lifeline)
        self._by_pid[pid] = self._by_number[number] = self._by_connection[connection] = child
        self._poll.register(connection, select.POLLHUP)

    def _live(self, connection: int, stderr: int, lifeline: int | None) -> None:
        """The whole life of a child. It never returns into the server's code."""
        code = 1
        try:
            os.dup2(stderr, 2)
            keeper.ignore_exits()
            _close_all_but(connection, lifeline)
            if lifeline is None:
                code = spare.work(self._tier, connection, None)
            else:
                code = keeper.keep(self._tier, connection, lifeline)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)

    def _stop(self, number: int) -> None:
        if child := self._by_number.pop(number, None):
            del self._by_connection[child.connection]
            self._poll.unregister(child.connection)
            if child.lifeline is not None:
                os.close(child.lifeline)
            elif child.pid in self._by_pid:
                os.kill(child.pid, signal.SIGKILL)

    def _collect(self) -> None:
        for pid, code in keeper.exits():
            if child := self._by_pid.pop(pid, None):
                if code < 0 and child.lifeline is not None:
                    tree.kill_all(but=self._by_pid)  # a keeper was killed, and its tree fell to us
                self._stop(child.number)
                self._service.sendall(ENDED.pack(child.number, keeper.worker_code(code)))
                os.close(child.connection)


def _close(*fds: int | None) -> None:
    for fd in fds:
        if fd is not None:
            os.close(fd)


def _close_all_but(*kept: int | None) -> None:
    first = 3
    for fd in sorted(filter(None, kept)):
        os.closerange(first, fd)
        first = fd + 1
    os.closerange(first, os.sysconf("SC_OPEN_MAX"))


def _load_entries() -> None:
    for name in get_args(get_type_hints(Cell)["entry"]):
        module = importlib.import_module(f"app.worker.{name}")
        if hasattr(module, "warm_up"):
            module.warm_up()


def main() -> None:
    gc.disable()  # a collection leaves holes that workers would fill, copying a page for each
    setup = msgspec.json.decode(sys.argv[1], type=Setup)
    if setup.tier != "none" and not SUPPORTED:
        sys.exit("it needs Linux on x86_64 or arm64")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        tier = _TIERS[setup.tier](setup)
    except OSError as error:
        sys.exit(str(error))
    service = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)  # /dev/null
    tree.adopt_orphans()
    _load_entries()
    rehearsal.rehearse(_REHEARSALS)
    server = _Server(tier, service)
    gc.freeze()
    gc.enable()
    with suppress(ConnectionError):  # the service was killed
        server.serve()
    os._exit(0)


if __name__ == "__main__":
    main()
