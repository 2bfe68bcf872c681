"""What a program's `initialize` request adds to the options that its flags gave."""

from runyard_client.plain import Json, without_nulls

from runyard_cli import options, shapes
from runyard_cli.errors import RefusedError
from runyard_cli.paths import Paths

_HONOURED = {
    *("subtype", "hooks", "agents", "skills", "systemPrompt", "appendSystemPrompt", "jsonSchema", "title"),
    *("mcpServers", "sdkMcpServers", "sdkMcpServerManifests", "settings", "plugins", "forwardSubagentText"),
    "excludeDynamicSections",  # A run's system prompt says nothing of this machine.
}
_SHAPE = {
    "agents": {"*": {}},
    "hooks": {"*": [{"hookCallbackIds": [str]}]},
    "plugins": [{"path": str}],
    "sdkMcpServers": [str],
}
_PROMPT_BOUNDARY = "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__"

_APPLIED = ("hooks_applied", "hook_on_failure_supported", "mcp_servers_applied", "settings_applied", "plugins_applied")
REPLY: Json = {"commands": [], "agents": [], "models": [], "account": {}, "output_style": "default"}
REPLY |= dict.fromkeys(_APPLIED, True)


def added_options(request: Json, given: Json, paths: Paths) -> Json:
    if unknown := sorted(name for name in request.keys() - _HONOURED if request[name]):
        raise RefusedError(f"The option {', '.join(unknown)} is not supported by runyard-cli.")
    request = without_nulls(request)
    shapes.check("initialize", request, _SHAPE)
    added: Json = {name: request[name] for name in ("skills",) if name in request}
    if "agents" in request:
        added["agents"] = {name: without_nulls(agent) for name, agent in request["agents"].items()}
    if "hooks" in request:
        added["hooks"] = {event: [*map(_matcher, matchers)] for event, matchers in request["hooks"].items()}
    if request.keys() & {"systemPrompt", "appendSystemPrompt"}:
        parts = request.get("systemPrompt")
        whole = "\n\n".join(part for part in parts if part != _PROMPT_BOUNDARY) if isinstance(parts, list) else parts
        added["system_prompt"] = options.system_prompt(whole, request.get("appendSystemPrompt"))
    if "jsonSchema" in request:
        added["output_format"] = {"type": "json_schema", "schema": request["jsonSchema"]}
    if "settings" in request:
        added |= options.settings(request["settings"], given, paths)
    if "plugins" in request:
        added["plugins"] = given["plugins"] + [options.plugin(each["path"], paths) for each in request["plugins"]]
    hosted = {name: {"type": "sdk"} for name in request.get("sdkMcpServers", [])}
    added["mcp_servers"] = given["mcp_servers"] | options.servers(request.get("mcpServers", {}), paths) | hosted
    return added


def blocking_hooks(request: Json) -> set[str]:
    """The callbacks whose failure must block."""
    matchers = (matcher for matchers in (request.get("hooks") or {}).values() for matcher in matchers)
    return {each for matcher in matchers if matcher.get("onFailure") == "block" for each in matcher["hookCallbackIds"]}


def _matcher(matcher: Json) -> Json:
    handlers = [{"type": "client", "id": callback_id} for callback_id in matcher["hookCallbackIds"]]
    return {"matcher": matcher.get("matcher"), "hooks": handlers, "timeout_s": matcher.get("timeout")}
