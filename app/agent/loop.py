"""The agent loop, for the main agent and subagents alike.

It keeps nothing that the log does not: every step first looks whether its outcome is already recorded, so running it
from the top takes up a parked or crashed run where that stopped.
"""

from app.agent import opening, replies
from app.agent.compaction import NO_ROOM, Compaction
from app.agent.hooks import Hooks
from app.agent.inbox import Inbox
from app.agent.pipeline import Pipeline
from app.agent.seat import Seat
from app.agent.subagents import AgentInput, Subagents
from app.agent.toolbox import Toolbox
from app.protocol.base import text_block
from app.protocol.frames import AskModel, Ending, FailureError
from app.protocol.log import Reply

MOST_STOP_BLOCKS = 8


class Agent:
    def __init__(self, seat: Seat, model: str | None = None) -> None:
        self._seat, self._model = seat, model
        self._hooks = Hooks(seat)
        self._subagents = Subagents(seat, self._run_subagent)
        self._toolbox = Toolbox(seat, self._subagents)
        self._pipeline = Pipeline(seat, self._hooks, self._toolbox.tools)
        self._compaction = Compaction(seat, self._hooks, model)
        self._inbox = Inbox(seat, self._hooks, self._compaction)

    async def run(self) -> Ending:
        """The main agent's work, which it finds in its inbox."""
        seat = self._seat
        while True:
            ending = await self._work(None)
            seat.notes.set("deferred", ending.deferred and ending.deferred["id"])
            await self._hooks.fire("SessionEnd", "", {"reason": "other"})
            if not self._inbox.waiting:
                await seat.run.servers.close()  # They start again if a message comes meanwhile.
            if not self._inbox.waiting:
                return replies.final(seat, ending)

    async def _work(self, task: str | None) -> Ending:
        """`task` is a subagent's prompt."""
        seat = self._seat
        opening.open_once(seat, self._toolbox)
        self._subagents.resume()
        try:
            reply = seat.position.reply
            ending = await (self._act_on(reply) if reply and seat.position.turn else self._begin(task))
            while not ending:
                ending = replies.out_of_turns(seat) or await self._take_turn()
        except FailureError as error:
            ending = Ending(error.failure)
        finally:
            self._subagents.cancel()
        if ending.failure:
            seat.halt(ending)  # Or a wake-up would try again.
        return ending

    async def _begin(self, task: str | None) -> Ending | None:
        seat, earlier = self._seat, self._seat.position.reply
        if task is None:
            source = "resume" if earlier else "startup"
            await self._hooks.fire("SessionStart", "", {"source": source}, source)
            if earlier and seat.notes.get("deferred"):
                await self._pipeline.answer_batch(earlier)
            await self._inbox.deliver()
        elif not seat.prompted:
            await self._hooks.fire("SubagentStart", "", {}, seat.kind)
            seat.prompt([text_block(task)])
        return seat.halted or (None if seat.prompted else self._inbox.unprompted)

    async def _take_turn(self) -> Ending | None:
        await self._compaction.make_room()
        await self._deliver()
        return self._seat.halted or await self._act_on(await self._ask_model())

    async def _ask_model(self) -> Reply:
        seat = self._seat
        call = AskModel(seat.id, self._model, seat.definition.effort if seat.definition else None)
        while True:
            opening.remind_of_changes(seat)
            try:
                return await seat.host.ask_model(call)
            except FailureError as error:
                if error.failure.code != NO_ROOM.code:
                    raise
            await self._compaction.after_overflow()

    async def _act_on(self, reply: Reply) -> Ending | None:
        seat = self._seat
        await self._pipeline.answer_batch(reply)
        if reply.message["stop_reason"] == "model_context_window_exceeded":
            await self._compaction.compact("cut", "auto")
        if halted := seat.halted:
            return halted
        ending = replies.ending_of(seat, reply, reports_due=self._subagents.at_work)
        return await self._stop(ending) if ending and not ending.failure else ending

    async def _stop(self, ending: Ending) -> Ending | None:
        """The model is done. The agent is too, unless a subagent, a new message or a hook has more for it."""
        seat = self._seat
        await self._deliver()
        while self._subagents.at_work and not (seat.prompted or seat.halted):
            await self._subagents.wait()
            await self._deliver()
        if not (seat.prompted or seat.halted):
            blocks = seat.notes.get("run.stop_blocks", 0)
            fields = {"stop_hook_active": blocks > 0, "last_assistant_message": ending.text}
            verdict = await self._hooks.fire("SubagentStop" if seat.parent else "Stop", "", fields, seat.kind or None)
            if (verdict.blocked or verdict.context) and blocks < MOST_STOP_BLOCKS:
                seat.notes.set("run.stop_blocks", blocks + 1)
                seat.prompt(f"A hook says that you are not done yet.\n{verdict.reason}")
            await self._deliver()
        return seat.halted or (None if seat.prompted else ending)

    async def _deliver(self) -> None:
        await self._inbox.deliver()
        self._subagents.deliver_reports()

    async def _run_subagent(self, seat: Seat, given: AgentInput) -> Ending:
        model = given.model or (seat.definition.model if seat.definition else None)
        seat.begin_task(given.description)
        subagent = Agent(seat, self._model if model in (None, "inherit") else model)
        try:
            return await subagent._work(given.prompt)
        finally:
            subagent._pipeline.abandon_open_calls()
