"""Replaces a history that nears the end of the context window with a summary of it. The log keeps everything."""

import re
from typing import Literal

from app.agent.hooks import Hooks
from app.agent.prompts import summary_instruction
from app.agent.seat import Seat
from app.protocol.frames import Failure, FailureError, Summarize
from app.protocol.log import Compacted, UnansweredDropped
from app.protocol.sizes import estimate, reported

MOST_HEADROOM_TOKENS = 33_000
"""Room for the next reply, or for the summary. A small window keeps a sixth of itself instead."""
FUTILE_COMPACTIONS = 3

_FUTILE_NOTE = "run.futile_compactions"
_UNFINISHED = "compacting"
_SUMMARY = re.compile(r"<summary>(.*?)(?:</summary>|$)", re.DOTALL)
_INTRODUCTION = "The conversation so far no longer fits, so this summary stands for it. Go on from where it ends.\n\n"
NO_ROOM = Failure(
    "context_overflow",
    "The model's context window is too small even after compaction. The system prompt, project memory and tool "
    "definitions, or a single message, take too much of it: shorten them, or use a model with a larger window.",
)


class Compaction:
    def __init__(self, seat: Seat, hooks: Hooks, model: str | None) -> None:
        self._seat, self._hooks, self._model = seat, hooks, model

    async def make_room(self) -> None:
        """Compacts if the next request would leave too little of the window."""
        seat, position = self._seat, self._seat.position
        if unfinished := position.steps.get(_UNFINISHED):
            await self.compact(*unfinished)
        if not position.reply or position.compacted:
            return
        window = position.reply.context_window
        limit, used = window - min(MOST_HEADROOM_TOKENS, window // 6), reported(position.reply.message["usage"])
        if used + self._results_tokens() <= limit:
            seat.notes.set(_FUTILE_NOTE, None)
            return
        if used > limit:
            # The provider's own count is over the limit, perhaps straight after the last compaction.
            turns = sorted({*(seat.notes.get(_FUTILE_NOTE) or ()), position.turn})
            seat.notes.set(_FUTILE_NOTE, turns)
            if len(turns) > FUTILE_COMPACTIONS:
                raise FailureError(NO_ROOM)
        await self.compact("full", "auto")

    async def after_overflow(self) -> None:
        """Compacts, once. What is still too long then must not fail the session's later runs too."""
        seat = self._seat
        if seat.did("compacted:overflow"):
            seat.host.record(UnansweredDropped(seat.id))
            self._forget_reminders()
            raise FailureError(NO_ROOM)
        await self.compact("overflow", "auto")

    async def compact(self, scope: str, trigger: Literal["auto", "manual"], custom: str | None = None) -> None:
        seat, step = self._seat, f"compacted:{scope}"
        seat.mark(_UNFINISHED, [scope, trigger, custom])
        if not seat.did(step):
            await self._hooks.fire("PreCompact", scope, {"trigger": trigger, "custom_instructions": custom}, trigger)
            summary = await self._summarize(custom)
            reply, latest = seat.position.reply, self._results_tokens()
            before = (reported(reply.message["usage"]) if reply else 0) + latest
            latest += estimate(reply.message["content"]) if reply else 0
            keep = trigger == "auto" and reply is not None and bool(reply.calls) and latest < reply.context_window // 4
            keep = keep and not seat.position.compacted
            after = estimate(summary) + (latest if keep else 0)
            seat.host.record(Compacted(seat.id, _INTRODUCTION + summary, trigger, before, after, keep))
            seat.mark(step, summary)
            self._forget_reminders()
        fields = {"trigger": trigger, "compact_summary": seat.position.steps[step]}
        await self._hooks.fire("PostCompact", scope, fields, trigger)
        if not seat.parent:
            await self._hooks.fire("SessionStart", scope, {"source": "compact"}, "compact")
        seat.mark(_UNFINISHED)

    def _forget_reminders(self) -> None:
        """What was only said in the old history must be said again when it next applies."""
        for note in ("memory", "told_mode"):
            self._seat.notes.set(note, None)

    async def _summarize(self, custom: str | None) -> str:
        instruction = summary_instruction(custom)
        for insistence in ("", "\n\nCall no tool. Answer with the summary alone, and keep it short."):
            try:
                text = await self._seat.host.call_out(Summarize(self._seat.id, instruction + insistence, self._model))
            except FailureError as error:
                raise FailureError(NO_ROOM) if error.failure.code == NO_ROOM.code else error from None
            if summary := (found[1] if (found := _SUMMARY.search(text)) else text).strip():
                return str(summary)
        raise FailureError(
            Failure("compaction_failed", "The model wrote no whole summary, so the history is unchanged.", True)
        )

    def _results_tokens(self) -> int:
        return sum(estimate(returned.content) for returned in self._seat.position.returned.values())
