"""The Agent tool. A subagent is the same loop in the same worker, with a history of its own."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from pydantic import ConfigDict, Field

from app.agent.seat import Seat
from app.agent.tools.base import BuiltIn, Input, Output, ToolContext, ToolError
from app.protocol.base import Json, text_block, text_of
from app.protocol.frames import Ending, Failure
from app.protocol.options import AgentDefinition

_BACKGROUND_NOTE = "run.subagents"
_STOPPED = Ending(Failure("stopped", "It was stopped with TaskStop."))


class AgentInput(Input):
    model_config = ConfigDict(extra="ignore")

    description: str = Field(description="The task in a few words, for whoever watches.")
    prompt: str = Field(pattern=r"\S", description="The whole task. The subagent sees nothing of this conversation.")
    subagent_type: str = "general-purpose"
    model: str | None = Field(None, description="Only to override the subagent's own: opus, sonnet or haiku.")
    run_in_background: bool | None = Field(None, description="True unless you pass false to wait for the report.")


Start = Callable[[Seat, AgentInput], Awaitable[Ending]]


class Subagents(BuiltIn[AgentInput]):
    """One agent's children. Those in the background are noted, so that a wake-up takes them up again."""

    name = "Agent"
    input_type = AgentInput
    read_only = remote = resumable = True

    def __init__(self, seat: Seat, start: Start) -> None:
        self._seat, self._start = seat, start
        self._tasks: dict[str, asyncio.Task[Ending]] = {}
        kinds = [f"- {name}: {agent.description}" for name, agent in self._kinds().items()]
        self.description = (
            "Hands a task to a subagent, which works in a fresh context and reports back once. Use it for work that "
            "stands alone or would flood your own context. Calls made together run at the same time. A background "
            "subagent's report reaches you by itself, so do not poll for it. The subagent types are:\n"
        ) + "\n".join(kinds)

    def check(self, given: Json, context: ToolContext) -> Json:
        checked = {"subagent_type": "general-purpose"} | super().check(given, context)
        if checked["subagent_type"] not in self._kinds():
            kinds = ", ".join(self._kinds())
            raise ToolError(f"There is no subagent type {checked['subagent_type']!r}. The types are: {kinds}.")
        return checked

    async def run(self, given: AgentInput, context: ToolContext) -> Output:
        seat, task_id = self._seat, context.call_id
        if not seat.did(f"started:{task_id}"):
            seat.mark(f"started:{task_id}")
            seat.tell_viewers("task_started", task_id=task_id, tool_use_id=task_id, description=given.description)
        if not _in_background(self._kinds()[given.subagent_type], given):
            status, report = self._report(task_id, await self._work(task_id, given))
            data = {"status": status, "agentId": task_id, "content": [text_block(report)]}
            return Output(report, data, is_error=status != "completed")
        seat.notes.set(_BACKGROUND_NOTE, self._noted | {task_id: given.model_dump()})
        self.resume()
        text = f"The subagent is at work in the background as task {task_id}. Its report will reach you when it ends."
        return Output(text, {"status": "async_launched", "agentId": task_id})

    def resume(self) -> None:
        for task_id, given in self._noted.items():
            if task_id not in self._tasks:
                self._tasks[task_id] = asyncio.create_task(self._work(task_id, AgentInput(**given)))
                self._seat.run.processes.add_task(task_id, partial(self._stop, task_id))

    async def wait(self) -> None:
        """Until a background subagent has ended or the run has news."""
        news = asyncio.create_task(self._seat.host.news())
        await asyncio.wait([news, *self._tasks.values()], return_when=asyncio.FIRST_COMPLETED)
        news.cancel()

    @property
    def at_work(self) -> bool:
        return bool(self._tasks)

    def deliver_reports(self) -> None:
        due = len(self._tasks)
        for task_id in [task_id for task_id, task in self._tasks.items() if task.done()]:
            task, noted = self._tasks.pop(task_id), dict(self._noted)
            _, report = self._report(task_id, _STOPPED if task.cancelled() else task.result())
            report = text_of(self._seat.capped(task_id, report, among=due))
            self._seat.prompt(f"Task {task_id} ({noted.pop(task_id)['description']}) has ended.\n\n{report}")
            self._seat.notes.set(_BACKGROUND_NOTE, noted)
            self._seat.run.processes.remove_task(task_id)

    def cancel(self) -> None:
        for task_id, task in self._tasks.items():
            task.cancel()
            self._seat.run.processes.remove_task(task_id)

    def _stop(self, task_id: str) -> None:
        # Noted too, or a wake-up would set it to work again.
        Seat(self._seat.run, task_id, self._noted[task_id]["subagent_type"], self._seat).halt(_STOPPED)
        self._tasks[task_id].cancel()

    @property
    def _noted(self) -> dict[str, Json]:
        noted: dict[str, Json] = self._seat.notes.get(_BACKGROUND_NOTE, {})
        return noted

    def _kinds(self) -> dict[str, AgentDefinition]:
        return self._seat.run.project.agents

    async def _work(self, task_id: str, given: AgentInput) -> Ending:
        async with self._seat.run.subagent_slots[self._seat.depth]:
            return await self._start(Seat(self._seat.run, task_id, given.subagent_type, self._seat), given)

    def _report(self, task_id: str, ending: Ending) -> tuple[str, str]:
        """The subagent's status, and what its parent is told."""
        status, report = "completed", ending.text or "(no report)"
        if failure := ending.failure:
            status = {"max_turns": "completed", "stopped": "stopped"}.get(failure.code, "failed")
            report = f"The subagent did not finish. {failure.message}\n\n{ending.text}".strip()
        fields = {"status": status, "summary": report[:500], "output_file": ""}
        self._seat.tell_viewers("task_notification", task_id=task_id, tool_use_id=task_id, **fields)
        return status, report


def _in_background(definition: AgentDefinition, given: AgentInput) -> bool:
    if given.run_in_background is None:
        return definition.background is not False
    return given.run_in_background or bool(definition.background)
