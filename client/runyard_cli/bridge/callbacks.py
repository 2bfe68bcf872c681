"""Puts a run's requests to the program, in its own paths, and translates its answers back."""

from collections.abc import Awaitable, Callable

from runyard_client.plain import Json, without_nulls

from runyard_cli.bridge.channel import Channel, ProgramError
from runyard_cli.bridge.hosted import HostedServers
from runyard_cli.paths import Paths

_AFTER_CHANGES = ("PostToolUse", "PostToolUseFailure", "PostToolBatch", "Stop", "SubagentStop", "SessionEnd")
_PERMISSION_FIELDS = ("behavior", "message", "interrupt", "updatedInput", "updatedPermissions")


class Callbacks:
    """What an approval changes lasts for one run in the service, and for the session in the SDK.

    So a new mode is written into `options`, and new rules into `granted`, for the next run to start with.
    """

    def __init__(self, channel: Channel, paths: Paths, options: Json, catch_up: Callable[[], Awaitable[None]]) -> None:
        self._channel, self._paths, self._options, self._catch_up = channel, paths, options, catch_up
        self.servers = HostedServers(channel)
        self.blocking_hooks: set[str] = set()
        self.granted: dict[str, list[str]] = {"allow": [], "ask": [], "deny": []}
        """The rules that approvals have added, apart from the options' own, which they cannot remove."""

    async def permission(self, request: Json) -> Json:
        fields = {name: request[name] for name in ("tool_name", "input", "tool_use_id", "permission_suggestions")}
        fields |= without_nulls({"agent_id": request["agent_id"]})
        answer = await self._channel.ask("can_use_tool", **self._paths.shown(fields))
        return self._approval(answer, request["tool_name"], request["input"])

    async def hook(self, request: Json) -> Json:
        given = request["input"]
        if given["hook_event_name"] in _AFTER_CHANGES:
            await self._catch_up()
        fields = {"callback_id": request["hook_id"], "tool_use_id": given.get("tool_use_id")}
        try:
            output = await self._channel.ask("hook_callback", input=self._paths.shown(given), **fields)
        except ProgramError as error:
            if request["hook_id"] not in self.blocking_hooks:
                raise
            return {"decision": "block", "reason": f"The hook failed: {error}"}
        if output.get("async"):
            return {}
        specific = without_nulls(output.get("hookSpecificOutput") or {})
        originals = {"updatedInput": given.get("tool_input"), "updatedToolOutput": given.get("tool_response")}
        for name, value in specific.items():
            if name == "decision":
                specific[name] = self._approval(value, given["tool_name"], given["tool_input"])
            else:
                specific[name] = self._paths.meant(value, originals.get(name))
        return without_nulls(output) | {"hookSpecificOutput": specific}

    async def tool(self, request: Json) -> Json:
        await self._catch_up()
        arguments = self._paths.shown(request["input"])
        result = await self.servers.call_tool(request["server"], request["name"], arguments, request["tool_use_id"])
        return dict(self._paths.meant(result))

    def _approval(self, given: Json, tool: str, original: Json) -> Json:
        answer = without_nulls({name: given.get(name) for name in _PERMISSION_FIELDS})
        if tool == "ExitPlanMode" and answer.get("behavior") == "allow":
            self._options["permission_mode"] = "default"
        if "updatedInput" in answer:
            answer["updatedInput"] = self._paths.meant(answer["updatedInput"], original)
        if "updatedPermissions" in answer:
            answer["updatedPermissions"] = self._paths.meant(answer["updatedPermissions"])
            for update in answer["updatedPermissions"]:
                self._remember(update)
        return answer

    def _remember(self, update: Json) -> None:
        if update.get("type") == "setMode":
            self._options["permission_mode"] = update.get("mode")
        if (behavior := update.get("behavior")) not in self.granted:
            return
        rules = [*map(_rule, update.get("rules") or [])]
        kept = [] if update["type"] == "replaceRules" else [r for r in self.granted[behavior] if r not in rules]
        self.granted[behavior] = kept if update["type"] == "removeRules" else kept + rules


def _rule(value: Json) -> str:
    return f"{value['toolName']}({value['ruleContent']})" if value.get("ruleContent") else str(value["toolName"])
