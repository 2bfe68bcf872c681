"""Shows a reply as it is written, and squares that with the reply as it is stored."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from app.api.frontends.beats import Beat, Discarded, Kind, Opened, Passage, Shut, Wrote
from app.protocol.base import Json


@dataclass
class Draft:
    agent: str
    reply_id: str
    _written: list[tuple[Passage, list[str]]] = field(default_factory=list)

    def write(self, kind: Kind, text: str) -> Iterator[Beat]:
        if not text:
            return
        if not self._written or self._written[-1][0].kind != kind:
            yield from self.shut()
            self._written.append((Passage(self.agent, self.reply_id, kind), []))
            yield Opened(self._written[-1][0])
        passage, pieces = self._written[-1]
        pieces.append(text)
        yield Wrote(passage, text)

    def complete(self, content: list[Json]) -> Iterator[Beat]:
        """Deltas may have stopped early, or belong to an attempt that failed. The stored reply is the truth."""
        blocks = (block for block in content if block["type"] in ("text", "thinking") and block[block["type"]])
        stored = [(kind, "".join(b[kind] for b in group)) for kind, group in groupby(blocks, lambda b: b["type"])]
        if (rest := self._rest_of(stored)) is None:
            yield from self.discard()
        for kind, text in stored if rest is None else rest:
            yield from self.write(kind, text)
        yield from self.shut()

    def discard(self) -> Iterator[Beat]:
        if self._written:
            yield from self.shut()
            self._written = []
            yield Discarded(self.agent, self.reply_id)

    def shut(self) -> Iterator[Beat]:
        if self._written:
            yield Shut(self._written[-1][0])

    def _rest_of(self, stored: list[tuple[Kind, str]]) -> list[tuple[Kind, str]] | None:
        """None where what was written is not how the stored reply begins."""
        if not self._written:
            return stored
        *whole, (kind, begun) = [(passage.kind, "".join(pieces)) for passage, pieces in self._written]
        same, rest = stored[: len(whole)], stored[len(whole) :]
        if same != whole or not rest or rest[0][0] != kind or not rest[0][1].startswith(begun):
            return None
        return [(kind, rest[0][1].removeprefix(begun)), *rest[1:]]
