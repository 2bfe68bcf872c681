"""Process 1 inherits every orphan, and must collect them without taking an exit code that the agent waits for."""

import contextlib
import os
import signal
import time

_GRACE_S = 2.0
_ended_at: dict[int, float] = {}


def reap_from_now_on() -> None:
    signal.signal(signal.SIGCHLD, _reap)
    signal.siginterrupt(signal.SIGCHLD, False)


def _reap(*_: object) -> None:
    """A child of our own is in our process group or leads one. So may an orphan, which shows by being left."""
    global _ended_at
    now, waiting = time.monotonic(), {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(ChildProcessError, ProcessLookupError):
            if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                since = _ended_at.get(pid, now)
                if os.getpgid(pid) in (pid, os.getpgrp()) and now - since < _GRACE_S:
                    waiting[pid] = since
                else:
                    os.waitpid(pid, os.WNOHANG)
    _ended_at = waiting
