"""What a request used and what that costs. Money is integer nano-dollars, so sums are exact."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from app.protocol.base import Json

MILLION = 1_000_000


def nano(usd: Decimal) -> int:
    return round(usd * 1_000_000_000)


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_creation_1h_input_tokens: int = 0
    """The part of `cache_creation_input_tokens` that was written for an hour."""
    web_search_requests: int = 0

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_input_tokens + self.cache_creation_input_tokens

    @classmethod
    def reported(cls, usage: Json) -> Self:
        """From a message's `usage`. Raises ValueError for what is not a count."""
        written = usage.get("cache_creation") or {}
        for_an_hour = _count(written, "ephemeral_1h_input_tokens")
        return cls(
            _count(usage, "input_tokens"),
            _count(usage, "output_tokens"),
            _count(usage, "cache_read_input_tokens"),
            max(
                _count(usage, "cache_creation_input_tokens"), _count(written, "ephemeral_5m_input_tokens") + for_an_hour
            ),
            for_an_hour,
            _count(usage.get("server_tool_use") or {}, "web_search_requests"),
        )


def _count(counts: Json, name: str) -> int:
    count = counts.get(name) or 0
    if not isinstance(count, int) or not 0 <= count < 2**31:
        raise ValueError(f"{name} is not a count")
    return count


@dataclass(frozen=True, slots=True)
class Rates:
    """Nano-dollars for a million tokens, charged on every token of a request whose prompt is longer than `above`."""

    above: int
    input: int
    output: int
    cache_read: int
    cache_write: int
    cache_write_1h: int


@dataclass(frozen=True, slots=True)
class Price:
    tiers: tuple[Rates, ...]
    """From the shortest prompts to the longest."""
    search: int = 0
    """One web search."""

    def cost(self, usage: Usage) -> int:
        rates = self._reached(usage.prompt_tokens)[-1]
        tokens = (
            usage.input_tokens * rates.input
            + usage.output_tokens * rates.output
            + usage.cache_read_input_tokens * rates.cache_read
            + (usage.cache_creation_input_tokens - usage.cache_creation_1h_input_tokens) * rates.cache_write
            + usage.cache_creation_1h_input_tokens * rates.cache_write_1h
        )
        return _millionth(tokens) + usage.web_search_requests * self.search

    def input_bound(self, tokens: int) -> int:
        """The most that a prompt of up to this size can cost. We never ask for the one-hour cache."""
        return _millionth(tokens * max(max(r.input, r.cache_read, r.cache_write) for r in self._reached(tokens)))

    def output_rate(self, prompt_tokens: int) -> int:
        """The most that one token of output can cost after a prompt of up to this size."""
        return _millionth(max(rates.output for rates in self._reached(prompt_tokens)))

    def _reached(self, prompt_tokens: int) -> list[Rates]:
        return [self.tiers[0], *(rates for rates in self.tiers[1:] if prompt_tokens > rates.above)]


def _millionth(amount: int) -> int:
    return -(-amount // MILLION)
