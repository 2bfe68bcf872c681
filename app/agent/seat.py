"""One agent's place in its run, and its means of recording what it does there."""

import time
from collections.abc import Callable
from typing import Any

import msgspec

from app.agent import capping
from app.agent.notes import Notes
from app.agent.run import Run
from app.permissions import Policy, scopes_of
from app.protocol.base import Json, text_block
from app.protocol.frames import Ending
from app.protocol.log import MAIN, Notice, Said, Step
from app.protocol.options import AgentDefinition, Mode
from app.protocol.sizes import reported

_DUE = "due"
_HALT_NOTE = "run.halt"
_PROGRESS_NOTE = "run.progress"
_ENDING_THE_RUN = ("interrupted", "max_budget_usd")


class Seat:
    def __init__(self, run: Run, agent_id: str = MAIN, kind: str = "", parent: "Seat | None" = None) -> None:
        """A subagent's id is that of the call that started it, and `kind` names its definition."""
        self.run, self.host, self.id, self.kind, self.parent = run, run.host, agent_id, kind, parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.definition: AgentDefinition | None = run.project.agents[kind] if parent else None
        self.position = run.state.positions[agent_id]
        self.notes = Notes(agent_id, self.position.notes, run.host.record) if parent else run.notes
        self.scopes: list[Policy] = []
        """What the tool lists of this subagent, and of those above it, leave to it."""
        if parent and self.definition:
            self.scopes = [*parent.scopes, scopes_of(self.definition, run.policy)]

    @property
    def mode(self) -> Mode:
        inherited = self.parent.mode if self.parent else self.run.mode
        own = self.definition and self.definition.permission_mode
        if not own or inherited == "plan" or not self.run.may_use(own):
            return inherited
        # A file's mode is plan, dontAsk or default, and only under dontAsk could one of those approve more.
        return inherited if inherited == "dontAsk" and self.kind not in self.run.options.agents else own

    @property
    def hides(self) -> Callable[[str], bool]:
        """Whether a path may not be read. A search asks this of every file."""
        policy, scopes = self.run.policy, self.scopes
        return (lambda path: any(each.hides(path) for each in (policy, *scopes))) if scopes else policy.hides

    def capped(
        self, call_id: str, content: str | list[Json], *, among: int, is_error: bool = False
    ) -> str | list[Json]:
        """One of `among` results or reports that may reach the model together, cut to its share of the window."""
        limit = capping.share(reply.context_window, among) if (reply := self.position.reply) else capping.MOST_CHARS
        keep_at = f"{self.run.places.outputs}/{call_id}.txt"
        return capping.capped(content, is_error=is_error, limit=limit, keep_at=keep_at)

    def did(self, step: str) -> bool:
        return step in self.position.steps

    def mark(self, step: str, value: Any = None) -> None:
        self.host.record(Step(self.id, step, value))

    def remind(self, text: str) -> None:
        """Adds text that the model sees with its next request, if there is one."""
        if text.strip():
            self.host.record(Said(self.id, [text_block(text)], synthetic=True))

    def prompt(self, content: str | list[Json], typed: str | None = None) -> None:
        """Adds a message that the model must answer: a user's blocks, or text of ours."""
        if isinstance(content, str):
            self.remind(content)
        else:
            self.host.record(Said(self.id, content, typed=typed))
        self.mark(_DUE)

    @property
    def prompted(self) -> bool:
        return self.did(_DUE)

    def halt(self, ending: Ending) -> None:
        """Ends the agent before its next request. A note, since a step would be lost to a reply that is under way."""
        if not self.cut_short:
            everyone = ending.failure is not None and ending.failure.code in _ENDING_THE_RUN
            (self.run.notes if everyone else self.notes).set(_HALT_NOTE, msgspec.to_builtins(ending))

    @property
    def halted(self) -> Ending | None:
        noted = self.run.notes.get(_HALT_NOTE) or self.notes.get(_HALT_NOTE)
        return msgspec.convert(noted, Ending) if noted else None

    @property
    def cut_short(self) -> bool:
        """Whether no further call may begin. A hook's `continue: false` lets the batch finish."""
        return (halted := self.halted) is not None and bool(halted.failure or halted.deferred)

    def tell_viewers(self, subtype: str, **fields: Any) -> None:
        self.host.record(Notice(subtype, fields))

    def begin_task(self, description: str) -> None:
        """A subagent's progress is a note, so that its counts go on after a wake-up."""
        if not self.notes.get(_PROGRESS_NOTE):
            self.notes.set(_PROGRESS_NOTE, [description, time.time(), 0])

    def tell_progress(self, tool: str) -> None:
        description, began, calls = self.notes.get(_PROGRESS_NOTE)
        self.notes.set(_PROGRESS_NOTE, [description, began, calls + 1])
        tokens = reported(reply.message["usage"]) if (reply := self.position.reply) else 0
        usage = {"total_tokens": tokens, "tool_uses": calls + 1, "duration_ms": round((time.time() - began) * 1000)}
        fields = {"description": description, "usage": usage, "last_tool_name": tool}
        self.tell_viewers("task_progress", task_id=self.id, tool_use_id=self.id, **fields)
