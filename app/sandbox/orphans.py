"""Process 1 inherits every orphan, and must collect them without taking an exit code that the agent waits for."""

import gc
import os
import signal
import subprocess
from contextlib import suppress

_DELAY_S = 0.02  # by then the agent has collected its own, and there is usually nothing to do
_unclaimed: set[int] = set()


def reap_from_now_on() -> None:
    signal.signal(signal.SIGCHLD, _reap_soon)
    signal.signal(signal.SIGALRM, _reap)


def _reap_soon(*_: object) -> None:
    if not signal.getitimer(signal.ITIMER_REAL)[0]:
        signal.setitimer(signal.ITIMER_REAL, _DELAY_S)


def _reap(*_: object) -> None:
    """The kernel does not say which children are adopted. Ours are those that have a Popen."""
    global _unclaimed
    if not (ended := {int(name) for name in os.listdir("/proc") if name.isdigit() and _has_ended(int(name))}):
        return
    own = {getattr(each, "pid", None) for each in gc.get_objects() if issubclass(type(each), subprocess.Popen)}
    # A Popen that is just starting does not know its pid yet, so a child must be found unclaimed twice.
    unclaimed = ended - own
    for pid in unclaimed & _unclaimed:
        with suppress(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)
    _unclaimed = unclaimed - _unclaimed
    if _unclaimed:
        _reap_soon()


def _has_ended(pid: int) -> bool:
    try:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return False
