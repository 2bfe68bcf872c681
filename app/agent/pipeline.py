"""The one way of every tool call: validate, hooks, decide, record, execute, cap, hooks.

Each stage leaves its outcome in the log, so a worker that wakes up skips to the first stage that has none.
"""

import asyncio
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby

import msgspec

from app.agent import capping
from app.agent.approval import Approval, Deferred
from app.agent.hooks import Hooks
from app.agent.replies import OUTPUT_STEP
from app.agent.seat import Seat
from app.agent.tools.base import Output, Tool, ToolContext, ToolError
from app.protocol.base import Json, text_of
from app.protocol.frames import Ending, FailureError
from app.protocol.log import Decided, Outcome, Reply, Returned
from app.protocol.masks import unmasked
from app.protocol.options import HookEvent

PARALLEL_CALLS = 64

_UNKNOWN = (
    "Outcome unknown: the run was interrupted while this call was in progress, so it may have taken effect fully, "
    "partly or not at all. It was not repeated. Check the state of things before you try it again."
)


class Pipeline:
    def __init__(self, seat: Seat, hooks: Hooks, tools: Mapping[str, Tool]) -> None:
        self._seat, self._hooks, self._tools = seat, hooks, tools

    async def answer_batch(self, reply: Reply) -> None:
        await self._answer_open_calls()
        position = self._seat.position
        if reply.calls and self._hooks.matching("PostToolBatch") and not self._seat.halted:
            calls = [
                {"tool_name": call["name"], "tool_input": call["input"], "tool_use_id": call["id"]}
                | {"tool_response": position.returned[call["id"]].content}
                for call in reply.calls
            ]
            verdict = await self._hooks.fire("PostToolBatch", "", {"tool_calls": calls})
            if verdict.blocked:
                self._hooks.halt(verdict.reason)

    def abandon_open_calls(self) -> None:
        """For a subagent that has ended. The main agent's are closed with its run."""
        seat = self._seat
        for call in seat.position.open_calls:
            if not (begun := call["id"] in seat.position.decided):
                seat.host.record(Decided(seat.id, call["id"], call["name"], call["input"], "deny", "agent_ended"))
            text = f"The agent was stopped {'during this call' if begun else 'before this call began'}."
            self._return(call["id"], Output(text), "interrupted")

    async def _answer_open_calls(self) -> None:
        """Neighbouring read-only calls run together, and any other call alone and in its turn."""
        seat = self._seat
        for together, group in groupby(seat.position.open_calls, self._reads_only):
            calls = list(group)
            size = PARALLEL_CALLS if together else 1
            for batch in (calls[start : start + size] for start in range(0, len(calls), size)):
                if seat.cut_short:
                    return
                await (asyncio.gather(*map(self._answer, batch)) if batch[1:] else self._answer(batch[0]))

    def _reads_only(self, call: Json) -> bool:
        return call["name"] in self._tools and self._tools[call["name"]].read_only

    async def _answer(self, call: Json) -> None:
        seat, context = self._seat, self._context(call["id"])
        decided = seat.position.decided.get(call["id"])
        begun = decided is not None
        if not (decided := decided or await self._decide(call, context)):
            return None
        tool, ran = self._tools.get(decided.tool), f"ran:{decided.call_id}"
        if seat.did(ran):
            output, duration_ms = msgspec.convert(seat.position.steps[ran], tuple[Output, int])
        elif tool is None or (begun and decided.changes):
            return self._return(decided.call_id, Output(_UNKNOWN), "unknown")
        else:
            if tool.starts_early:
                context = replace(context, committed=seat.host.commit())
            elif decided.changes:
                await seat.host.commit()
            began = time.monotonic()
            output = await self._execute(tool, decided.input, context)
            if tool.name == "StructuredOutput" and not output.is_error:
                seat.mark(OUTPUT_STEP, output.data)
            output = self._cap(decided.call_id, output)
            duration_ms = round((time.monotonic() - began) * 1000)
        event: HookEvent = "PostToolUseFailure" if output.is_error else "PostToolUse"
        if self._hooks.matching(event, decided.tool):
            if not seat.did(ran):
                seat.mark(ran, msgspec.to_builtins((output, duration_ms)))
            output = await self._review(event, decided, output)
        self._return(decided.call_id, output, "failed" if output.is_error else "succeeded", duration_ms)
        if not output.is_error:
            self._follow_up(decided, output)
        return None

    async def _decide(self, call: Json, context: ToolContext) -> Decided | None:
        """Records the verdict, and returns it if the call is to run."""
        seat, call_id, name, given = self._seat, call["id"], call["name"], call["input"]
        try:
            if (tool := self._tools.get(name)) is None:
                raise ToolError(f"There is no tool named {name}. The tools are: {', '.join(self._tools) or 'none'}.")
            if name == "AskUserQuestion":  # Only the user may answer.
                given = {key: value for key, value in given.items() if key != "answers"}
            if name == "ExitPlanMode" and seat.mode != "plan":
                raise ToolError("Plan mode is not on, so there is nothing to leave. Go on with the work.")
            ruling = await Approval(seat, self._hooks, tool, context, tool.check(given, context)).rule()
        except ToolError as error:
            seat.host.record(Decided(seat.id, call_id, name, given, "deny", "validation", str(error)[:500]))
            self._return(call_id, self._cap(call_id, Output(str(error), is_error=True)), "invalid")
            return None
        except Deferred:
            deferred = {"id": call_id, "name": name, "input": given}
            seat.halt(Ending(stop_reason="tool_deferred", deferred=deferred, terminal_reason="tool_deferred"))
            return None
        if ruling.allowed and seat.cut_short:
            return None
        if seat.parent:
            seat.tell_progress(name)
        why, changes = ruling.decision, ruling.allowed and not (tool.read_only or tool.resumable)
        verdict = Decided(seat.id, call_id, name, ruling.input, "allow", why.step, why.detail, changes)
        if ruling.allowed:
            seat.host.record(verdict)
            return verdict
        seat.host.record(msgspec.structs.replace(verdict, decision="deny"))
        seat.tell_viewers("permission_denied", tool_name=name, tool_use_id=call_id, message=why.message)
        self._return(call_id, self._cap(call_id, Output(why.message, is_error=True)), "denied")
        return None

    async def _execute(self, tool: Tool, checked: Json, context: ToolContext) -> Output:
        try:
            with nullcontext() if tool.remote else self._seat.host.working():
                return await tool.call(unmasked(tool.name, checked, context.env), context)
        except (ToolError, FailureError) as error:
            return Output(str(error), is_error=True)
        except Exception as error:
            # A tool's surprise is the model's to work around. A crash would only repeat it.
            return Output(f"{tool.name} failed with {type(error).__name__}: {error}", is_error=True)

    def _cap(self, call_id: str, output: Output) -> Output:
        reply = self._seat.position.reply
        content = self._seat.capped(
            call_id, output.content, among=len(reply.calls) if reply else 1, is_error=output.is_error
        )
        return replace(output, content=content, data=capping.capped_data(output.data))

    async def _review(self, event: HookEvent, decided: Decided, output: Output) -> Output:
        fields: Json = {"tool_name": decided.tool, "tool_input": decided.input, "tool_use_id": decided.call_id}
        if output.is_error:
            fields |= {"error": text_of(output.content), "is_interrupt": False}
        else:
            fields["tool_response"] = output.for_hooks or (output.content if output.data is None else output.data)
        verdict = await self._hooks.fire(event, decided.call_id, fields, decided.tool)
        if verdict.blocked:
            self._seat.remind(f"A {event} hook objects to the {decided.tool} call:\n{verdict.reason}")
        if not verdict.output_replaced:
            return output
        response = verdict.fields["tool_response"]
        return self._cap(decided.call_id, replace(output, content=capping.from_hook(response), data=response))

    def _return(self, call_id: str, output: Output, outcome: Outcome, duration_ms: int = 0) -> None:
        self._seat.host.record(Returned(self._seat.id, call_id, output.content, outcome, output.data, duration_ms))

    def _follow_up(self, decided: Decided, output: Output) -> None:
        seat = self._seat
        seat.remind(output.follow_up or "")
        if decided.tool == "ExitPlanMode" and seat.run.mode == "plan":
            seat.run.switch_to("default")
        if decided.tool == "Read":
            told = seat.notes.get("memory") or []
            for path, text in seat.run.project.memory_for(decided.input["file_path"]).items():
                if path not in told:
                    seat.remind(text)
                    seat.notes.set("memory", told := [*told, path])

    def _context(self, call_id: str) -> ToolContext:
        seat, run = self._seat, self._seat.run
        return ToolContext(
            call_id, run.cwd, run.places, run.env, seat.notes, run.notes, seat.hides, run.processes, seat.host
        )
