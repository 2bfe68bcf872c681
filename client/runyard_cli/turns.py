"""One prompt's way: the folder goes up, the run is followed, the changes come back, and then the result is shown."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol
from uuid import uuid4

from runyard_client.errors import ApiError, RunyardError
from runyard_client.plain import Json, Prompt, is_message
from runyard_client.run import Run
from runyard_client.service import Runyard

from runyard_cli.flags import PROTOCOL_VERSION
from runyard_cli.folder.choice import SessionChoice
from runyard_cli.folder.mirror import Mirror
from runyard_cli.lease import Lease
from runyard_cli.options import always_sent
from runyard_cli.paths import Paths

_WRITING_TOOLS = ("Write", "Edit", "NotebookEdit", "Bash")


class Front(Protocol):
    """Whoever a turn is for. It sees the folder's own paths in messages, and the run's in requests."""

    def show(self, message: Json) -> None: ...

    def progress(self, sent: int, total: int) -> None: ...

    async def answer(self, request: Json) -> Json | None: ...


@dataclass
class Turn:
    prompt: Prompt
    run: Run | None = None
    interrupted: bool = False
    starting: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def started(self) -> Run | None:
        """None while the options are not sent yet, so that a change to them still counts."""
        async with self.starting:
            return self.run

    async def interrupt(self) -> None:
        self.interrupted = True
        if run := await self.started():
            await run.cancel()


class Turns:
    def __init__(self, runyard: Runyard, paths: Paths, choice: SessionChoice, lease: Lease, front: Front) -> None:
        self._runyard, self._paths, self._lease, self._front = runyard, paths, lease, front
        self._rewind_to = choice.at if choice.keep and not choice.fork else None
        self._session_id = choice.resume or choice.new_id or str(uuid4())
        self._tools: dict[str, str] = {}
        self._stale = self._refused = self._ran = False
        self.metadata: Json = {}
        self.mirror = Mirror(runyard, paths.root, choice, self._warn)

    async def play(self, turn: Turn, options: Callable[[], Json]) -> Json:
        """Returns the result, for the caller to show. Whatever goes wrong becomes one.

        The options are asked for again after the upload, since they may be changed during it.
        """
        result = None
        try:
            session = await self.mirror.send(always_sent(options()), self._front.progress)
            self._session_id = session.id
            if turn.interrupted:
                return self.failure("The run was cancelled.", "cancelled")
            result = await self._follow(turn, options())
            await self.mirror.bring_back()
        except (RunyardError, OSError) as error:
            if result is None:
                self._refused |= isinstance(error, ApiError)
                return self.failure(str(error))
            message = f"The run has ended, but not all its changes were brought back: {error}"
            return result | {"subtype": "error_during_execution", "is_error": True, "errors": [message]}
        return result

    async def catch_up(self) -> None:
        """Brings back what has changed so far, for a callback that may look at the files."""
        # A PostToolUse hook comes before its call's result, so calls that are still open count too.
        if self._stale or any(name in _WRITING_TOOLS for name in self._tools.values()):
            self._stale = False
            await self.mirror.bring_back(ended=False)

    async def aclose(self) -> None:
        await self.mirror.aclose(unused=self._refused and not self._ran)

    def message(self, kind: str, **fields: object) -> Json:
        return {"type": kind, **fields, "uuid": str(uuid4()), "session_id": self._session_id}

    def failure(self, text: str, reason: str = "refused") -> Json:
        nothing = dict.fromkeys(("duration_ms", "duration_api_ms", "num_turns", "total_cost_usd"), 0)
        about = {"subtype": "error_during_execution", "is_error": True, "errors": [text], "terminal_reason": reason}
        return self.message("result", **about, **nothing, usage={}, modelUsage={}, permission_denials=[])

    async def _follow(self, turn: Turn, options: Json) -> Json:
        reached = defaultdict[str, asyncio.Event](asyncio.Event)

        async def answer(request: Json) -> Json | None:
            await reached[request["id"]].wait()  # A request must not overtake the messages before it.
            return await self._front.answer(request)

        place = {"resume": self._session_id} | ({"resume_session_at": self._rewind_to} if self._rewind_to else {})
        prompt = self._prompt(turn.prompt, options)
        async with turn.starting:
            run = turn.run = await self._runyard.start_raw(prompt, options | place, answer, metadata=self.metadata)
        self._lease.hold(run.id)
        self.mirror.expect(run.id)
        self._rewind_to, self._ran, result = None, True, None
        async for event in run.events():
            if event["type"] == "request":
                if event["kind"] == "hook":  # One may come before the init message.
                    self._paths.remote = self._paths.remote or event["input"]["cwd"]
                reached[event["id"]].set()
            elif event["type"] == "result":
                result = self._translated(event)
            elif is_message(event):
                self._front.show(self._translated(event))
                if event.get("subtype") == "init":
                    for warning in (await run.get())["warnings"]:
                        self._front.show(self.message("system", subtype="warning", **warning))
        self._lease.release()
        if result is None:
            raise RunyardError(f"The run {run.id} ended without a result.")
        return result

    def _prompt(self, prompt: Prompt, options: Json) -> Prompt:
        instructions = json.dumps([prompt, options.get("system_prompt"), options.get("agents")], ensure_ascii=False)
        if not self._paths.is_named_in(instructions.replace("\\n", " ")):
            return prompt
        return [*([{"type": "text", "text": prompt}] if isinstance(prompt, str) else prompt), self._paths.note()]

    def _translated(self, event: Json) -> Json:
        event = {name: value for name, value in event.items() if name != "event_id"}
        match event:
            case {"type": "stream_event"}:
                return event
            case {"subtype": "init"}:
                self._paths.remote = event["cwd"]
                event["claude_code_version"] = PROTOCOL_VERSION
            case {"type": "assistant", "message": {"content": [{"type": "tool_use", "id": call_id, "name": name}]}}:
                self._tools[call_id] = name
            case {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": call_id} as block]}}:
                name = self._tools.pop(call_id, "")
                self._stale |= name in _WRITING_TOOLS
                if name == "Read" and not block["is_error"]:
                    return event | {"tool_use_result": self._paths.shown(event["tool_use_result"])}
        return dict(self._paths.shown(event))

    def _warn(self, code: str, text: str) -> None:
        self._front.show(self.message("system", subtype="warning", code=code, field="folder", message=text))
