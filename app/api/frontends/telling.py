"""One response's worth of a run: from its start or an earlier pause, to its end or the next pause."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from app.api.frontends.beats import Beat
from app.api.frontends.narrator import Narrator
from app.protocol.base import Json
from app.protocol.log import MAIN, Logged
from app.store.feed import Deltas, Item


class Dialect(Protocol):
    subagent_deltas: bool

    def opening(self) -> Iterator[Json]: ...

    def translate(self, beat: Beat) -> Iterator[Json]: ...

    def cut_off(self, message: str) -> Json: ...


@dataclass(frozen=True)
class Span:
    run_id: str
    session_id: str
    first_seq: int
    seen: int = 0
    """The pause that the client goes on from, or 0."""
    present: int = 0
    """The end of the log when the client asked. A pause before it is over already."""


class Telling:
    """It reads the run from its start in any case, since what the client has seen decides what it is sent."""

    def __init__(self, span: Span, dialect: Dialect) -> None:
        self._span, self._dialect, self._narrator = span, dialect, Narrator(span.run_id)
        self._opened = self.over = False

    def tell(self, items: Iterable[Item]) -> Iterator[Json]:
        for item in items:
            if self.over:
                return
            if isinstance(item, Logged):
                yield from self._read(item)
            elif item.run_id == self._span.run_id and self._shows(item):
                yield from self._translate(self._narrator.hear(item))

    def _shows(self, deltas: Deltas) -> bool:
        return self._opened and (deltas.agent == MAIN or self._dialect.subagent_deltas)

    def _read(self, logged: Logged) -> Iterator[Json]:
        span, narrator = self._span, self._narrator
        if not self._opened and logged.seq > span.seen:
            yield from self._open()
        if logged.run_id == span.run_id:
            yield from self._translate(narrator.read(logged.entry))
        if narrator.ended:
            self.over = True
        elif narrator.needs_approval and logged.seq >= span.present:
            if not self._opened:
                yield from self._open()
            yield from self._translate(narrator.pause(logged.seq))
            self.over = True

    def _open(self) -> Iterator[Json]:
        if self._span.seen:
            yield from self._translate(self._narrator.pause(self._span.seen))
        self._opened = True
        yield from self._dialect.opening()

    def _translate(self, told: Iterable[Beat]) -> list[Json]:
        events = [event for beat in told for event in self._dialect.translate(beat)]
        return events if self._opened else []
