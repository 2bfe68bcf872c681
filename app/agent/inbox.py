"""Takes the run's prompt, and messages sent since, into the main agent's history between turns."""

import re

from app.agent.compaction import Compaction
from app.agent.hooks import Hooks
from app.agent.media import checked_block
from app.agent.seat import Seat
from app.protocol.base import Json, text_block, text_of
from app.protocol.frames import Failure, FailureError

_TAKEN_NOTE = "run.inbox"
_REFUSAL_NOTE = "run.refusal"
_COMPACT = re.compile(r"\s*/compact(?:\s+(.*))?", re.DOTALL)


class Inbox:
    def __init__(self, seat: Seat, hooks: Hooks, compaction: Compaction) -> None:
        self._seat, self._hooks, self._compaction = seat, hooks, compaction

    @property
    def refusal(self) -> str:
        """Why a hook last blocked a message."""
        return str(self._seat.notes.get(_REFUSAL_NOTE, ""))

    async def deliver(self) -> None:
        seat = self._seat
        for seq, content in () if seat.parent else seat.run.state.inbox:
            if seq > seat.notes.get(_TAKEN_NOTE, 0) and not seat.halted:
                await self._take(str(seq), content)
                seat.notes.set(_TAKEN_NOTE, seq)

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
        verdict = await self._hooks.fire("UserPromptSubmit", scope, {"prompt": text})
        if verdict.blocked:
            seat.notes.set(
                _REFUSAL_NOTE, refusal := f"A UserPromptSubmit hook blocked the prompt. {verdict.reason}".strip()
            )
            seat.tell_viewers("hook_message", hook_event="UserPromptSubmit", message=refusal)
        elif verdict.stop is None:
            seat.prompt(blocks)

    def _prepared(self, block: Json, *, first: bool) -> Json:
        if block["type"] != "text":
            return checked_block(block) if block["source"]["type"] == "base64" else block
        expanded = self._seat.run.project.expand(block["text"]) if first else ""
        return text_block(expanded) if expanded.strip() else block
