"""An agent's history, folded from the log into messages that are always valid to send.

Each message is encoded once, when it closes, and never changes: thinking signatures and the prompt cache both depend
on that. Only a new context, a compaction, a refused signature or too many images and PDFs rewrite the past.
"""

import re
from collections.abc import Callable, Iterable

from msgspec.json import decode, encode

from app.protocol.base import Json, text_block, text_of
from app.protocol.log import Compacted, Context, Entry, Reply, Returned, Said, ThinkingDropped, UnansweredDropped
from app.protocol.sizes import MOST_MEDIA_BYTES, MOST_MEDIA_ITEMS, estimate, reported

_THINKING = ("thinking", "redacted_thinking")
_NO_RESULT = "This call was interrupted and has no result. It may or may not have had an effect."
_SHED = "[An image or PDF was here, but a request can hold only so many. Read it again if you need it.]"
_PAGES = re.compile(r"Pages: ([0-9]{1,6})")


class History:
    def __init__(self) -> None:
        self.context: Context | None = None
        self.tools = b"[]"
        self.prompts: list[str] = []
        """What the user has said, which no compaction changes."""
        self._summary: list[Json] = []
        """It opens the first message."""
        self._closed: list[bytes] = []
        self._results: dict[str, Json | None] = {}
        self._said: list[Json] = []
        self._tokens: int | None = None
        self._media = 0
        self._paused = False

    def apply(self, entry: Entry) -> None:
        match entry:
            case Reply():
                self._add_reply(entry)
            case Returned() if self._results.get(entry.call_id, True) is None:
                self._results[entry.call_id] = _result(entry.call_id, entry.content, entry.outcome != "succeeded")
                self._weigh(entry.content)
            case Said():
                self._end_pause()
                self._said += entry.content
                self.prompts += [] if entry.synthetic else [entry.typed or text_of(entry.content)]
                self._weigh(entry.content)
            case Context():
                self.context, self.tools = entry, encode(entry.tools)
                names = {tool["name"] for tool in entry.tools}
                self._rewrite(lambda content: _known_references(_without_thinking(content), names))
            case ThinkingDropped():
                self._rewrite(_without_thinking)
            case Compacted():
                self._restart(entry)
            case UnansweredDropped():
                self._closed, self._results, self._said, self._tokens = [], {}, [], None

    def messages(self) -> list[bytes]:
        content = self._open_turn()
        return [*self._closed, _message("user", content)] if content else self._closed[:]

    @property
    def prompt_tokens(self) -> int:
        """A cautious size of the next prompt: what the provider last reported, and an estimate of the rest."""
        if self._tokens is None:
            context = [self.context.system, self.context.tools] if self.context else []
            self._tokens = estimate(context) + sum(estimate(decode(message)) for message in self._closed)
        return self._tokens + estimate(self._open_turn())

    def _open_turn(self) -> list[Json]:
        results = [result or _result(call_id, _NO_RESULT, True) for call_id, result in self._results.items()]
        return ([] if self._closed else self._summary) + results + self._said

    def _add_reply(self, reply: Reply) -> None:
        if content := reply.message["content"]:
            if turn := self._open_turn():
                self._closed.append(_message("user", turn))
            self._closed.append(_message("assistant", content))
            self._results, self._said = dict.fromkeys(call["id"] for call in reply.calls), []
            self._tokens = reported(reply.message["usage"]) or None
            self._paused = reply.message["stop_reason"] == "pause_turn"

    def _end_pause(self) -> None:
        """No user message may follow a server tool's call that has no result."""
        if self._paused:
            self._paused, content = False, decode(self._closed.pop())["content"]
            answered = {block.get("tool_use_id") for block in content}
            content = [block for block in content if block["type"] != "server_tool_use" or block["id"] in answered]
            while content and content[-1]["type"] in _THINKING:
                content.pop()
            self._closed += [_message("assistant", content)] if content else []

    def _weigh(self, content: str | list[Json]) -> None:
        if isinstance(content, list):
            self._media += sum(map(_weight, content))
            if self._media > MOST_MEDIA_BYTES:
                self._shed_media()

    def _shed_media(self) -> None:
        """Keeps the newest. Those that the model has seen get half the room, so that the cache is seldom lost."""
        self._media = 0
        self._said = self._fitting(self._said, MOST_MEDIA_BYTES)
        for call_id, result in reversed(self._results.items()):
            self._results[call_id] = result and self._fitting([result], MOST_MEDIA_BYTES)[0]
        for index in reversed(range(len(self._closed))):
            if b'"source"' in self._closed[index]:
                message = decode(self._closed[index])
                self._closed[index] = _message(
                    message["role"], self._fitting(message["content"], MOST_MEDIA_BYTES // 2)
                )
        self._rewrite(_without_thinking)

    def _fitting(self, content: list[Json], room: int) -> list[Json]:
        def fit(block: Json) -> Json:
            if block["type"] == "tool_result" and isinstance(block["content"], list):
                return block | {"content": self._fitting(block["content"], room)}
            if (weight := _weight(block)) and self._media + weight > room:
                return text_block(_SHED)
            self._media += weight
            return block

        return [fit(block) for block in reversed(content)][::-1]

    def _rewrite(self, change: Callable[[list[Json]], list[Json]]) -> None:
        for index, raw in enumerate(self._closed):
            if b'thinking"' in raw or b'"tool_reference"' in raw:
                message = decode(raw)
                self._closed[index] = _message(message["role"], change(message["content"]))
        self._results = {call_id: result and change([result])[0] for call_id, result in self._results.items()}
        self._tokens = None

    def _restart(self, compacted: Compacted) -> None:
        self._summary = [text_block(compacted.summary)]
        if compacted.keep_round and self._closed:
            self._closed = [_message("user", self._summary), self._closed[-1]]
        else:
            self._closed, self._results, self._said = [], {}, self._said if compacted.trigger == "auto" else []
        self._paused = False
        self._shed_media()


def abridged(messages: list[bytes], level: int) -> list[bytes]:
    """A history made small enough to summarise. Each level cuts texts to a quarter and, past the first, halves the
    number of rounds. The first message stays, since it says what the work is."""
    if not messages:
        return []
    first, *rest = (decode(message) for message in messages)
    rounds = [index for index, message in enumerate(rest) if message["role"] == "assistant"]
    if rounds:
        rest = rest[rounds[-max(1, len(rounds) >> (level - 1))] :]
    cap = 32_000 >> (2 * level)
    return [
        _message(message["role"], [_shortened(block, cap) for block in _without_thinking(message["content"])])
        for message in (first, *rest)
    ]


def _message(role: str, content: list[Json]) -> bytes:
    return encode({"role": role, "content": content})


def _result(call_id: str, content: str | list[Json], is_error: bool) -> Json:
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": is_error}


def _weight(block: Json) -> int:
    """A block's bytes, or its pages' share of MOST_MEDIA_BYTES if that is more, so that one sum keeps both limits."""
    if block["type"] not in ("image", "document"):
        return 0
    pages = _PAGES.fullmatch(str(block.get("context")))
    return max(len(block["source"]["data"]), (int(pages[1]) if pages else 1) * MOST_MEDIA_BYTES // MOST_MEDIA_ITEMS)


def _without_thinking(content: Iterable[Json]) -> list[Json]:
    return [block for block in content if block["type"] not in _THINKING]


def _known_references(content: list[Json], tools: set[str]) -> list[Json]:
    """The API refuses a reference to a tool that is no longer offered."""

    def stale(block: Json) -> bool:
        parts = block["content"] if block["type"] == "tool_result" and isinstance(block["content"], list) else []
        return any(part["type"] == "tool_reference" and part["tool_name"] not in tools for part in parts)

    return [
        block | {"content": "The tools have changed since. Search again."} if stale(block) else block
        for block in content
    ]


def _shortened(block: Json, cap: int) -> Json:
    def cut(text: str, size: int) -> str:
        return text if len(text) <= size else f"{text[: size // 2]}\n[...]\n{text[-size // 2 :]}"

    match block:
        case {"type": "text", "text": text}:
            return text_block(cut(text, cap * 8))
        case {"type": "image" | "document"}:
            return text_block(f"[{block['type']}]")
        case {"type": "tool_use", "input": given}:
            return block | {"input": {key: cut(v, cap) if isinstance(v, str) else v for key, v in given.items()}}
        case {"type": "tool_result", "content": str(text)}:
            return block | {"content": cut(text, cap)}
        case {"type": "tool_result", "content": parts}:
            return block | {"content": [_shortened(part, cap // 8) for part in parts]}
    return block
