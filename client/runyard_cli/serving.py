"""Sees one prompt or the bridge through signals to an exit code."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from runyard_client.errors import RunyardError
from runyard_client.service import Runyard

from runyard_cli import plain_wire, stdio
from runyard_cli.turns import Turns


class Served(Protocol):
    turns: Turns

    async def serve(self) -> int: ...

    async def stop(self) -> None: ...


def serve(front_for: Callable[[Runyard], Served]) -> int:
    # A callback's failure reaches its program as a denied call, and stderr stays silent.
    logging.getLogger("runyard_client").addHandler(logging.NullHandler())
    gc.freeze()
    gc.enable()
    return asyncio.run(_serve(front_for))


async def _serve(front_for: Callable[[Runyard], Served]) -> int:
    async with Runyard(wire=plain_wire.if_suitable()) as runyard:
        front = front_for(runyard)
        stopping: dict[int, asyncio.Task[None]] = {}

        async def stop() -> None:
            with suppress(RunyardError):
                await front.stop()

        def on_signal(number: int) -> None:
            """The first cancels the run, whose changes still come back. The second leaves that to the lease."""
            if not stopping:
                stopping[number] = asyncio.create_task(stop())
            elif number != signal.SIGHUP:  # A closing terminal sends one through the shell, and one more by itself.
                os._exit(128 + number)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
        code = await front.serve()
        await front.turns.aclose()
        if stdio.failures:
            raise RunyardError(f"Cannot write to stdout: {stdio.failures[0].strerror}.")
        return 128 + min(stopping) if stopping else code
