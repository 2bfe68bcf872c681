"""One child process in a group of its own, watched from the event loop with no thread."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

Sink = Callable[[bytes], None]

_CHUNK = 1 << 16
_DRAIN_S = 0.05
"""How long output may still arrive after the process has exited, as from `> >(tee log)`."""


class Child:
    """Each sink gets a pipe: the first is stdout, the second stderr, and a third is passed as it is."""

    def __init__(
        self,
        argv: Sequence[str] | Callable[[int], Sequence[str]],
        sinks: Sequence[Sink],
        *,
        cwd: str,
        env: dict[str, str],
        stdin: bytes | None = b"",
    ) -> None:
        """`argv` may be a function of the last pipe's descriptor in the child. A `stdin` of None awaits `feed`."""
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[int] = self._loop.create_future()
        """The exit code as a shell gives it, set once the output is in. Wait through `wait`, which never cancels it."""
        self._pipes: dict[int, Sink] = {}
        self._drain: asyncio.TimerHandle | None = None
        with ExitStack() as theirs, ExitStack() as ours:
            ends = []
            for sink in sinks:
                reader, writer = os.pipe()
                ours.callback(os.close, reader)
                theirs.callback(os.close, writer)
                self._pipes[reader] = sink
                ends.append(writer)
            # With no preexec_fn, Popen uses vfork, whose cost does not grow with the worker's memory.
            self._process = subprocess.Popen(
                argv(ends[-1]) if callable(argv) else argv,
                bufsize=0,
                stdin=subprocess.DEVNULL if stdin == b"" else subprocess.PIPE,
                stdout=ends[0],
                stderr=ends[1],
                pass_fds=ends[2:],
                cwd=cwd,
                env=env,
                start_new_session=True,
            )
            ours.pop_all()
        for reader in self._pipes:
            os.set_blocking(reader, False)
            self._loop.add_reader(reader, self._read, reader)
        if stdin:
            self.feed(stdin)
        try:
            watch = os.pidfd_open(self._process.pid)
        except (AttributeError, OSError):  # Only Linux has pidfds.
            self._loop.run_in_executor(None, self._process.wait).add_done_callback(lambda _: self._exited())
        else:
            self._loop.add_reader(watch, self._reap, watch)

    def feed(self, data: bytes) -> None:
        """Gives the process all of its input."""
        if (stdin := self._process.stdin) and not stdin.closed:
            self._unsent = memoryview(data)
            os.set_blocking(stdin.fileno(), False)
            self._loop.add_writer(stdin.fileno(), self._feed, stdin.fileno())

    async def wait(self, timeout_s: float) -> int | None:
        """The exit code, or None if it still runs. Cancelling the wait kills the group."""
        try:
            await asyncio.wait([self.ended], timeout=timeout_s)
        except asyncio.CancelledError:
            self.kill()
            raise
        return self.ended.result() if self.ended.done() else None

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    @property
    def alive(self) -> bool:
        """Whether it runs, or something that it started does."""
        return not self.ended.done() or bool(self._pipes) or self._signal(0)

    def _signal(self, number: int) -> bool:
        try:
            os.killpg(self._process.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    def _feed(self, pipe: int) -> None:
        with suppress(BrokenPipeError):
            self._unsent = self._unsent[os.write(pipe, self._unsent) :]
            if self._unsent:
                return
        self._close_stdin()

    def _close_stdin(self) -> None:
        if (stdin := self._process.stdin) and not stdin.closed:
            self._loop.remove_writer(stdin.fileno())
            stdin.close()

    def _read(self, pipe: int) -> None:
        try:
            chunk = os.read(pipe, _CHUNK)
        except BlockingIOError:
            return
        if not chunk:
            self._loop.remove_reader(pipe)
            os.close(pipe)
            del self._pipes[pipe]
            if self._drain and not self._pipes:
                self._end()
        elif not self.ended.done():
            # Later output is read and dropped: closing the pipe would kill a server that was started with `&`.
            self._pipes[pipe](chunk)

    def _reap(self, watch: int) -> None:
        self._loop.remove_reader(watch)
        os.close(watch)
        self._process.wait()
        self._exited()

    def _exited(self) -> None:
        self._close_stdin()
        if self._pipes:
            self._drain = self._loop.call_later(_DRAIN_S, self._end)
        else:
            self._end()

    def _end(self) -> None:
        if self._drain:
            self._drain.cancel()
            self._drain = None
        code = self._process.returncode
        self.ended.set_result(128 - code if code < 0 else code)
