"""`query` and the multi-turn client, as Agent SDK users know them."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Self, Unpack

from runyard_client.errors import ResultError, RunyardError
from runyard_client.messages import Message, ResultMessage
from runyard_client.options import AgentOptions, PermissionMode
from runyard_client.plain import Prompt
from runyard_client.run import Run
from runyard_client.service import RunFields, Runyard
from runyard_client.session import Session

CANCEL_WITHIN_S = 5


class AgentClient:
    """A conversation: each prompt is a run in one session. Leaving it cancels the runs that have not ended.

    `fields` go with every prompt, but for `files`, `workspace.git` and `idempotency_key`, which go with the first.
    """

    def __init__(
        self, options: AgentOptions | None = None, *, runyard: Runyard | None = None, **fields: Unpack[RunFields]
    ) -> None:
        self.options = options or AgentOptions()
        self._runyard, self._owned, self._fields = runyard or Runyard(), runyard is None, fields
        self._unread = deque[Run]()
        self._session: Session | None = None
        self._prompted = asyncio.Event()
        self._starting = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.disconnect()

    async def disconnect(self) -> None:
        with suppress(RunyardError, TimeoutError):
            async with asyncio.timeout(CANCEL_WITHIN_S):
                await self.interrupt()
        for run in list(self._unread):
            await run.detach()
        if self._owned:
            await self._runyard.aclose()

    @property
    def session(self) -> Session:
        if self._session is None:
            raise RunyardError("The conversation has no session until its first prompt.")
        return self._session

    async def query(self, prompt: Prompt) -> Run:
        """Sends a prompt. If an earlier one is still being worked on, this one waits its turn."""
        # Shielded, so that a run which the service accepted is always known, and can be cancelled.
        return await asyncio.shield(self._start(prompt))

    async def receive_response(self) -> AsyncIterator[Message]:
        """The messages of the oldest prompt that has not been read to its ResultMessage."""
        while not self._unread:
            self._prompted.clear()
            await self._prompted.wait()
        run = self._unread[0]
        async for message in run.messages():
            if isinstance(message, ResultMessage):
                await run.result()
                self._unread.popleft()
            yield message
        if not run.ended:
            raise RunyardError(f"The run {run.id} is no longer followed. Attach to it again.")

    async def receive_messages(self) -> AsyncIterator[Message]:
        """The messages of all prompts, past and to come."""
        while True:
            async for message in self.receive_response():
                yield message

    async def interrupt(self) -> None:
        """Cancels what is running or queued. The conversation can go on."""
        async with self._starting:
            # Last first, so that the end of one does not start the next.
            for run in reversed(self._active()):
                await run.cancel()

    async def set_permission_mode(self, mode: PermissionMode) -> None:
        await self._change(permission_mode=mode)
        self.options = replace(self.options, permission_mode=mode)

    async def set_model(self, model: str | None = None) -> None:
        """None is the service's default, from the next prompt on."""
        if model:
            await self._change(model=model)
        self.options = replace(self.options, model=model or "default")

    def _active(self) -> list[Run]:
        return [run for run in self._unread if not run.ended]

    async def _change(self, **change: str) -> None:
        for run in self._active():
            await run.change_unless_ended(**change)

    async def _start(self, prompt: Prompt) -> Run:
        async with self._starting:
            run = await self._runyard.start(prompt, self.options, **self._fields)
            self._unread.append(run)
            self._prompted.set()
            if self._session is None:
                self._stay_in(await run.session_id())
            return run

    def _stay_in(self, session_id: str) -> None:
        self._session = self._runyard.session(session_id)
        self.options = replace(
            self.options,
            resume=session_id,
            continue_conversation=None,
            fork_session=None,
            resume_session_at=None,
            session_id=None,
        )
        self._fields.pop("files", None)
        self._fields.pop("idempotency_key", None)
        if workspace := self._fields.get("workspace"):
            self._fields["workspace"] = {name: workspace[name] for name in workspace.keys() - {"files", "git"}}


async def query(
    *, prompt: Prompt, options: AgentOptions | None = None, runyard: Runyard | None = None, **fields: Unpack[RunFields]
) -> AsyncGenerator[Message, None]:
    """Runs one prompt and yields its messages. After the result of a run that did not succeed, raises ResultError.

    Closing the generator early cancels the run.
    """
    async with AgentClient(options, runyard=runyard, **fields) as client:
        await client.query(prompt)
        async for message in client.receive_response():
            yield message
            if isinstance(message, ResultMessage) and message.is_error:
                raise ResultError(message)
