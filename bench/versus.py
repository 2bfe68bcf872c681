"""Times Runyard on scripted work and, with --sdk, the Claude Agent SDK beside it.

The model answers at once, so the figures are each side's own overhead. The SDK (the `bench` extra) is
called in-process with no sandbox, database or HTTP hop; Runyard runs with its defaults.
Run it from the repository's root: python -m bench.versus
"""

import argparse
import asyncio
import contextlib
import os
import tempfile
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from statistics import median

from app.protocol.base import Json
from app.scripted.client import Script, ScriptedModel, scripted_model
from bench.offline import go_offline
from tests.support.postgres import Postgres
from tests.support.processes import descendants, pss_mb
from tests.support.service import Service
from tests.support.steps import DONE, HOLD, call

TOOLS = ["Read", "Write", "Edit", "Bash", "Grep", "Glob"]
OPTIONS: Json = {"tools": TOOLS, "allowed_tools": TOOLS, "permission_mode": "dontAsk", "setting_sources": []}


def streamed_text(events: list[Json]) -> int:
    return sum(len(event.get("delta", {}).get("text", "")) for event in events)


class Sdk:
    def __init__(self, model: ScriptedModel, scratch: str) -> None:
        self.scratch, self.folders = scratch, dict[str, str]()
        self.not_ours = set(descendants(os.getpid()))
        self.env = model.env | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        os.environ["CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK"] = "1"

    async def run(self, prompt: str, files: dict[str, str], **options: object) -> str:
        from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, StreamEvent, UserMessage, query

        cwd = self.folders.get(str(options.get("resume"))) or tempfile.mkdtemp(dir=self.scratch)
        for name, text in files.items():
            Path(cwd, name).write_text(text)
        stream = query(prompt=prompt, options=ClaudeAgentOptions(cwd=cwd, env=self.env, **OPTIONS, **options))
        messages = [message async for message in stream]
        [result] = [message for message in messages if isinstance(message, ResultMessage)]
        answers = [block for message in messages if isinstance(message, UserMessage) for block in message.content]
        assert not result.is_error and not any(getattr(block, "is_error", False) for block in answers), result
        self.streamed = streamed_text([message.event for message in messages if isinstance(message, StreamEvent)])
        self.folders[result.session_id] = cwd
        return result.session_id

    def pids(self) -> list[int]:
        return [os.getpid(), *(set(descendants(os.getpid())) - self.not_ours)]


class Runyard:
    def __init__(self, running: Service) -> None:
        self.service = running

    async def run(self, prompt: str, files: dict[str, str], **options: object) -> str:
        body = {"prompt": prompt, "options": OPTIONS | options} | ({"workspace": {"files": files}} if files else {})
        events = await asyncio.to_thread(list, self.service.stream("/runs", body))
        [result] = [event for event in events if event["type"] == "result"]
        answers = [block for event in events if event["type"] == "user" for block in event["message"]["content"]]
        assert not result["is_error"] and not any(isinstance(b, dict) and b.get("is_error") for b in answers), result
        self.streamed = streamed_text([event["event"] for event in events if event["type"] == "stream_event"])
        return result["session_id"]

    def pids(self) -> list[int]:
        return [self.service.process.pid, *self.service.descendants()]


Side = Sdk | Runyard


def unchecked(model: ScriptedModel, steps: list[Json]) -> Script:
    """Checking and recording would add the model's own time to every turn."""
    return model.script(steps, record=False, strict=False)


def source(lines: int, tag: object = "") -> str:
    return "".join(f"value_{tag}_{n} = compute({n}, 'some ordinary source text')\n" for n in range(lines))


async def until_first_request(side: Side, model: ScriptedModel, **options: object) -> float:
    times = []
    for _ in range(9):
        script = unchecked(model, [DONE])
        began = time.time()
        await side.run(script.marker, {}, **options)
        times.append(script.requests()[0]["at"] - began)
    return median(times) * 1000


async def turn_gaps(
    side: Side, model: ScriptedModel, steps: list[Json], files: dict[str, str]
) -> tuple[str, list[float]]:
    script = unchecked(model, [*steps, DONE])
    session = await side.run(script.marker, files)
    arrivals = [request["at"] for request in script.requests()]
    assert len(arrivals) == len(steps) + 1, f"{len(arrivals)} model requests for {len(steps) + 1} steps"
    return session, [(later - earlier) * 1000 for earlier, later in pairwise(arrivals)]


async def reads(side: Side, model: ScriptedModel, turns: int) -> tuple[str, list[float]]:
    files = {f"f{n}.py": source(60, n) for n in range(turns)}
    return await turn_gaps(side, model, [call("Read", file_path=name) for name in files], files)


async def start_ms(side: Side, model: ScriptedModel) -> float:
    """New session: from the call until the model gets its first request."""
    return await until_first_request(side, model)


async def resume_ms(side: Side, model: ScriptedModel) -> float:
    """The same for a follow-up on a session of 100 turns."""
    session, _ = await reads(side, model, 100)
    return await until_first_request(side, model, resume=session)


