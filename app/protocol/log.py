"""The entries of a session's log. The model's history and the loop's position are both folded from them.

This is a stored format: a field may be added with a default, but none may be renamed or removed without a migration.
`agent` is the id of the Agent call that started a subagent, and empty for the main agent.
"""

from typing import Any, Literal
from uuid import UUID

from msgspec import Struct

from app.protocol.base import Json

MAIN = ""

Status = Literal["queued", "running", "waiting", "succeeded", "failed", "cancelled"]
ENDED = ("succeeded", "failed", "cancelled")

Outcome = Literal["succeeded", "failed", "denied", "invalid", "interrupted", "unknown", "deferred"]


class Tagged(Struct, tag=str.lower, tag_field="type", omit_defaults=True, kw_only=True):
    pass


# What a worker records.


class Context(Tagged):
    """The system prompt and the tools that an agent's requests carry from here on."""

    agent: str
    system: str
    tools: list[Json]


class Said(Tagged):
    """A user message: a prompt or, where `synthetic`, a reminder of ours."""

    agent: str
    content: list[Json]
    synthetic: bool = False
    typed: str | None = None
    """The user's own words, where a project's command has taken their place."""


class Decided(Tagged):
    """The verdict on a tool call. An allowed call that can change something starts only once this is committed."""

    agent: str
    call_id: str
    tool: str
    input: Json
    decision: Literal["allow", "deny"]
    step: str
    detail: str = ""
    changes: bool = False
    """Whether the call may change something, and so must never run twice."""


class Returned(Tagged):
    """A tool call's one result."""

    agent: str
    call_id: str
    content: str | list[Json]
    outcome: Outcome
    data: Any = None
    duration_ms: int = 0


class Step(Tagged):
    """The outcome of one step of the current turn, so that a wake-up does not take it again."""

    agent: str
    key: str
    value: Any = None


class Noted(Tagged):
    """A fact that outlives the turn and the run: a file's digest when read, the shell's folder, the task list."""

    agent: str
    name: str
    value: Any = None


class Compacted(Tagged):
    """Starts a new history: the summary, with `keep_round` the latest reply and its results, and, unless it is
    `manual`, the messages that the model has yet to answer."""

    agent: str
    summary: str
    trigger: Literal["auto", "manual"]
    pre_tokens: int
    post_tokens: int
    keep_round: bool = False


class UnansweredDropped(Tagged):
    """All that follows the latest summary is no longer sent, because no request can hold it."""

    agent: str


class Notice(Tagged):
    """A `system` message for viewers."""

    subtype: str
    fields: Json


WorkerEntry = Context | Said | Decided | Returned | Step | Noted | Compacted | UnansweredDropped | Notice


# What only the service writes.


FINISHED = ("end_turn", "stop_sequence", "tool_use")
"""The stop reasons of a reply that is whole."""


class Reply(Tagged):
    """A model's whole reply, as the Messages API shapes it."""

    agent: str
    turn: int
    """Counts this agent's replies in this run, from 1."""
    message: Json
    context_window: int
    cut_call: str | None = None
    """The tool whose call the output limit cut off. That call is not in `message`."""

    @property
    def calls(self) -> list[Json]:
        return [block for block in self.message["content"] if block["type"] == "tool_use"]


class ThinkingDropped(Tagged):
    """Thinking up to here is no longer sent, because its signatures no longer match."""

    agent: str


class Moved(Tagged):
    """The run's status changed."""

    status: Status
    at: float
    error: Json | None = None


class Asked(Tagged):
    request: Json


class Closed(Tagged):
    request_id: str
    kind: str
    reason: Literal["answered", "expired", "failed", "withdrawn"]
    answer: Json | None = None
    answered_by: str | None = None
    """Who answered or, where the handler failed, how."""
    key: str = ""
    client: bool = True
    """Whether the request was on the stream, as opposed to posted to an http handler."""


class Queued(Tagged):
    """A prompt or a later message, which waits in its run's inbox until the main agent is between turns."""

    content: list[Json]


class Changed(Tagged):
    permission_mode: str | None = None
    model: str | None = None


class Cancelled(Tagged):
    """Someone asked for the run to stop."""


class Checkpointed(Tagged):
    manifest: str


class Rewound(Tagged):
    """The entries after `to`, up to this one, no longer count. They stay in the log."""

    to: int


class Result(Tagged):
    message: Json


News = Closed | Queued | Changed | Cancelled
"""What reaches a run from outside while it is active."""

Entry = WorkerEntry | Reply | ThinkingDropped | Moved | Asked | News | Checkpointed | Rewound | Result


class Logged(Struct, array_like=True):
    """An entry in its place. Where it takes several numbers, `seq` is the last of them."""

    seq: int
    run_id: str
    entry: Entry


def width(entry: Entry) -> int:
    """How many numbers an entry takes: one for each event that viewers see of it, and at least one."""
    if isinstance(entry, Reply):
        return max(1, len(entry.message["content"]))
    return 2 if isinstance(entry, Compacted) else 1


def event_uuid(session_id: str, seq: int) -> str:
    """An event's uuid is its session's with its number folded in, so neither needs storing to find the other."""
    return f"{session_id[:24]}{int(session_id[24:], 16) ^ seq:012x}"


def event_seq(session_id: str, uuid: UUID) -> int:
    return UUID(session_id).int ^ uuid.int
