"""A run's model requests: reserved, retried in plain sight, and handed to the fallback model when overloaded."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, count

from msgspec import structs
from msgspec.json import encode

from app.gateway import Completion, Gateway, Model, ModelError, Request, retry_delay_s
from app.protocol.base import Json, text_block, text_of
from app.protocol.frames import AskAside, AskModel, Failure, FailureError, Summarize
from app.protocol.log import FINISHED, MAIN, Notice, Reply, ThinkingDropped
from app.protocol.masks import mask_of
from app.protocol.options import MAX_NAME_CHARS, Options
from app.protocol.sizes import estimate
from app.runner.accepting.limits import Fence
from app.runner.masking import DeltaMasks, Masks
from app.runner.supervising.budget import Budget
from app.runner.supervising.history import abridged
from app.runner.supervising.journal import Journal
from app.store.feed import Deltas

REPLY_TOKENS = 32_000
SUMMARY_TOKENS = 16_000
ASIDE_TOKENS = 4_000
TOOL_USE_OVERHEAD_TOKENS = 600
SEARCHES_PER_CALL = 5
TOKENS_PER_SEARCH = 20_000
OVERLOADS_BEFORE_FALLBACK = 3
ABRIDGEMENTS = 5
JUDGED_PROMPT_CHARS = 100_000

_CUT_OFF = text_block("\n\n[This answer was cut off at its length limit. Ask for less at once.]")
_MENDED_BY_ABRIDGING = ("context_overflow", "model_thinking_mismatch", "model_bad_request")

OnEvents = Callable[[list[Json]], None]


class Asking:
    def __init__(
        self,
        gateway: Gateway,
        journal: Journal,
        budget: Budget,
        options: Options,
        retries: int,
        relay: Callable[[Deltas], None],
        run_id: str,
        fence: Fence,
        masks: Masks,
    ) -> None:
        self._gateway, self._journal, self._budget, self._options = gateway, journal, budget, options
        self._retries, self._relay, self._run_id = retries, relay, run_id
        self._fence, self._masks = fence, masks
        self.model = gateway.model(options.model)
        self.api_key: str | None = None
        """The tenant's own."""

    async def reply(self, call: AskModel) -> Reply:
        history, turn = self._journal.histories[call.agent], self._journal.turns.get(call.agent, 0) + 1

        deltas = DeltaMasks(self._masks)

        def relay(events: list[Json]) -> None:
            self._relay(Deltas(self._run_id, call.agent, turn, deltas.apply(events) if self._masks else events))

        async def ask() -> tuple[Completion, Model]:
            request = self._request(call.agent, call.model, history.messages(), REPLY_TOKENS)
            request = replace(request, effort=call.effort or request.effort)
            on_events = relay if self._options.include_partial_messages else None
            purpose = "turn" if call.agent == MAIN else "subagent"
            return await self._complete(request, purpose, history.prompt_tokens, on_events)

        try:
            completion, model = await ask()
        except FailureError as error:
            if error.failure.code != "model_thinking_mismatch":
                raise
            self._journal.add(ThinkingDropped(call.agent))
            completion, model = await ask()
        reply = Reply(call.agent, turn, completion.message, model.context_window, completion.cut_call)
        self._record(reply)
        self._budget.check()
        return reply

    def _record(self, reply: Reply) -> None:
        """The worker carries out what the model really wrote, and the log has it masked."""
        blocks = reply.message["content"]
        masked = self._masks.apply(blocks)
        self._journal.add(structs.replace(reply, message=reply.message | {"content": masked}))
        changed = next((index for index, block in enumerate(blocks) if block != masked[index]), len(blocks))
        # A signature covers its thinking and what came before it.
        if any(block["type"] in ("thinking", "redacted_thinking") for block in blocks[changed:]):
            self._journal.add(ThinkingDropped(reply.agent))

    async def summary(self, call: Summarize) -> str:
        """Empty where the model did not finish it, since a part must not take the history's place."""
        history = self._journal.histories[call.agent]
        whole, tokens = history.messages(), history.prompt_tokens + estimate(call.instruction)
        for level in count():
            messages = _followed_by(abridged(whole, level) if level else whole, call.instruction)
            request = self._request(call.agent, call.model, messages, SUMMARY_TOKENS)
            try:
                completion, _ = await self._complete(request, "compaction", min(tokens, request.model.context_window))
            except FailureError as error:
                if error.failure.code not in _MENDED_BY_ABRIDGING or level == ABRIDGEMENTS:
                    raise
                continue
            reason = completion.message["stop_reason"]
            if reason != "model_context_window_exceeded" or level == ABRIDGEMENTS:
                return text_of(completion.message["content"]) if reason in FINISHED else ""
        raise AssertionError

    async def aside(self, call: AskAside) -> list[Json]:
        small = self._gateway.small_model(self.model)
        model = self.model if self._fence.model_fault(small.id) else small
        prompt = self._masks.text(call.prompt)
        if call.purpose == "auto_mode":
            prompt = f"{encode({'user_requests': _latest(self._journal.histories[MAIN].prompts)}).decode()}\n{prompt}"
        request = Request(model, call.system, b"[]", _followed_by([], prompt), ASIDE_TOKENS, cache=False)
        tokens = estimate([call.system, prompt])
        if call.purpose == "web_search":
            domains = {"allowed_domains": call.allowed_domains, "blocked_domains": call.blocked_domains}
            search = {name: value for name, value in domains.items() if value}
            request = replace(request, web_search=search | {"max_uses": SEARCHES_PER_CALL})
            tokens += SEARCHES_PER_CALL * TOKENS_PER_SEARCH
        completion, _ = await self._complete(request, call.purpose, tokens)
        content: list[Json] = completion.message["content"]
        return content if completion.message["stop_reason"] != "max_tokens" or not content else [*content, _CUT_OFF]

    def _request(self, agent: str, name: str | None, messages: list[bytes], max_tokens: int) -> Request:
        history, options = self._journal.histories[agent], self._options
        system = history.context.system if history.context else ""
        if name and len(name) > MAX_NAME_CHARS:  # It would be a key of the usage tables, which all runs share.
            raise FailureError(Failure("model_not_found", f"A model's name is over {MAX_NAME_CHARS} characters."))
        model = self._gateway.model(name) if name else self.model
        if options.thinking and options.thinking.budget_tokens:
            max_tokens += options.thinking.budget_tokens
        return Request(
            model, system, history.tools, messages, max_tokens, options.thinking, options.effort, options.betas
        )

    async def _complete(
        self, request: Request, purpose: str, prompt_tokens: int, on_events: OnEvents | None = None
    ) -> tuple[Completion, Model]:
        # Agent files, settings files and the Agent tool name models too, and none of them passed through intake.
        if fault := self._fence.model_fault(request.model.id):
            raise FailureError(Failure("outside_limits", f"{fault}."))
        overloads = 0
        for attempt in count(1):
            try:
                return await self._attempt(request, purpose, prompt_tokens, on_events), request.model
            except ModelError as error:
                overloads += error.kind == "overloaded"
                fallback = self._options.fallback_model if purpose in ("turn", "subagent", "compaction") else None
                falling_back = fallback and error.kind == "overloaded" and overloads == OVERLOADS_BEFORE_FALLBACK
                if not falling_back and (not error.retryable or attempt > self._retries):
                    raise FailureError(self._failure(error)) from error
                delay_s = 0 if falling_back else retry_delay_s(attempt, error)
                fields = {"attempt": attempt, "max_retries": self._retries, "retry_delay_ms": round(delay_s * 1000)}
                if falling_back:
                    request = replace(request, model=self._gateway.model(fallback))
                self._journal.add(Notice("api_retry", fields | {"error_status": error.status, "error": error.kind}))
                await asyncio.sleep(delay_s)
        raise AssertionError

    async def _attempt(
        self, request: Request, purpose: str, prompt_tokens: int, on_events: OnEvents | None
    ) -> Completion:
        model, searches = request.model, SEARCHES_PER_CALL if request.web_search else 0
        reservation = await self._budget.reserve(
            model,
            purpose,
            prompt_tokens + TOOL_USE_OVERHEAD_TOKENS,
            min(request.max_tokens, model.max_output),
            searches,
        )
        try:
            completion = await self._gateway.send(
                replace(request, max_tokens=reservation.max_tokens, api_key=self.api_key), on_events
            )
        except BaseException as error:
            if isinstance(error, ModelError) and not error.maybe_billed:
                self._budget.settle(reservation, None)
            else:
                self._budget.doubt(reservation)
            raise
        self._budget.settle(reservation, completion.usage)
        return completion

    def _failure(self, error: ModelError) -> Failure:
        code = "context_overflow" if error.kind == "too_long" or error.status == 413 else f"model_{error.kind}"
        message = str(error).replace(self.api_key, mask_of("model key")) if self.api_key else str(error)
        return Failure(code, message, error.retryable, error.status)


def _latest(prompts: list[str]) -> list[str]:
    """Whole ones only: the part that was cut might be what forbids the call."""
    fitting = sum(size <= JUDGED_PROMPT_CHARS for size in accumulate(map(len, reversed(prompts))))
    if not fitting:
        raise FailureError(Failure("prompt_too_long", "The prompt is too long to judge a call by."))
    return prompts[-fitting:]


def _followed_by(messages: list[bytes], text: str) -> list[bytes]:
    return [*messages, encode({"role": "user", "content": [text_block(text)]})]
