"""What a confined worker costs in each tier: `python -m bench.spawn [TIER ...]`. Linux only."""

import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from app.protocol.cell import Cell
from app.runner.confining import usage
from app.runner.confining.workers import Worker, Workers

ROUNDS = 40
ACTIVE = 100


def tree() -> list[usage.Process]:
    return usage.trees([os.getpid()])[os.getpid()]


def cpu_ms() -> float:
    """Of this process and all below it, living or collected, but not the kernel's deferred clean-up."""
    ticks = sum(sum(map(int, Path(f"/proc/{each.pid}/stat").read_text().split()[13:17])) for each in tree())
    return 1000 * ticks / os.sysconf("SC_CLK_TCK")


async def started(workers: Workers, cell: Cell) -> Worker:
    """A worker whose entry has said its first word."""
    worker = await workers.spawn(cell)
    await asyncio.get_running_loop().sock_recv(worker.connection, 4096)
    return worker


async def stop(worker: Worker) -> None:
    await worker.stop()
    worker.connection.close()


async def measure(workers: Workers, cell: Cell) -> list[float]:
    starts, stops, cpu = [], [], cpu_ms()
    for _ in range(ROUNDS):
        await asyncio.sleep(0.06)
        before = time.perf_counter()
        worker = await started(workers, cell)
        running = time.perf_counter()
        await stop(worker)
        starts.append(running - before)
        stops.append(time.perf_counter() - running)
    cpu = (cpu_ms() - cpu) / ROUNDS

    await asyncio.sleep(0.2)
    memory, before = sum(map(usage.own_memory, tree()[1:])), time.perf_counter()
    active = await asyncio.gather(*(started(workers, cell) for _ in range(ACTIVE)))
    burst = (time.perf_counter() - before) / ACTIVE
    await asyncio.sleep(0.2)
    memory = (sum(map(usage.own_memory, tree()[1:])) - memory) / ACTIVE
    await asyncio.gather(*map(stop, active))
    return [1000 * median(starts), 1000 * median(stops), cpu, 1000 * burst, memory / 2**20]


async def main() -> None:
    print("| Tier | Start, ms | Stop, ms | CPU, ms | Start in a burst, ms each | PSS, MB |\n|---|---|---|---|---|---|")
    for tier in sys.argv[1:] or ["namespaces", "landlock", "none"]:
        with tempfile.TemporaryDirectory() as data_dir:
            workers = await Workers.start(Path(data_dir), tier)
            workers.prepare(folder := Path(data_dir, "sessions/bench"))
            figures = await measure(workers, Cell(str(folder), entry="probe"))
            await workers.close()
        print(f"| `{tier}` |", " | ".join(f"{figure:.1f}" for figure in figures), "|")


if __name__ == "__main__":
    asyncio.run(main())
