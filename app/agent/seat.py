"""One agent's place in its run, and its means of recording what it does there."""

from typing import Any

import msgspec

from app.agent.notes import Notes
from app.agent.run import Run
from app.protocol.base import Json, text_block
from app.protocol.frames import Ending
from app.protocol.log import MAIN, Notice, Said, Step
from app.protocol.options import AgentDefinition, Mode

_DUE = "due"
_HALT = "halt"


class Seat:
    def __init__(self, run: Run, agent_id: str = MAIN, kind: str = "", parent: "Seat | None" = None) -> None:
        """A subagent's id is that of the call that started it, and `kind` names its definition."""
        self.run, self.host, self.id, self.kind, self.parent = run, run.host, agent_id, kind, parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.definition: AgentDefinition | None = run.project.agents[kind] if parent else None
        self.position = run.state.positions[agent_id]
        self.notes = Notes(agent_id, self.position.notes, run.host.record) if parent else run.notes

    @property
    def mode(self) -> Mode:
        inherited = self.parent.mode if self.parent else self.run.mode
        own = self.definition and self.definition.permission_mode
        return own if own and inherited != "plan" and self.run.may_use(own) else inherited

    def did(self, step: str) -> bool:
        return step in self.position.steps

    def mark(self, step: str, value: Any = None) -> None:
        self.host.record(Step(self.id, step, value))

    def remind(self, text: str) -> None:
        """Adds text that the model sees with its next request, if there is one."""
        if text.strip():
            self.host.record(Said(self.id, [text_block(text)], synthetic=True))

    def prompt(self, content: str | list[Json]) -> None:
        """Adds a message that the model must answer: a user's blocks, or text of ours."""
        if isinstance(content, str):
            self.remind(content)
        else:
            self.host.record(Said(self.id, content))
        self.mark(_DUE)

    @property
    def prompted(self) -> bool:
        return self.did(_DUE)

    def halt(self, ending: Ending) -> None:
        """Ends the agent once the calls in progress are done. A subagent takes its parents with it."""
        if not self.did(_HALT):
            self.mark(_HALT, msgspec.to_builtins(ending))
        if self.parent:
            self.parent.halt(ending)

    @property
    def halted(self) -> Ending | None:
        return msgspec.convert(self.position.steps[_HALT], Ending) if self.did(_HALT) else None

    def tell_viewers(self, subtype: str, **fields: Any) -> None:
        self.host.record(Notice(subtype, fields))
