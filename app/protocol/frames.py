"""What a worker and its supervisor say to each other. The supervisor trusts none of it."""

from typing import Any, Literal

from msgspec import Struct, field

from app.protocol.answers import Kind
from app.protocol.base import Json
from app.protocol.log import Logged, Tagged, WorkerEntry
from app.protocol.options import Effort

RUN_NOTE = "run."
"""Notes whose names begin so end with their run."""


class Failure(Struct, omit_defaults=True):
    """Why a call to the supervisor, or a whole run, failed."""

    code: str
    message: str
    retryable: bool = False
    api_status: int | None = None


class FailureError(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class Ending(Struct, omit_defaults=True):
    """How a run, or a subagent, ended. It succeeded unless there is a `failure`."""

    failure: Failure | None = None
    text: str = ""
    stop_reason: str | None = None
    structured_output: Any = None
    deferred: Json | None = None
    """The `id`, `name` and `input` of the call that a hook put off until the session is resumed."""
    terminal_reason: str | None = None
    """How a hook ended a successful run early."""
    turns: int | None = None
    """How many replies the main agent had in this run."""


# What a worker may ask for. Each says what its answer is.


class Commit(Tagged):
    """Nothing, once all that was recorded is durable and the workspace may be changed."""


class AskModel(Tagged):
    """The `Reply` to an agent's logged context and history."""

    agent: str
    model: str | None = None
    effort: Effort | None = None


class Summarize(Tagged):
    """The text with which the model answers `instruction` after an agent's history. It does not join the history."""

    agent: str
    instruction: str
    model: str | None = None


class AskAside(Tagged):
    """A small model's content blocks for one prompt, outside any history. The judge gets the user's prompts too."""

    purpose: Literal["auto_mode", "web_fetch", "web_search"]
    system: str
    prompt: str
    allowed_domains: list[str] | None = None
    blocked_domains: list[str] | None = None


class AskCaller(Tagged):
    """Nothing: the answer comes as news, in the `Closed` entry with this key. A key is asked only once in a run."""

    key: str
    handler: str
    """The handler's address among the options."""
    kind: Kind
    fields: Json


class CallMcp(Tagged):
    """The result of one MCP method on a remote server, in its wire spelling."""

    server: str
    method: str
    params: Json
    declared: Json | None = None
    """The server's entry in a workspace's `.mcp.json`. Its host must be one that `network.allow` opens."""


class Fetch(Tagged):
    """A web page: its `url`, `status` and `text`, or the `redirect` to another host."""

    url: str


class Finish(Tagged):
    """No answer: the worker is stopped."""

    ending: Ending


Call = Commit | AskModel | Summarize | AskAside | AskCaller | CallMcp | Fetch | Finish


class Report(Struct, omit_defaults=True):
    """The one frame that a worker sends."""

    entries: list[WorkerEntry] = field(default_factory=list)
    calls: list[tuple[int, Call]] = field(default_factory=list)
    dropped_calls: list[int] = field(default_factory=list)
    """The numbers of calls whose answers nobody waits for any more, as after a subagent was stopped."""
    dropped_keys: list[str] = field(default_factory=list)
    """The same for requests to the caller."""
    seen: int = 0
    """The number of the latest news that the worker has taken in."""
    blocked: bool = False
    """Whether every branch of the run is waiting for the caller."""
    holding: bool = False
    """Whether a background command or a stdio MCP server is alive, which parking would kill."""


# What the supervisor sends.


class Bounds(Struct, omit_defaults=True):
    """What a tenant's runs may use. None means anything."""

    tools: list[str] | None = None
    modes: list[str] | None = None
    deny: list[str] = field(default_factory=list)
    """The deny rules that are not the caller's own, and so bind an approver's `updated_input` too."""


class Job(Tagged):
    run_id: str
    session_id: str
    options: Json
    """Without the URLs and headers of handlers and remote servers, and with the secrets of `env` filled in."""
    model: str
    web_search: bool
    """Whether the provider can search the web."""
    bounds: Bounds
    recap: int
    """How many `Tell` frames follow at once, with the part of the log that the loop's position depends on."""


class Answer(Tagged):
    id: int
    value: Any = None
    failure: Failure | None = None


class Tell(Tagged):
    logged: Logged


Order = Job | Answer | Tell