async def read_turn_ms(side: Side, model: ScriptedModel) -> float:
    """Between model requests, one Read a turn."""
    return median((await reads(side, model, 30))[1])


async def edit_turn_ms(side: Side, model: ScriptedModel) -> float:
    """Between model requests, one Edit of a 500-line file a turn."""
    edits = [call("Edit", file_path="a.py", old_string=f"value__{n} =", new_string=f"new_{n} =") for n in range(30)]
    return median((await turn_gaps(side, model, [call("Read", file_path="a.py"), *edits], {"a.py": source(500)}))[1])


async def bash_turn_ms(side: Side, model: ScriptedModel) -> float:
    """Between model requests, one short shell command a turn."""
    return median((await turn_gaps(side, model, [call("Bash", command=f"echo {n} | wc -c") for n in range(30)], {}))[1])


async def late_turn_ms(side: Side, model: ScriptedModel) -> float:
    """Between model requests at turns 180 to 200, about 0.7 MB of history."""
    return median((await reads(side, model, 200))[1][-20:])


async def stream_ms(side: Side, model: ScriptedModel) -> float:
    """A whole run that relays 20,000 text deltas to its caller. Joining deltas is allowed."""
    script = unchecked(model, [{"text": "word " * 20_000, "chunk_chars": 5}])
    began = time.time()
    await side.run(script.marker, {}, include_partial_messages=True)
    assert side.streamed == 100_000, f"{side.streamed} of 100,000 characters arrived as deltas"
    return (time.time() - began) * 1000


async def run_cost_ms(side: Side, model: ScriptedModel) -> float:
    """Wall time per run over 48 runs of Read, Bash and an answer, 8 at a time."""
    script = unchecked(model, [call("Read", file_path="a.py"), call("Bash", command="wc -l a.py"), DONE])

    async def six_runs() -> None:
        for _ in range(6):
            await side.run(script.marker, {"a.py": source(60)})

    began = time.time()
    await asyncio.gather(*(six_runs() for _ in range(8)))
    return (time.time() - began) * 1000 / 48


async def memory_mb(side: Side, model: ScriptedModel) -> float:
    """PSS that each further active run adds, from 8 to 32 runs that have read a file and await the model."""
    script = unchecked(model, [call("Read", file_path="a.py"), DONE | HOLD])
    runs: list[asyncio.Task[str]] = []
    levels = []
    for count in (8, 32):
        runs += [asyncio.create_task(side.run(script.marker, {"a.py": source(60)})) for _ in range(count - len(runs))]
        while len(script.requests()) < 2 * count and not any(run.done() for run in runs):
            await asyncio.sleep(0.2)
        await asyncio.sleep(1)
        levels.append(pss_mb(side.pids()))
    overlapped = not any(run.done() for run in runs)
    script.release()
    await asyncio.gather(*runs)
    assert overlapped, "the 32 runs were not all active at once"
    return (levels[1] - levels[0]) / 24


MEASURES: dict[str, Callable[[Side, ScriptedModel], Awaitable[float]]] = {
    measure.__name__: measure
    for measure in (
        start_ms, resume_ms, read_turn_ms, edit_turn_ms, bash_turn_ms, late_turn_ms, stream_ms, run_cost_ms, memory_mb
    )
}  # fmt: skip


async def one_round(arguments: argparse.Namespace) -> dict[str, list[float]]:
    """For each measure, Runyard's figure and then the SDK's, on a fresh service."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
    with contextlib.ExitStack() as stack:
        model = stack.enter_context(scripted_model())
        url = stack.enter_context(Postgres(durable=True)).new_database() if arguments.postgres else None
        sides: list[Side] = [Runyard(stack.enter_context(Service(model, database_url=url)).start())]
        if arguments.sdk:
            sides.append(Sdk(model, stack.enter_context(tempfile.TemporaryDirectory())))
        for side in sides:
            await reads(side, model, 2)
        return {name: [await MEASURES[name](side, model) for side in sides] for name in arguments.measures or MEASURES}


def main(arguments: argparse.Namespace) -> None:
    if arguments.sdk:
        go_offline()
    rounds = [asyncio.run(one_round(arguments)) for _ in range(arguments.rounds)]
    for name in rounds[0]:
        ours, *sdk = zip(*(figures[name] for figures in rounds), strict=True)
        row = f"{name:14} runyard {median(ours):8.2f}"
        if sdk:
            ratios = sorted(theirs / own for own, theirs in zip(ours, sdk[0], strict=True))
            row += f"    sdk {median(sdk[0]):8.2f}    ratio {median(ratios):5.1f} ({ratios[0]:.1f} to {ratios[-1]:.1f})"
        print(row)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sdk", action="store_true", help="also time the Claude Agent SDK")
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--rounds", type=int, default=3, help="of which the median is shown")
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - MEASURES.keys():
        parser.error(f"no such measure: {', '.join(unknown)}")
    main(arguments)
