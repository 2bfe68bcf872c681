"""The script format, and which step of which script answers a request."""

import asyncio
import re
import uuid
from collections import Counter, defaultdict
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from app.scripted.request import Json, Request, blocks

DEFAULT = "default"
_MARKER = re.compile(r"\[script:([0-9a-f]{12})\]")

Status = Annotated[int, Meta(ge=400, le=599)]


class Strict(Struct, forbid_unknown_fields=True):
    pass


class HttpFault(Strict):
    status: Status
    message: str = "scripted fault"
    error_code: str | None = None
    headers: dict[str, str] = field(default_factory=dict)


Fault = Status | Literal["too_long", "drop", "stall", "error_event"] | HttpFault


class Call(Strict):
    name: str
    input: Json
    id: str | None = None


class Hit(Strict):
    url: str
    title: str


class WebSearch(Strict):
    query: str
    results: list[Hit] = field(default_factory=list)


class Step(Strict):
    """One reply. docs/testing.md describes the fields."""

    thinking: str | None = None
    redacted_thinking: bool = False
    web_search: WebSearch | None = None
    blocks: list[Json] = field(default_factory=list)
    text: str | None = None
    tools: list[Call] = field(default_factory=list)
    stop_reason: str | None = None
    stop_details: Json | None = None
    usage: Json = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    hold: bool | Literal["mid_stream"] = False
    delay_ms: float = 0
    chunk_chars: Annotated[int, Meta(ge=1)] = 64
    chunk_delay_ms: float = 0

    def __post_init__(self) -> None:
        if not all("type" in block for block in self.blocks):
            raise ValueError("each of `blocks` needs a `type`")


class Spec(Strict):
    steps: list[Step]
    match: Annotated[str, Meta(min_length=1)] | None = None
    record: bool = True
    strict: bool = True


class Received(Struct):
    """A request that reached a script."""

    at: float
    step: int
    raw: bytes | None
    headers: dict[str, str]
    rejected: str | None
    billed: Json | None = None


class Script:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.received: list[Received] = []
        self._attempts = Counter[int]()
        self.released = defaultdict[int, asyncio.Event](asyncio.Event)

    def step(self, index: int) -> Step:
        return self.spec.steps[index] if index < len(self.spec.steps) else Step(text="(no scripted step)")

    def next_fault(self, index: int) -> Fault | None:
        faults, attempt = self.step(index).faults, self._attempts[index]
        self._attempts[index] += 1
        return faults[attempt] if attempt < len(faults) else None


class Scripts:
    def __init__(self) -> None:
        self.by_id = {DEFAULT: Script(Spec([]))}
        self._matching: dict[str, str] = {}

    def add(self, spec: Spec) -> str:
        script_id = uuid.uuid4().hex[:12]
        self.by_id[script_id] = Script(spec)
        if spec.match:
            self._matching[script_id] = spec.match
        return script_id

    def remove(self, script_id: str) -> None:
        if script_id != DEFAULT:
            del self.by_id[script_id]
            self._matching.pop(script_id, None)

    def locate(self, request: Request) -> tuple[Script, int]:
        """The script and the step for a request, which need not be a valid one."""
        try:
            script_id, index = self._find(request)
        except (AttributeError, KeyError, TypeError):
            script_id, index = DEFAULT, 0
        return self.by_id.get(script_id, self.by_id[DEFAULT]), index

    def _find(self, request: Request) -> tuple[str, int]:
        replies, system = 0, _text(request.system)
        if found := [key for key, match in self._matching.items() if match in system]:
            return found[-1], sum(message["role"] == "assistant" for message in request.body["messages"])
        for message in reversed(request.body["messages"]):
            if message["role"] == "assistant":
                replies += 1
            elif message["role"] == "user":
                text = _text(blocks(message["content"]))
                # A match comes first, as a side request may quote a prompt with its marker.
                found = _MARKER.findall(text) + [key for key, m in self._matching.items() if m in text]
                if found:
                    return found[-1], replies
        return DEFAULT, replies


def _text(content: list[Json]) -> str:
    return "".join(block["text"] for block in content if block["type"] == "text")
