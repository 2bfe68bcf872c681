"""Sends a request to its model's provider and reads the reply."""

import re
from collections.abc import Callable

from app.gateway import config
from app.gateway.catalog import Catalog
from app.gateway.errors import ModelError, malformed
from app.gateway.models import Model
from app.gateway.providers import provider_for
from app.gateway.reply import Completion, Reply
from app.gateway.request import Request
from app.gateway.transport import Stream, Transport, cut_off
from app.protocol.base import Json
from app.settings import Settings

_BETA = re.compile(r"[\w.-]+", re.ASCII)


class Gateway:
    def __init__(self, settings: Settings) -> None:
        """Raises ValueError, naming the key or variable at fault. It calls no provider."""
        try:
            configured = config.load(settings.models_file)
            self._catalog = Catalog(configured)
            self._providers = {name: provider_for(name, table) for name, table in configured.providers.items()}
        except ValueError as error:
            raise ValueError(f"{settings.models_file}: {error}" if settings.models_file else str(error)) from None
        self._transport = Transport(settings.model_idle_timeout_s)

    def model(self, name: str | None) -> Model:
        """None is the default model. An id that we do not know works too, with no price."""
        return self._catalog.model(name)

    def small_model(self, beside: Model) -> Model:
        """A cheap model for side requests, on the same provider so that a run's data goes nowhere new."""
        return self._catalog.small_model(beside)

    async def send(self, request: Request, on_events: Callable[[list[Json]], None] | None = None) -> Completion:
        """One attempt, which raises ModelError. `on_events` gets the stream events of each network read."""
        if request.web_search is not None and not request.model.web_search:
            raise ModelError("bad_request", f"{request.model.id} has no web search.")
        if not all(map(_BETA.fullmatch, request.betas)):
            raise ModelError("bad_request", "betas: a name holds only letters, digits, dots, dashes and underscores.")
        call = await self._providers[request.model.provider].prepare(request)
        reply = Reply(request.messages)
        async with self._transport.post(call) as stream:
            while True:
                data = await stream.read()
                try:
                    events = reply.add(call.decoder.feed(data))
                    completion = reply.completion() if reply.ended else None
                except Reply.WRONG_SHAPE as error:
                    raise malformed("an event cannot be read") from error
                if events and on_events:
                    on_events(events)
                if completion:
                    await stream.linger()
                    return completion
                if not data:
                    raise _unfinished(stream, reply)

    async def close(self) -> None:
        await self._transport.close()


def _unfinished(stream: Stream, reply: Reply) -> ModelError:
    if reply.begun or "stream" in stream.content_type:
        return cut_off()
    message = f"The model provider answered with {stream.content_type}, not a stream. Check its base URL."
    return ModelError("server", message, retryable=False, maybe_billed=True)
