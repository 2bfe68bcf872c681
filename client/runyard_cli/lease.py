"""Cancels the run of a command that was killed outright, and so could not."""

import os
from contextlib import suppress

RETRY_S = 10


class Lease:
    """A forked watcher reads run ids from a pipe. When the pipe closes, it cancels the last one."""

    def __init__(self) -> None:
        """Make it first, while the process is small and has no threads."""
        reading, self._writing = os.pipe()
        self._watcher = os.fork()
        if self._watcher == 0:
            try:
                os.close(self._writing)
                _watch(reading)
            finally:
                os._exit(0)
        os.close(reading)

    def hold(self, run_id: str) -> None:
        with suppress(BrokenPipeError):
            os.write(self._writing, f"{run_id}\n".encode())

    def release(self) -> None:
        self.hold("")

    def close(self) -> None:
        os.close(self._writing)
        os.waitpid(self._watcher, 0)


def _watch(reading: int) -> None:
    os.setsid()  # Out of reach of a signal to the command's whole group.
    nothing = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(nothing, standard)
    run_id = ""
    with open(reading) as lines:
        for line in lines:
            run_id = line.strip()
    if run_id:
        _cancel(run_id)


def _cancel(run_id: str) -> None:
    import asyncio

    from runyard_client import Runyard

    async def cancel() -> None:
        async with Runyard(retry_s=RETRY_S) as runyard:
            await runyard.transport.send("POST", f"/runs/{run_id}/cancel")

    asyncio.run(cancel())
