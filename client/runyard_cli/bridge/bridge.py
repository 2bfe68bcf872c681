"""Serves one program: its prompts in turn, and its control requests as they come."""

import asyncio
import json
import os
from argparse import Namespace
from collections import deque
from collections.abc import Awaitable, Callable

from runyard_client.errors import RunyardError
from runyard_client.plain import Json, without_nulls
from runyard_client.service import Runyard

from runyard_cli import options
from runyard_cli.bridge import handshake
from runyard_cli.bridge.callbacks import Callbacks
from runyard_cli.bridge.channel import Channel, reply
from runyard_cli.bridge.subagents import Subagents, is_subagent_text
from runyard_cli.errors import RefusedError
from runyard_cli.flags import MODES
from runyard_cli.input_lines import input_lines
from runyard_cli.lease import Lease
from runyard_cli.paths import Paths
from runyard_cli.stdio import complain, write_json
from runyard_cli.turns import Turn, Turns


class Bridge:
    def __init__(self, runyard: Runyard, flags: Namespace, paths: Paths, lease: Lease) -> None:
        self._flags, self._paths = flags, paths
        self.turns = Turns(runyard, paths, options.session_choice(flags), lease, self)
        self._channel = Channel()
        self._options: Json = {}
        self._refusal: RefusedError | None = None
        try:
            self._options = options.from_flags(flags, paths)
        except RefusedError as error:
            self._refusal = error  # Said in the handshake's reply, which the SDKs raise with its words.
        if flags.permission_prompt_tool:
            self._options["can_use_tool"] = {"type": "client"}
        self._callbacks = Callbacks(self._channel, paths, self._options, self.turns.catch_up)
        self._subagents = Subagents()
        self._hello: Json = {}
        self._statuses: dict[str, Json] = {}
        self._waiting = deque[tuple[Turn, Json]]()
        """Each prompt and its frame. The first is being worked on."""
        self._stirred = asyncio.Event()
        self._ending = False
        self._approvals = 0
        self._controls: set[asyncio.Task[None]] = set()

    async def serve(self) -> int:
        reading, failed = asyncio.create_task(self._read()), False
        while self._waiting or not self._ending:
            if self._waiting:
                failed = await self._play(*self._waiting[0])
            else:
                self._stirred.clear()
                await self._stirred.wait()
        await asyncio.gather(*self._controls)
        if reading.done():
            reading.result()
        reading.cancel()
        if self._refusal:
            raise self._refusal
        return int(failed)

    async def stop(self) -> None:
        self._end()
        while len(self._waiting) > 1:
            self._waiting.pop()
        await self._interrupt({})

    def show(self, message: Json) -> None:
        match message:
            case {"subtype": "init"}:
                self._statuses = {server["name"]: server for server in message["mcp_servers"]}
            case {"subtype": "warning", "field": "folder"}:
                complain(message["message"])
        message = self._subagents.completed(message)
        if self._hello.get("forwardSubagentText") or not is_subagent_text(message):
            write_json(message)

    def progress(self, sent: int, total: int) -> None:
        """The protocol has no frame for it."""

    async def answer(self, request: Json) -> Json | None:
        if request["kind"] != "permission":
            return await (self._callbacks.hook if request["kind"] == "hook" else self._callbacks.tool)(request)
        self._approvals += 1
        self._state("requires_action")
        try:
            return await self._callbacks.permission(request)
        finally:
            self._approvals -= 1
            if not self._approvals and self._waiting:
                self._state("running")

    async def _read(self) -> None:
        """The end of stdin is no cancel: a program without callbacks closes it right after its prompt."""
        lines = input_lines()
        try:
            while line := await lines.get():
                if line.strip():
                    self._take(line)
        finally:
            self._end()

    def _end(self) -> None:
        self._ending = True
        self._channel.close()
        self._stirred.set()

    def _take(self, line: bytes) -> None:
        try:
            frame = json.loads(line)
        except ValueError as error:
            raise RefusedError(f"A line of stdin is not JSON: {error}") from None
        match frame:
            case {"type": "user", "message": {"content": str() | list() as prompt}}:
                self._waiting.append((Turn(prompt), frame))
                self._stirred.set()
            case {"type": "control_response", "response": dict(response)}:
                self._channel.settle(response)
            case {"type": "control_request", "request_id": request_id, "request": {"subtype": "initialize"} as request}:
                self._initialize(request_id, request)
            case {"type": "control_request", "request_id": request_id, "request": dict(request)}:
                task = asyncio.create_task(self._control(request_id, request))
                self._controls.add(task)
                task.add_done_callback(self._controls.discard)
            case {"type": "keep_alive" | "control_cancel_request"}:
                pass
            case _:
                raise RefusedError(f"This frame is not supported: {line[:200].decode(errors='replace').strip()}")

    async def _play(self, turn: Turn, frame: Json) -> bool:
        self._state("running")
        if self._flags.replay_user_messages:
            echo = self.turns.message("user", message=frame["message"], parent_tool_use_id=None, isReplay=True)
            write_json(echo | without_nulls({"uuid": frame.get("uuid"), "origin": frame.get("origin")}))
        try:
            if self._refusal:
                raise self._refusal
            if frame.get("shouldQuery") is False:
                raise RefusedError("A message with shouldQuery: false is not supported. Put it in the next prompt.")
            for name, server in self._options["mcp_servers"].items():
                if server.get("type") == "sdk":
                    self._options["mcp_servers"][name] = await self._callbacks.servers.declaration(name)
        except RunyardError as error:
            result = self.turns.failure(str(error))
        else:
            result = await self.turns.play(turn, self._run_options)
        self._waiting.popleft()
        uuid = frame.get("uuid")
        echoed = {"origin": frame.get("origin"), "user_message_uuid": uuid, "user_message_uuids": uuid and [uuid]}
        write_json(result | without_nulls(echoed))
        if not self._waiting:
            self._state("idle")
        return bool(result["is_error"])

    def _run_options(self) -> Json:
        settings = self._options.get("settings", {})
        permissions = dict(settings.get("permissions", {}))
        for kind, rules in self._callbacks.granted.items():
            permissions[kind] = [*permissions.get(kind, []), *rules]
        return without_nulls(self._options) | {"settings": settings | {"permissions": permissions}}

    def _state(self, state: str) -> None:
        if os.environ.get("CLAUDE_CODE_SDK_READS_SESSION_STATE"):
            write_json(self.turns.message("system", subtype="session_state_changed", state=state, sdk_host_only=True))

    def _initialize(self, request_id: str, request: Json) -> None:
        """Not a task: the prompt may be on the very next line."""
        try:
            if self._refusal is None:
                self._options |= handshake.added_options(request, self._options, self._paths)
                self._hello, self._callbacks.blocking_hooks = request, handshake.blocking_hooks(request)
                self.turns.metadata = without_nulls({"title": request.get("title")})
        except RefusedError as error:
            self._refusal = error
        if self._refusal:
            reply(request_id, "error", error=str(self._refusal))
        else:
            reply(request_id, "success", response=handshake.REPLY)

    async def _control(self, request_id: str, request: Json) -> None:
        handlers: dict[str, Callable[[Json], Awaitable[Json]]] = {
            "interrupt": self._interrupt,
            "set_model": self._set_model,
            "set_permission_mode": self._set_permission_mode,
            "mcp_status": self._mcp_status,
        }
        subtype = str(request.get("subtype"))
        if subtype not in handlers:
            reply(
                request_id,
                "error",
                error=f"{subtype} is not supported by runyard-cli.",
                error_code="unsupported_request",
            )
            return
        try:
            reply(request_id, "success", response=await handlers[subtype](request))
        except RunyardError as error:
            reply(request_id, "error", error=str(error))

    async def _interrupt(self, _: Json) -> Json:
        queued = [frame["uuid"] for _, frame in list(self._waiting)[1:] if "uuid" in frame]
        if self._waiting:
            await self._waiting[0][0].interrupt()
        return {"still_queued": queued}

    async def _set_model(self, request: Json) -> Json:
        model = None if request.get("model") == "default" else request.get("model")
        if model:
            await self._change(model=model)
        self._options["model"] = model or "default"
        return {"model": model}

    async def _set_permission_mode(self, request: Json) -> Json:
        mode, flags = request.get("mode"), self._flags
        if mode not in MODES:
            raise RefusedError(f"The permission mode must be one of {', '.join(MODES)}.")
        if mode == "bypassPermissions" and not (flags.may_bypass or flags.permission_mode == mode):
            raise RefusedError("bypassPermissions can be set only in a session that was started with it allowed.")
        await self._change(permission_mode=mode)
        self._options["permission_mode"] = mode
        return {"mode": mode}

    async def _change(self, **change: str) -> None:
        if self._waiting and (run := await self._waiting[0][0].started()):
            await run.change_unless_ended(**change)

    async def _mcp_status(self, _: Json) -> Json:
        servers = self._options.get("mcp_servers", {})
        return {
            "mcpServers": [*({name: {"name": name, "status": "pending"} for name in servers} | self._statuses).values()]
        }
