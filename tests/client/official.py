"""Plays conformance cases with the official Python Agent SDK, whose `cli_path` is runyard-cli."""

import asyncio
import dataclasses
import sys
from contextlib import suppress
from pathlib import Path

import claude_agent_sdk as sdk

from tests.conformance import checking

CLI = str(Path(sys.executable).with_name("runyard-cli"))

_BLOCKS = {
    "TextBlock": "text",
    "ThinkingBlock": "thinking",
    "ToolUseBlock": "tool_use",
    "ToolResultBlock": "tool_result",
}


def needs_outside(case):
    """A case with a `cwd` keeps files beside it, which are not sent."""
    return "cwd" in case["options"]


def wire(message):
    """The frame that the SDK parsed a message from, as far as it kept it."""
    fields = {field.name: getattr(message, field.name) for field in dataclasses.fields(message)}
    if isinstance(message, sdk.SystemMessage):
        return message.data
    if isinstance(message, sdk.ResultMessage):
        deferred = message.deferred_tool_use and dataclasses.asdict(message.deferred_tool_use)
        return fields | {"type": "result", "modelUsage": message.model_usage, "deferred_tool_use": deferred}
    if isinstance(message, sdk.StreamEvent):
        return fields | {"type": "stream_event"}
    content = message.content
    if isinstance(content, list):
        content = [dataclasses.asdict(block) | {"type": _BLOCKS[type(block).__name__]} for block in content]
    role = "assistant" if isinstance(message, sdk.AssistantMessage) else "user"
    return fields | {"type": role, "message": fields | {"role": role, "content": content}}


def _callbacks(callbacks, seen):
    def hook(replies):
        async def function(given, tool_use_id, context):
            seen.hooks.append(given)
            return next(replies)

        return function

    def tool(spec, replies):
        async def function(given):
            seen.handled.append({"name": f"mcp__{spec['server']}__{spec['name']}", "input": given})
            return next(replies)

        return sdk.tool(spec["name"], spec["description"], spec["input_schema"])(function)

    async def can_use_tool(name, given, context):
        seen.asked.append({"tool_name": name, "input": given})
        reply = next(approvals)
        return (sdk.PermissionResultAllow if reply["behavior"] == "allow" else sdk.PermissionResultDeny)(**reply)

    approvals = checking.replies(callbacks.get("can_use_tool"))
    hooks, tools = {}, {}
    for spec in callbacks.get("hooks", []):
        matcher = sdk.HookMatcher(spec.get("matcher"), [hook(checking.replies(spec["reply"]))])
        hooks.setdefault(spec["event"], []).append(matcher)
    for spec in callbacks.get("tools", []):
        tools.setdefault(spec["server"], []).append(tool(spec, checking.replies(spec["reply"])))
    servers = {name: sdk.create_sdk_mcp_server(name, tools=each) for name, each in tools.items()}
    return {"hooks": hooks, "mcp_servers": servers} | (
        {"can_use_tool": can_use_tool} if "can_use_tool" in callbacks else {}
    )


async def _observe(part, folder, resumed):
    seen = checking.Observation(lambda path: (folder / path).read_bytes() if (folder / path).is_file() else None)
    options = part.options | _callbacks(part.callbacks, seen) | {"resume": resumed, "fork_session": part.fork}
    options["agents"] = {name: sdk.AgentDefinition(**agent) for name, agent in options.get("agents", {}).items()}
    with suppress(sdk.ResultError):
        async for message in sdk.query(
            prompt=part.prompt, options=sdk.ClaudeAgentOptions(cli_path=CLI, cwd=folder, **options)
        ):
            seen.messages.append(wire(message))
    seen.resumed, seen.requests = resumed, {name: script.requests() for name, script in part.scripts.items()}
    return seen


def differences(case, model, folder):
    for path, content in checking.starting_files(case).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    found, session = [], None
    for index, part in enumerate(checking.prepare(case, model)):
        seen = asyncio.run(_observe(part, folder, session))
        session = session or seen.messages[-1]["session_id"]
        expect = case["runyard_expects"][index] if "runyard_expects" in case else part.expect
        if lines := checking.differences(expect, seen):
            found += [f"run {index}:", *lines, f"The last message was {seen.messages[-1]}"]
    return found
