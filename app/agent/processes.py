"""A run's commands, and the tasks that go on in the background."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from app.agent.child import Child, Sink
from app.agent.notes import Notes
from app.protocol.cell import Places

HOOK_OUTPUT_BYTES = 4 << 20

_ARGUMENT_CHARACTERS = 30_000
"""Linux takes 128 KiB in one argument, and a character is at most 4 bytes."""


@dataclass(frozen=True)
class Finished:
    code: int | None
    """None where the command was killed at its timeout."""
    stdout: str
    stderr: str


class Processes:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._lingering: list[Child] = []
        self._tasks: dict[str, Callable[[], object]] = {}
        self._notices: dict[Notes, list[str]] = {}

    @cached_property
    def _bash(self) -> str:
        return shutil.which("bash", path=self._places.env.get("PATH")) or "/bin/bash"

    def start(
        self,
        script: str | Callable[[int], str],
        sinks: Sequence[Sink],
        *,
        cwd: str,
        env: dict[str, str],
        stdin: bytes | None,
    ) -> Child:
        """Starts bash. `script` and `sinks` are as Child's `argv` and `sinks`. Raises OSError or ValueError."""
        return Child(
            lambda pipe: [self._bash, "-c", *_arguments(script(pipe) if callable(script) else script)],
            sinks,
            cwd=cwd,
            env=self._places.env | env,
            stdin=stdin,
        )

    async def run(self, command: str, *, cwd: str, env: dict[str, str], stdin: bytes, timeout_s: float) -> Finished:
        """Runs a hook's command. One that cannot start has the code 127, as in a shell."""
        stdout, stderr = bytearray(), bytearray()
        try:
            child = self.start(command, [_capped(stdout), _capped(stderr)], cwd=cwd, env=env, stdin=stdin)
        except (OSError, ValueError) as error:
            return Finished(127, "", f"The command could not start: {error}")
        code = await child.wait(timeout_s)
        if code is None:
            child.kill()
        return Finished(code, stdout.decode(errors="replace"), stderr.decode(errors="replace"))

    def hold_for(self, child: Child) -> None:
        """Counts the child, and whatever it started, towards `holding`."""
        if child.alive:
            self._lingering.append(child)

    @property
    def holding(self) -> bool:
        """Whether a background command is alive, which parking would kill."""
        self._lingering = [child for child in self._lingering if child.alive]
        return bool(self._lingering)

    def add_task(self, task_id: str, stop: Callable[[], object]) -> None:
        self._tasks[task_id] = stop

    def remove_task(self, task_id: str) -> None:
        self._tasks.pop(task_id, None)

    @property
    def task_ids(self) -> list[str]:
        return list(self._tasks)

    def stop_task(self, task_id: str) -> None:
        self._tasks.pop(task_id)()

    def add_notice(self, agent_notes: Notes, notice: str) -> None:
        self._notices.setdefault(agent_notes, []).append(notice)

    def notices(self, agent_notes: Notes) -> list[str]:
        """A line for each of that agent's background commands that has ended since it last asked."""
        return self._notices.pop(agent_notes, [])


def _arguments(script: str) -> list[str]:
    """What follows `bash -c`. A script too long for one argument goes in several, which the shell joins."""
    if len(script) <= _ARGUMENT_CHARACTERS:
        return [script, "bash"]
    parts = [script[start : start + _ARGUMENT_CHARACTERS] for start in range(0, len(script), _ARGUMENT_CHARACTERS)]
    joined = "".join(f"${{{number}}}" for number in range(1, len(parts) + 1))
    return [f'eval "set --; {joined}"', "bash", *parts]


def _capped(kept: bytearray) -> Sink:
    return lambda chunk: kept.extend(chunk[: HOOK_OUTPUT_BYTES - len(kept)])
