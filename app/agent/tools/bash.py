"""The Bash tool."""

import os
import re
import shlex
from contextlib import closing

from pydantic import Field

from app.agent.child import Child, Sink
from app.agent.tools.base import BuiltIn, Input, Output, ToolContext, ToolError
from app.agent.tools.capture import Capture
from app.protocol.base import Json, clean

DEFAULT_TIMEOUT_MS = 120_000
MAX_TIMEOUT_MS = 600_000

_GATE = "read -r _ || exit; exec </dev/null; "
"""Bash takes as long to start as a commit does, so it starts beside it and waits here for a line."""
_MAY_MOVE = re.compile(r"\b(?:cd|pushd|popd|source|eval)\b|(?:^|[\s;&|{])\.\s")
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|\d*>&\d*""", re.DOTALL)
_ANSWERS_BY_CODE = re.compile(r"\s*(?:grep|egrep|fgrep|rg|diff|cmp|git\s+grep)\s")
"""For these programs, the exit code 1 is an answer and not a failure."""


class BashInput(Input):
    command: str = Field(min_length=1)
    timeout: float = Field(DEFAULT_TIMEOUT_MS, gt=0, description=f"Milliseconds to wait, at most {MAX_TIMEOUT_MS}.")
    description: str | None = Field(None, description="What the command does, in a few words.")
    run_in_background: bool = Field(False, description="Return at once, with a task id and an output file.")


class Bash(BuiltIn[BashInput]):
    name = "Bash"
    description = (
        "Runs a command in a new bash with no terminal or input. The current folder carries over to the next "
        "command; variables do not. Long output is cut and saved to a file. A command that outlasts its timeout goes "
        "on in the background, and you are told when it ends. All commands are killed when you give your final "
        "answer. For reading, changing and searching files, prefer the tools made for that."
    )
    input_type = BashInput
    starts_early = True

    async def run(self, given: BashInput, context: ToolContext) -> Output:
        task_id = "b" + os.urandom(4).hex()
        capture = Capture(f"{context.places.outputs}/{task_id}.output")
        reported_folder = bytearray()
        child = _start(given, capture, reported_folder, context)
        try:
            if context.committed:
                await context.committed
        except BaseException:
            child.kill()
            raise
        child.feed(b"\n")
        if given.run_in_background:
            return _to_background(task_id, child, capture, "The command runs", context)
        timeout_ms = min(given.timeout, MAX_TIMEOUT_MS)
        try:
            code = await child.wait(timeout_ms / 1000)
        except BaseException:
            capture.close()
            raise
        if code is None:
            return _to_background(task_id, child, capture, f"After {timeout_ms:.0f} ms the command goes on", context)
        context.processes.hold_for(child)
        with closing(capture):
            data, cut = _streams(capture)
        failed = code != 0 and not (code == 1 and not data["stderr"] and _answers_by_code(given.command))
        remarks = [
            f"Exit code {code}" if code else "",
            capture.whereabouts() if cut else "",
            _move(os.fsdecode(bytes(reported_folder)).removesuffix("\n"), context) if reported_folder else "",
        ]
        return Output(_content(data, *remarks), data, is_error=failed)


def shell_cwd(context: ToolContext) -> str:
    """Where the agent's next command starts."""
    if (folder := context.notes.get(_folder_note(context), ".")) == ".":
        return context.cwd
    path = os.path.normpath(os.path.join(context.cwd, folder))
    return path if os.path.isdir(path) else context.cwd


def _folder_note(context: ToolContext) -> str:
    """There is one for each `cwd`, which a follow-up may change."""
    return "shell_folder" + context.cwd.removeprefix(context.places.workspace)


def _start(given: BashInput, capture: Capture, reported_folder: bytearray, context: ToolContext) -> Child:
    command = given.command
    if "\0" in command:
        raise ToolError("The command holds a NUL character, which bash cannot take. Produce one with printf '\\0'.")

    def reporting(pipe: int) -> str:
        return f"{_GATE}trap '{{ builtin pwd -P >&{pipe}; }} 2>/dev/null' EXIT; eval {shlex.quote(command)}"

    # The trap costs a fork, as bash can no longer exec its last command, so it is set only where it may matter.
    reports = not given.run_in_background and _MAY_MOVE.search(command)
    sinks: list[Sink] = [capture.on_stdout, capture.on_stderr, *([reported_folder.extend] if reports else [])]
    folder = shell_cwd(context)
    try:
        script = reporting if reports else _GATE + command
        return context.processes.start(script, sinks, cwd=folder, env=context.env, stdin=None)
    except OSError as error:
        context.notes.set(_folder_note(context), ".")
        raise ToolError(f"The command could not start in {folder}: {error.strerror}.") from None


def _move(folder: str, context: ToolContext) -> str:
    """Notes where the command left the shell. Returns a remark if the next one cannot start there."""
    inside = (folder + "/").startswith(os.path.realpath(context.places.workspace) + "/") and clean(folder) == folder
    # Relative, because a fork or another node may have the workspace at another path.
    context.notes.set(_folder_note(context), os.path.relpath(folder, os.path.realpath(context.cwd)) if inside else ".")
    return "" if inside else f"The next command starts in {context.cwd} again."


def _answers_by_code(command: str) -> bool:
    last = re.split(r"[;&|\n]", _QUOTED.sub("_", command).strip())[-1]
    return bool(_ANSWERS_BY_CODE.match(last))


def _streams(capture: Capture) -> tuple[Json, bool]:
    stdout, stderr, cut = capture.texts()
    stderr = stderr.replace(_GATE, "")  # A syntax error quotes its line.
    data: Json = {"stdout": _trimmed(stdout), "stderr": _trimmed(stderr), "interrupted": False}
    if cut:
        data["persistedOutputPath"] = capture.path
    return data, cut


def _trimmed(text: str) -> str:
    """The first line keeps its indentation, which means something in `git status --short` and in code."""
    text = text.rstrip()
    return text[text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1 :]


def _content(data: Json, *remarks: str) -> str:
    return "\n".join(filter(None, [data["stdout"], data["stderr"], *remarks])) or "(No output.)"


def _to_background(task_id: str, child: Child, capture: Capture, lead: str, context: ToolContext) -> Output:
    processes = context.processes

    def on_end(_: object) -> None:
        stopped = task_id not in processes.task_ids
        outcome = "was stopped" if stopped else f"ended with exit code {child.ended.result()}"
        capture.close(f"\n[The command {outcome}.]\n")
        processes.remove_task(task_id)
        processes.add_notice(context.notes, f"Background command {task_id} {outcome}. Its output is in {capture.path}.")

    capture.save()
    processes.add_task(task_id, child.kill)
    processes.hold_for(child)
    child.ended.add_done_callback(on_end)
    data, _ = _streams(capture)
    remark = f"{lead} in the background as task {task_id}, which TaskStop can stop. {capture.whereabouts()}"
    return Output(_content(data, remark), data | {"backgroundTaskId": task_id})
