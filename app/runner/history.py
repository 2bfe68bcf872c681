"""An agent's history, folded from the log into messages that are always valid to send.

Each message is encoded once, when it closes, and never changes: thinking signatures and the prompt cache both depend
on that. Only a new context, a compaction or a refused signature rewrites the past, and each of those is a log entry.
"""

from collections.abc import Callable, Iterable

from msgspec.json import decode, encode

from app.protocol.base import Json, text_block
from app.protocol.log import Compacted, Context, Entry, Reply, Returned, Said, ThinkingDropped
from app.protocol.tokens import estimate, reported

_THINKING = ("thinking", "redacted_thinking")
_NO_RESULT = "This call was interrupted and has no result. It may or may not have had an effect."


class History:
    def __init__(self) -> None:
        self.context: Context | None = None
        self.tools = b"[]"
        self._closed: list[bytes] = []
        self._results: dict[str, Json | None] = {}
        self._said: list[Json] = []
        self._tokens: int | None = None

    def apply(self, entry: Entry) -> None:
        match entry:
            case Reply():
                self._add_reply(entry)
            case Returned() if self._results.get(entry.call_id, True) is None:
                self._results[entry.call_id] = _result(entry.call_id, entry.content, entry.outcome != "succeeded")
            case Said():
                self._said += entry.content
            case Context():
                self.context, self.tools = entry, encode(entry.tools)
                names = {tool["name"] for tool in entry.tools}
                self._rewrite(lambda content: _known_references(_without_thinking(content), names))
            case ThinkingDropped():
                self._rewrite(_without_thinking)
            case Compacted():
                self._restart(entry)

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
        return results + self._said

    def _add_reply(self, reply: Reply) -> None:
        if content := reply.message["content"]:
            if turn := self._open_turn():
                self._closed.append(_message("user", turn))
            self._closed.append(_message("assistant", content))
            self._results, self._said = dict.fromkeys(call["id"] for call in reply.calls), []
            self._tokens = reported(reply.message["usage"]) or None

    def _rewrite(self, change: Callable[[list[Json]], list[Json]]) -> None:
        for index, raw in enumerate(self._closed):
            if b'thinking"' in raw or b'"tool_reference"' in raw:
                message = decode(raw)
                self._closed[index] = _message(message["role"], change(message["content"]))
        self._results = {call_id: result and change([result])[0] for call_id, result in self._results.items()}
        self._tokens = None

    def _restart(self, compacted: Compacted) -> None:
        summary = [text_block(compacted.summary)]
        if compacted.keep_round and self._closed:
            self._closed = [_message("user", summary), self._closed[-1]]
        else:
            self._closed, self._results, self._said = [], {}, summary
        self._rewrite(_without_thinking)


def abridged(messages: list[bytes], level: int) -> list[bytes]:
    """A history made small enough to summarise. Each level cuts texts to a quarter and, past the first, halves the
    number of rounds. The first message stays, since it says what the work is."""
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
