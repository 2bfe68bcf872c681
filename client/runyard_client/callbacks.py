"""Hooks and approvals as functions, with the Agent SDK's signatures."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from runyard_client.plain import Json


@dataclass
class PermissionResultAllow:
    updated_input: Json | None = None
    updated_permissions: list[Json] | None = None
    behavior: Literal["allow"] = "allow"


@dataclass
class PermissionResultDeny:
    message: str = ""
    interrupt: bool = False
    behavior: Literal["deny"] = "deny"


PermissionResult = PermissionResultAllow | PermissionResultDeny


@dataclass
class ToolPermissionContext:
    run_id: str
    tool_use_id: str
    agent_id: str | None = None
    suggestions: list[Json] = field(default_factory=list)
    """Changes that would spare this question next time. Pass them on as `updated_permissions`."""
    reason: Json = field(default_factory=dict)
    """Why the call needs approval: the `step` of the decision, and its `detail`."""


CanUseTool = Callable[[str, Json, ToolPermissionContext], Awaitable[PermissionResult] | PermissionResult]
HookCallback = Callable[[Json, str | None, Json], Awaitable[Json | None] | Json | None]
"""Takes the hook's input, the tool call's id if there is one, and `{"run_id": ...}`."""


@dataclass
class HookMatcher:
    matcher: str | None = None
    hooks: list[HookCallback | Json] = field(default_factory=list)
    """Functions, or the service's `http` and `command` handlers."""
    timeout: float | None = None


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """A plain function runs in a thread, so that it may block."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    result = await asyncio.to_thread(function, *arguments)
    return await result if inspect.isawaitable(result) else result
