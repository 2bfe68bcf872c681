"""Where a run stands, folded from its log. A fresh start, a wake-up and a crash recovery all begin here."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from app.protocol.base import Json
from app.protocol.log import (
    MAIN,
    Changed,
    Closed,
    Compacted,
    Decided,
    Entry,
    Logged,
    Noted,
    Queued,
    Reply,
    Returned,
    Step,
)

MODE_NOTE = "run.mode"


@dataclass
class Position:
    """One agent's latest reply and what has been done about it."""

    reply: Reply | None = None
    turn: int = 0
    """The reply's turn, or 0 where the reply is an earlier run's."""
    steps: dict[str, Any] = field(default_factory=dict)
    decided: dict[str, Decided] = field(default_factory=dict)
    returned: dict[str, Returned] = field(default_factory=dict)
    compacted: bool = False
    notes: dict[str, Any] = field(default_factory=dict)

    def apply(self, entry: Entry) -> None:
        match entry:
            case Reply():
                self.reply, self.turn, self.compacted = entry, entry.turn, False
                self.steps, self.decided, self.returned = {}, {}, {}
            case Step():
                self.steps[entry.key] = entry.value
            case Decided():
                self.decided[entry.call_id] = entry
            case Returned():
                self.returned[entry.call_id] = entry
            case Compacted():
                self.compacted = True
            case Noted():
                self.notes[entry.name] = entry.value

    @property
    def open_calls(self) -> list[Json]:
        return [call for call in self.reply.calls if call["id"] not in self.returned] if self.reply else []


class State:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self.positions: defaultdict[str, Position] = defaultdict(Position)
        self.inbox: list[tuple[int, list[Json]]] = []
        self.closed: dict[str, Closed] = {}

    def apply(self, logged: Logged) -> None:
        entry, ours = logged.entry, logged.run_id == self._run_id
        match entry:
            case Queued():
                self.inbox.append((logged.seq, entry.content))
            case Closed():
                self.closed[entry.key] = entry
            case Changed(permission_mode=str(mode)):
                self.positions[MAIN].notes[MODE_NOTE] = mode
            case Reply() | Step() | Decided() | Returned() | Compacted() | Noted():
                self.positions[entry.agent].apply(entry)
                if not ours:
                    self.positions[entry.agent].turn = 0
