"""Answers a run's requests, each at most once, and failing closed."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from runyard_client.errors import ApiError, RunyardError
from runyard_client.plain import Json
from runyard_client.transport import Transport

Handler = Callable[[Json], Awaitable[Json | None]]
"""Takes a `request` event and gives its answer, or None to leave it to someone else."""

_GUARDS = ("PreToolUse", "PermissionRequest", "UserPromptSubmit")
_log = logging.getLogger("runyard_client")


class Answering:
    def __init__(self, transport: Transport, run_id: str, handler: Handler, fail: Callable[[Exception], None]) -> None:
        self._transport, self._run_id, self._handler, self._fail = transport, run_id, handler, fail
        self._seen: set[str] = set()
        self._undecided: dict[str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def offer(self, request: Json, *, maybe_closed: bool) -> None:
        if request["id"] not in self._seen:
            self._seen.add(request["id"])
            task = self._undecided[request["id"]] = asyncio.create_task(self._serve(request, maybe_closed))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def withdraw(self, request_id: str) -> None:
        if task := self._undecided.pop(request_id, None):
            task.cancel()

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _serve(self, request: Json, maybe_closed: bool) -> None:
        try:
            if maybe_closed and not await self._is_open(request):
                return
            try:
                answer = await self._handler(request)
            except Exception as error:
                answer = _failed(request, error)
            self._undecided.pop(request["id"], None)
            if answer is not None:
                await self._deliver(request, answer)
        except RunyardError as error:
            self._fail(error)

    async def _is_open(self, request: Json) -> bool:
        run = await self._transport.json("GET", f"/runs/{self._run_id}")
        return any(each["id"] == request["id"] for each in run["requests"])

    async def _deliver(self, request: Json, answer: Json) -> None:
        """An answer that cannot be used counts as the handler's failure, so that the run does not wait for ever."""
        try:
            await self._post(request, answer)
        except (ApiError, TypeError, ValueError) as error:
            if isinstance(error, ApiError) and error.status not in (400, 413, 422):
                raise
            await self._post(request, _failed(request, error))

    async def _post(self, request: Json, answer: Json) -> None:
        try:
            await self._transport.send("POST", f"/runs/{self._run_id}/requests/{request['id']}", body=answer)
        except ApiError as error:
            if error.code != "request_closed":
                raise


def _failed(request: Json, error: Exception) -> Json:
    _log.warning("The handler of a %s request failed", request["kind"], exc_info=error)
    cause = str(error) or type(error).__name__
    if request["kind"] == "permission":
        return {"behavior": "deny", "message": f"The call was denied, as its approval failed: {cause}"}
    if request["kind"] == "tool":
        return {"content": [{"type": "text", "text": cause}], "is_error": True}
    event = request["input"]["hook_event_name"]
    message = f"The {event} hook failed: {cause}"
    answer: Json = {"systemMessage": message}
    if event in _GUARDS:
        answer |= {"decision": "block", "reason": message}
    elif event == "PostToolUse":  # It may be what masks the output, which its error may quote.
        answer["hookSpecificOutput"] = {
            "updatedToolOutput": "The call ran, but a hook failed, so its output is withheld."
        }
    return answer
