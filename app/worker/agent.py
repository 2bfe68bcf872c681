"""What a confined worker does for a run: takes its job, runs the agent and reports how it ended."""

import asyncio
import socket

import msgspec

from app.agent.loop import Agent
from app.agent.position import State
from app.agent.run import Run
from app.agent.seat import Seat
from app.agent.toolbox import STATELESS_TOOLS
from app.protocol.cell import Places
from app.protocol.channel import Channel
from app.protocol.frames import Ending, FailureError, Job, Order, Tell
from app.worker.host import SocketHost

_DECODER = msgspec.json.Decoder(Order)


def warm_up() -> None:
    """Done once in the fork server, so that workers share the result."""
    for tool in STATELESS_TOOLS:
        assert tool.input_schema


def main(connection: socket.socket, places: Places) -> None:
    asyncio.new_event_loop().run_until_complete(work(connection, places))


async def work(connection: socket.socket, places: Places) -> None:
    channel = await Channel.open(connection, _DECODER)
    job = await channel.receive()
    if not isinstance(job, Job):
        return
    state = State(job.run_id)
    host = SocketHost(channel, state)
    for _ in range(job.recap):
        if isinstance(told := await channel.receive(), Tell):
            host.hear(told.logged)
    # If the supervisor goes, the sandbox ends this process with the rest of its tree.
    listening = asyncio.create_task(host.listen())
    try:
        run = Run(job, places, host, state)
        host.holding = lambda: run.holding
        await run.connect()
        ending = await Agent(Seat(run)).run()
    except FailureError as error:
        ending = Ending(error.failure)
    host.finish(ending)
    await listening
