"""What checkpoints cost: python -m bench.checkpoint [--files N] [--per-folder N] [--blob-url URL]"""

import argparse
import asyncio
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from app.store.workspaces import Workspaces


async def measure(
    label: str, work: Callable[[], Awaitable[object]], times: int = 1, before: Callable[[], object] = int
) -> None:
    walls, cpus = [], []
    for _ in range(times):
        before()
        wall, cpu = time.perf_counter(), time.process_time()
        await work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    print(f"{label:<44}{statistics.median(walls) * 1000:>10.2f}{statistics.median(cpus) * 1000:>10.2f}{times:>6}")


async def main(data: Path, files: int, per_folder: int, blob_url: str | None) -> None:
    workspaces = Workspaces(data, blob_url)
    workspace, copy = (workspaces.folder(name) / "workspace" for name in ("source", "copy"))
    workspace.mkdir(parents=True)
    copy.mkdir(parents=True)

    def checkpoint() -> Awaitable[str]:
        return workspaces.checkpoint("bench", "source")

    def write(path: str, size: int) -> None:
        (workspace / path).parent.mkdir(exist_ok=True)
        (workspace / path).write_bytes(os.urandom(size))

    print(f"{'median ms':<44}{'wall':>10}{'CPU':>10}{'n':>6}")
    await measure("empty", checkpoint, 200)
    write("a", 200)
    write("b", 200)
    await measure("three small files, one changed", checkpoint, 100, lambda: write("c", 200))
    await measure("three small files, unchanged", checkpoint, 200)

    for n in range(files):
        write(f"{n // per_folder}/{n}", 4096)
    await measure(f"{files} files of 4 KiB, first", checkpoint)
    await measure("  unchanged", checkpoint, 5)
    await measure("  one changed", checkpoint, 5, lambda: write("0/0", 4096))
    manifest = await checkpoint()
    await measure("  restored into an empty workspace", lambda: workspaces.restore("bench", "copy", manifest))
    write("0/0", 4096)
    manifest = await checkpoint()
    await measure("  restored with one changed", lambda: workspaces.restore("bench", "copy", manifest))

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with (workspace / "large").open("wb") as large:
        large.writelines(os.urandom(2**20) for _ in range(256))
    await measure("  with a new file of 256 MiB", checkpoint)
    print(f"that file raised peak memory by {(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) // 1024} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--per-folder", type=int, default=50)
    parser.add_argument("--blob-url")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder), options.files, options.per_folder, options.blob_url))
