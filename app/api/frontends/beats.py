"""What a chat shows of a run, in no dialect. `agent` is empty for the main agent, as in the log."""

from dataclasses import dataclass
from typing import Literal

from app.protocol.base import Json
from app.protocol.log import Returned, Status

Kind = Literal["text", "thinking"]


@dataclass(frozen=True)
class Passage:
    """A stretch of text or of thinking in one reply. An agent has at most one open."""

    agent: str
    reply_id: str
    kind: Kind


@dataclass(frozen=True)
class ToolCall:
    agent: str
    reply_id: str
    id: str
    name: str
    input: Json


@dataclass(frozen=True)
class Approval:
    """A permission request. Its call has the input that is asked about, which a hook may have rewritten."""

    request_id: str
    call: ToolCall
    expires_at: str


@dataclass(frozen=True)
class Subagent:
    """Its id is that of the call which started it."""

    call: ToolCall

    @property
    def name(self) -> str:
        return str(self.call.input.get("subagent_type", "general-purpose"))

    @property
    def description(self) -> str:
        return str(self.call.input.get("description", ""))


@dataclass(frozen=True)
class Opened:
    passage: Passage


@dataclass(frozen=True)
class Wrote:
    passage: Passage
    text: str


@dataclass(frozen=True)
class Shut:
    passage: Passage


@dataclass(frozen=True)
class Discarded:
    """The reply's passages so far, which are all shut, no longer count."""

    agent: str
    reply_id: str


@dataclass(frozen=True)
class Replied:
    agent: str
    calls: list[ToolCall]


@dataclass(frozen=True)
class Answered:
    """An approval was given or refused, or it expired."""

    approval: Approval
    approved: bool
    reason: str


@dataclass(frozen=True)
class Began:
    call: ToolCall


@dataclass(frozen=True)
class Finished:
    call: ToolCall
    result: Returned


@dataclass(frozen=True)
class Delegated:
    subagent: Subagent


@dataclass(frozen=True)
class Reported:
    subagent: Subagent
    status: str
    """`completed`, `failed` or `stopped`."""
    summary: str


@dataclass(frozen=True)
class Noticed:
    notice: Json


@dataclass(frozen=True)
class Paused:
    """The run can do no more until these are answered. The keys are the ids that the client answers by."""

    approvals: dict[str, Approval]


@dataclass(frozen=True)
class Ended:
    status: Status
    result: Json
    error: Json | None


Beat = (
    Opened
    | Wrote
    | Shut
    | Discarded
    | Replied
    | Answered
    | Began
    | Finished
    | Delegated
    | Reported
    | Noticed
    | Paused
    | Ended
)
