"""A worker's parent in the tiers without a pid namespace. It outlives the worker, to end all that it started."""

import os
import select
import signal
import socket
from collections.abc import Iterator
from contextlib import suppress

from app.sandbox import tree
from app.sandbox.broker import Broker
from app.sandbox.tier import Tier
from app.worker import spare

_SIGNALLED = 128


def keep(tier: Tier, connection: int, lifeline: int) -> int:
    """Returns twice, with an exit code: in the worker and in the keeper."""
    tree.adopt_orphans()
    to_worker, to_keeper = socket.socketpair()
    if (worker := os.fork()) == 0:
        os.close(lifeline)
        to_worker.close()
        return spare.work(tier, connection, to_keeper)
    os.close(connection)
    to_keeper.close()
    code = None
    try:
        code = _watch(worker, to_worker, lifeline)
    finally:
        if code is None:
            os.kill(worker, signal.SIGKILL)
            code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(worker, signal.SIGKILL)
        tree.kill_all()
    return code if code >= 0 else _SIGNALLED - code


def worker_code(keeper_code: int) -> int:
    """The worker's exit code, or minus its signal."""
    return _SIGNALLED - keeper_code if keeper_code > _SIGNALLED else keeper_code


def _watch(worker: int, to_worker: socket.socket, lifeline: int) -> int | None:
    """Serve the worker until it ends, which gives its code, or until the lifeline closes."""
    exited = notice_exits()
    poll = select.poll()
    for fd in (lifeline, exited, to_worker.fileno()):
        poll.register(fd, select.POLLIN)
    broker = None
    while True:
        for pid, code in exits():
            if pid == worker:
                return code
        for fd, events in poll.poll():
            if fd == lifeline:
                return None
            if fd == exited:
                os.read(exited, 4096)
            elif fd == to_worker.fileno():
                poll.unregister(fd)
                if broker := Broker.engaged_by(to_worker):
                    poll.register(broker.listener, select.POLLIN)
            elif broker and events & select.POLLIN:
                broker.answer_one()
            else:
                poll.unregister(fd)


def notice_exits() -> int:
    """A descriptor that becomes readable whenever a child ends."""
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return readable


def ignore_exits() -> None:
    """Undo `notice_exits`, in a child."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def exits() -> Iterator[tuple[int, int]]:
    """Collect the children that have ended, each as its pid and its exit code or minus its signal."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended[0], os.waitstatus_to_exitcode(ended[1])
