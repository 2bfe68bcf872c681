"""A model, and which thinking and effort settings it takes."""

import re
from dataclasses import dataclass

from app.gateway.prices import Price
from app.protocol.base import Json
from app.protocol.options import Effort, Thinking

LEAST_THINKING_BUDGET = 1024
EFFORTS: tuple[Effort, ...] = ("low", "medium", "high", "xhigh", "max")

_CLAUDE = re.compile(r"claude-(opus|sonnet|haiku|fable|mythos)-(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)")


@dataclass(frozen=True, slots=True)
class Traits:
    """The defaults are for a model that we do not know: what was asked for is passed on, and the provider decides."""

    thinking: tuple[str, ...] = ("adaptive", "enabled", "disabled")
    efforts: tuple[Effort, ...] = EFFORTS
    efforts_that_need_thinking: tuple[Effort, ...] = ()
    context_window: int = 200_000
    max_output: int = 32_000
    version: tuple[int, int] | None = None


# Chat Completions has no switch for thinking: the model decides, which is what "adaptive" means.
OPENAI_TRAITS = Traits(("adaptive",), EFFORTS[:3], context_window=32_768, max_output=8192)


def claude_traits(model_id: str) -> Traits:
    """Goes by family and version, so dated ids, the clouds' spellings and later releases need no entry."""
    if not (found := _CLAUDE.search(model_id.lower())):
        return Traits()
    family, version = found[1], (int(found[2]), int(found[3] or 0))
    if version < (4, 6):
        efforts = EFFORTS[:3] if (family, version) == ("opus", (4, 5)) else ()
        return Traits(("enabled", "disabled"), efforts, (), 200_000, 64_000 if version == (4, 5) else 32_000, version)
    if version == (4, 6):
        return Traits(Traits().thinking, ("low", "medium", "high", "max"), (), 1_000_000, 128_000, version)
    always_thinks = family in ("fable", "mythos") or (family != "haiku" and version >= (5, 5))
    thinking = ("adaptive",) if always_thinks else ("adaptive", "disabled")
    need_thinking = EFFORTS[3:] if family != "sonnet" and version >= (5, 0) else ()
    return Traits(thinking, EFFORTS, need_thinking, 1_000_000, 128_000, version)


@dataclass(frozen=True, slots=True)
class Model:
    id: str
    """The name to store and show. `Gateway.model` turns it back into this model."""
    provider: str
    remote_id: str
    """The name that the provider knows."""
    context_window: int
    max_output: int
    web_search: bool
    price: Price | None
    traits: Traits

    def refusal(self, thinking: Thinking | None, effort: Effort | None) -> str | None:
        """Why the provider would refuse these settings, if it would."""
        traits = self.traits
        if effort and effort not in traits.efforts:
            return f"{self.id} does not take effort {effort}. {_choices(traits.efforts)}"
        if thinking is None:
            return None
        if thinking.type not in traits.thinking:
            return f"{self.id} does not take thinking of type {thinking.type}. {_choices(traits.thinking)}"
        if thinking.type == "disabled" and effort in traits.efforts_that_need_thinking:
            return f"{self.id} does not take effort {effort} with thinking disabled. Use high or less."
        if thinking.budget_tokens and thinking.type != "enabled":
            return "budget_tokens goes only with thinking of type enabled."
        if thinking.budget_tokens and thinking.budget_tokens >= self.max_output:
            return f"budget_tokens must be below the output limit of {self.id}, {self.max_output} tokens."
        return None

    def nearest_thinking(self, thinking: Thinking | None, max_tokens: int) -> Json | None:
        """The `thinking` field that comes closest to what was asked for."""
        if thinking is None:
            return None
        taken = self.traits.thinking
        if thinking.type == "disabled":
            return {"type": "disabled"} if "disabled" in taken else None
        display = {"display": thinking.display} if thinking.display else {}
        if "enabled" not in taken or (thinking.type == "adaptive" and "adaptive" in taken):
            return {"type": "adaptive", **display}
        # Thinking counts against max_tokens, so it must leave room for an answer.
        asked = thinking.budget_tokens
        budget = asked if asked and asked < max_tokens else max_tokens // 2
        return {"type": "enabled", "budget_tokens": budget, **display} if budget >= LEAST_THINKING_BUDGET else None

    def nearest_effort(self, effort: Effort | None, thinking: Json | None = None) -> Effort | None:
        """The highest effort that the model takes, up to the one asked for."""
        if effort is None:
            return None
        barred = self.traits.efforts_that_need_thinking if thinking == {"type": "disabled"} else ()
        lower = reversed(EFFORTS[: EFFORTS.index(effort) + 1])
        return next((level for level in lower if level in self.traits.efforts and level not in barred), None)


def _choices(taken: tuple[str, ...]) -> str:
    return f"It takes: {', '.join(taken)}." if taken else "Leave it out."
