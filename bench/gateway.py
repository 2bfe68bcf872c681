"""The gateway's CPU time beside that of the `anthropic` client. Run `python -m bench.gateway`."""

import asyncio
import gc
import json
import multiprocessing
import os
import time
from collections import deque
from statistics import median

import anthropic
import httpx2
import uvloop

from app.gateway import Gateway
from app.gateway.reply import Reply
from app.gateway.request import body, parameters
from app.gateway.sse import MessagesDecoder
from app.settings import Settings
from tests.gateway import wire

SHORT = [wire.message("user", "Hello")]
LONG = [wire.message("user", "x" * 1700)] * 400
FLOOD = wire.streamed(wire.sse(wire.events(wire.text(*["word "] * 20_000))))


async def wait():
    await asyncio.sleep(1)


WORKLOADS = {
    # name: the answer, the history, requests at once, rounds
    "short history": (wire.HELLO, SHORT, 1, 200),
    "0.7 MB history": (wire.HELLO, LONG, 1, 50),
    "20,000 deltas": (FLOOD, SHORT, 1, 5),
    "1,000 at once": ([wait, *wire.HELLO], SHORT, 1000, 1),
}


def serve(workload, pipe):
    async def run():
        server = wire.Server(seen=deque(maxlen=1))
        server.answer(WORKLOADS[workload][0])
        await server.start()
        pipe.send(server.url)
        await asyncio.Event().wait()

    uvloop.run(run())


def raw(client):
    """The client at its leanest: it only carries the bytes that the gateway makes and reads."""

    async def send(request):
        content = body(request, parameters(request))
        response = await client.post("/v1/messages", cast_to=httpx2.Response, content=content, stream=True)
        reply, decoder = Reply(request.messages), MessagesDecoder()
        async for data in response.aiter_bytes():
            reply.add(decoder.feed(data))
        return reply.completion()

    return send


def usual(client):
    parsed = {len(history): [json.loads(message) for message in history] for history in (SHORT, LONG)}

    async def send(request):
        messages = parsed[len(request.messages)]
        async with client.messages.stream(model=request.model.id, max_tokens=8000, messages=messages) as stream:
            return await stream.get_final_message()

    return send


async def measure(workload):
    _, history, at_once, rounds = WORKLOADS[workload]
    gateway, plain = Gateway(Settings()), anthropic.AsyncAnthropic()
    on_aiohttp = anthropic.AsyncAnthropic(http_client=anthropic.DefaultAioHttpClient())
    request = wire.request(gateway, messages=history)
    ways = {"gateway": gateway.send, "raw+aiohttp": raw(on_aiohttp), "raw": raw(plain), "stream()": usual(plain)}
    cells = []
    for name, send in ways.items():
        times = []
        for _ in range(rounds + 1):
            began = time.process_time()
            await asyncio.gather(*(send(request) for _ in range(at_once)))
            times.append((time.process_time() - began) * 1000 / at_once)
        cells.append(f"{name} {median(times[1:]):7.2f}")
    print(f"{workload:16}", *cells, "ms a request", sep="   ", flush=True)
    for client in (gateway, plain, on_aiohttp):
        await client.close()


if __name__ == "__main__":
    gc.freeze()
    for workload in WORKLOADS:
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.Process(target=serve, args=(workload, theirs), daemon=True)
        process.start()
        os.environ.update(ANTHROPIC_BASE_URL=ours.recv(), ANTHROPIC_API_KEY="made-up")
        uvloop.run(measure(workload))
        process.kill()
