"""Chooses between one prompt and the bridge, and sees either through signals to an exit code."""

import asyncio
import logging
import os
import signal
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from runyard_client import Runyard, RunyardError

from runyard_cli import flags, plain_wire
from runyard_cli.bridge.bridge import Bridge
from runyard_cli.lease import Lease
from runyard_cli.paths import Paths
from runyard_cli.printing import Printing, read_prompt
from runyard_cli.stdio import complain


def run(arguments: list[str], lease: Lease) -> int:
    # A callback's failure reaches its program as a denied call, and stderr stays silent.
    logging.getLogger("runyard_client").addHandler(logging.NullHandler())
    try:
        given = flags.parse(arguments)
        if given.input_format == "text":
            given.prompt = read_prompt(given.prompt)
        return asyncio.run(_serve(given, lease))
    except (RunyardError, OSError) as error:
        complain(str(error))
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


async def _serve(given: Namespace, lease: Lease) -> int:
    async with Runyard(wire=plain_wire.if_suitable()) as runyard:
        kind = Bridge if given.input_format == "stream-json" else Printing
        front = kind(runyard, given, Paths(Path.cwd()), lease)
        stopping: dict[int, asyncio.Task[None]] = {}

        async def stop() -> None:
            with suppress(RunyardError):
                await front.stop()

        def on_signal(number: int) -> None:
            """The first cancels the run, whose changes still come back. The second leaves that to the lease."""
            if stopping:
                os._exit(128 + number)
            stopping[number] = asyncio.create_task(stop())

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
        code = await front.serve()
        await front.turns.aclose()
        return 128 + min(stopping) if stopping else code
