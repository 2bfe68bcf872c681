"""A run that this program follows."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from typing import TYPE_CHECKING

from runyard_client.answering import Answering, Handler
from runyard_client.errors import ApiError, RunyardError
from runyard_client.plain import Json, Prompt, is_message
from runyard_client.transport import Transport
from runyard_client.wire import Response

if TYPE_CHECKING:
    from runyard_client.messages import Message, ResultMessage


class Run:
    """Its callbacks are served from the start, whether or not anybody reads its messages."""

    def __init__(
        self,
        transport: Transport,
        run_id: str,
        handler: Handler,
        *,
        after: int = 0,
        stream: Response | None = None,
        open_requests: Iterable[Json] = (),
    ) -> None:
        self.id = run_id
        self._transport, self._path = transport, f"/runs/{run_id}"
        self._queue = asyncio.Queue[Json | Exception | None]()
        self._answering = Answering(transport, run_id, handler, self._queue.put_nowait)
        self._result: Json | None = None
        self._session_id: str | None = None
        self._begun = asyncio.Event()
        self._replaying = False
        for request in open_requests:
            self._answering.offer(request, maybe_closed=False)
        self.following = asyncio.create_task(self._follow(after, stream))
        self.following.add_done_callback(self._stopped)

    @property
    def ended(self) -> bool:
        """Whether the result has arrived."""
        return self._result is not None

    async def session_id(self) -> str:
        await self._begun.wait()
        return self._session_id or str((await self.get())["session_id"])

    async def events(self) -> AsyncIterator[Json]:
        """The events not read yet, as the service sends them, each with its `event_id`."""
        while (item := await self._queue.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
        self._queue.put_nowait(None)

    async def messages(self) -> AsyncIterator["Message"]:
        """The messages not read yet. The last is the ResultMessage."""
        from runyard_client.messages import parse

        async for event in self.events():
            if is_message(event):
                yield parse(event)

    async def result(self) -> "ResultMessage":
        """Waits for the end, passing over the messages not read yet."""
        from runyard_client.messages import ResultMessage, parse

        async for _ in self.events():
            pass
        event = self._result or (await self.get())["result"]
        if event is None:
            raise RunyardError(f"The run {self.id} is no longer followed. Attach to it again.")
        message = parse({"uuid": "", "run_id": self.id} | event)
        assert isinstance(message, ResultMessage)
        return message

    async def get(self) -> Json:
        """The run as it is now: `status`, `session_id`, `cost_usd`, `warnings`, open `requests` and more."""
        return await self._transport.json("GET", self._path)

    async def cancel(self) -> None:
        await self._transport.send("POST", f"{self._path}/cancel")

    async def steer(self, prompt: Prompt) -> None:
        """The message reaches the model at its next turn."""
        await self._transport.send("POST", f"{self._path}/messages", body={"prompt": prompt}, repeatable=False)

    async def change(self, *, permission_mode: str | None = None, model: str | None = None) -> None:
        await self._transport.send("PATCH", self._path, body={"permission_mode": permission_mode, "model": model})

    async def change_unless_ended(self, *, permission_mode: str | None = None, model: str | None = None) -> None:
        """As `change`, for a caller who cannot know whether the run has just ended."""
        try:
            await self.change(permission_mode=permission_mode, model=model)
        except ApiError as error:
            if error.code != "run_ended":
                raise

    async def answer(self, request_id: str, answer: Json) -> None:
        """Answers a request for which no callback was given."""
        await self._transport.send("POST", f"{self._path}/requests/{request_id}", body=answer)

    async def diff(self) -> str:
        """What the ended run changed, as a patch that `git apply` takes."""
        return (await self._transport.send("GET", f"{self._path}/diff")).decode()

    async def detach(self) -> None:
        """Stops following. The run goes on."""
        self.following.cancel()
        await asyncio.wait([self.following])

    def _stopped(self, _: object) -> None:
        self._begun.set()
        self._queue.put_nowait(None)

    async def _follow(self, after: int, stream: Response | None) -> None:
        def on_replay() -> None:
            self._replaying = True

        try:
            async with aclosing(self._transport.events(self.id, after, stream, on_replay)) as events:
                async for event in events:
                    self._queue.put_nowait(event)
                    self._session_id = event["session_id"]
                    self._begun.set()
                    if event["type"] == "request":
                        self._answering.offer(event, maybe_closed=self._replaying)
                    elif event["type"] == "request_closed":
                        self._answering.withdraw(event["id"])
                    elif event["type"] == "result":
                        self._result = event
        except Exception as error:
            self._queue.put_nowait(error)
        finally:
            await self._answering.aclose()
