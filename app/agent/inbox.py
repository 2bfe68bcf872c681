"""Takes the run's prompt, and messages sent since, into the main agent's history between turns."""

import re

from app.agent.compaction import Compaction
from app.agent.hooks import Hooks
from app.agent.media import checked_block
from app.agent.seat import Seat
from app.protocol.base import Json, text_block, text_of
from app.protocol.frames import Ending, Failure, FailureError

_TAKEN_NOTE = "run.inbox"
_REFUSAL_NOTE = "run.refusal"
_COMPACT = re.compile(r"\s*/compact(?:\s+(.*))?", re.DOTALL)


class Inbox:
    def __init__(self, seat: Seat, hooks: Hooks, compaction: Compaction) -> None:
        self._seat, self._hooks, self._compaction = seat, hooks, compaction

    @property
    def unprompted(self) -> Ending:
        """How a run ends whose prompt never reached the model: a hook blocked it, or it was /compact."""
        refusal = self._seat.notes.get(_REFUSAL_NOTE, "")
        return Ending(text=refusal, terminal_reason="prompt_blocked" if refusal else None)

    @property
    def waiting(self) -> list[tuple[int, list[Json]]]:
        seat = self._seat
        if seat.parent or seat.halted:
            return []
        return [(seq, content) for seq, content in seat.run.state.inbox if seq > seat.notes.get(_TAKEN_NOTE, 0)]

    async def deliver(self) -> None:
        while waiting := self.waiting:
            seq, content = waiting[0]
            await self._take(str(seq), content)
            self._seat.notes.set(_TAKEN_NOTE, seq)

    async def _take(self, scope: str, content: list[Json]) -> None:
        seat, text = self._seat, text_of(content)
        if command := _COMPACT.fullmatch(text):
            if seat.position.reply:
                await self._compaction.compact(scope, "manual", command[1])
            return
        try:
            blocks = [self._prepared(block, first=index == 0) for index, block in enumerate(content)]
        except ValueError as error:
            raise FailureError(
                Failure("bad_prompt", f"The prompt holds a block that no model takes: {error}")
            ) from None
        await self._compaction.make_room()
        verdict = await self._hooks.fire("UserPromptSubmit", scope, {"prompt": text})
        if verdict.blocked:
            seat.notes.set(
                _REFUSAL_NOTE, refusal := f"A UserPromptSubmit hook blocked the prompt. {verdict.reason}".strip()
            )
            seat.tell_viewers("hook_message", hook_event="UserPromptSubmit", message=refusal)
        elif verdict.stop is None:
            seat.prompt(blocks, typed=None if text_of(blocks) == text else text)

    def _prepared(self, block: Json, *, first: bool) -> Json:
        if block["type"] != "text":
            return checked_block(block) if block["source"]["type"] == "base64" else block
        expanded = self._seat.run.project.expand(block["text"]) if first else ""
        return text_block(expanded) if expanded.strip() else block
