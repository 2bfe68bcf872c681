"""Times the file, search and shell tools on their own: python -m bench.file_tools"""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import msgspec

from app.agent.notes import Notes
from app.agent.processes import Processes
from app.agent.tools.base import ToolContext
from app.agent.tools.bash import Bash
from app.agent.tools.edit import Edit
from app.agent.tools.glob import Glob
from app.agent.tools.grep import Grep
from app.agent.tools.read import Read
from app.protocol.cell import Places

SOURCE = "".join(f"value_{number} = compute({number}, scale=2)\n" for number in range(500))
COMMAND = "echo 1 | wc -c"


def context_in(folder):
    places = Places(folder, folder, folder, folder, {"PATH": os.environ["PATH"]})
    notes = Notes("main", {}, lambda noted: None)
    return ToolContext("call", folder, places, {}, notes, notes, lambda path: False, Processes(places), None)


async def report(label, times, action):
    samples = []
    for number in range(times):
        started = time.perf_counter()
        await action(number)
        samples.append((time.perf_counter() - started) * 1000)
    print(f"{label:48} median {statistics.median(samples):8.2f} ms   best {min(samples):8.2f} ms")


async def main(folder):
    context = context_in(folder)
    no_ripgrep = replace(context, places=msgspec.structs.replace(context.places, env={"PATH": ""}))

    def call(tool, context=context, **given):
        return tool.call(tool.check(given, context), context)

    def edit(number):
        return call(Edit(), file_path="a.py", old_string=f"value_{number} =", new_string=f"new_{number} =")

    async def bare_bash(_):
        subprocess.run(
            ["/bin/bash", "-c", COMMAND], stdin=subprocess.DEVNULL, capture_output=True, env=context.places.env
        )

    Path(folder, "a.py").write_text(SOURCE)
    await report("Read, 500 lines", 300, lambda _: call(Read(), file_path="a.py"))
    await report("Edit, 500 lines", 300, edit)
    await report(f"subprocess.run of bash -c '{COMMAND}'", 200, bare_bash)
    await report("Bash, the same command", 200, lambda _: call(Bash(), command=COMMAND))
    await report("Bash, 200 MB of output", 1, lambda _: call(Bash(), command="yes | head -c 200000000"))

    for number in range(50_000):
        path = Path(folder, f"tree/{number // 1000}/{number // 20}/{number}.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(SOURCE[:1000] + f"marker_{number}\n")
    await report("Glob, 50,000 files, one match", 5, lambda _: call(Glob(), pattern="**/49999.py"))
    await report("Glob, all match", 5, lambda _: call(Glob(), pattern="**/*.py"))
    rare, common = ({"pattern": text, "path": "tree", "output_mode": "content"} for text in ("marker_49999", "compute"))
    await report("Grep, 50,000 files, one match", 3, lambda _: call(Grep(), **rare))
    await report("Grep, all match", 3, lambda _: call(Grep(), **common))
    await report("Grep without ripgrep, one match", 1, lambda _: call(Grep(), no_ripgrep, **rare))
    await report("Grep without ripgrep, all match", 1, lambda _: call(Grep(), no_ripgrep, **common))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(temporary))
