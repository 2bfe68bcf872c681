"""The agent's only way to the world outside its sandbox."""

from collections.abc import Awaitable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from app.protocol.frames import AskAside, AskCaller, AskModel, CallMcp, Fetch, Summarize
from app.protocol.log import Closed, Reply, WorkerEntry


class Host(Protocol):
    """Each method that waits raises FailureError where the supervisor could not do what was asked."""

    def record(self, *entries: WorkerEntry) -> None:
        """Appends to the log. Entries recorded with no wait between them are committed together."""

    def commit(self) -> Awaitable[None]:
        """Begins at once, and is done when all that was recorded is durable. Any effect waits for this first."""

    async def ask_model(self, call: AskModel) -> Reply: ...

    async def ask_caller(self, call: AskCaller, *, client: bool) -> Closed:
        """`client` says that the answer comes from a client handler, so the run may park while it waits."""

    async def call_out(self, call: Summarize | AskAside | CallMcp | Fetch) -> Any: ...

    async def news(self) -> None:
        """Returns when something next reaches the run from outside."""

    def working(self) -> AbstractContextManager[None]:
        """Marks work in the sandbox, during which the run is not merely waiting for the caller."""
