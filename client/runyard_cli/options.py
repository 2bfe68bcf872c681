"""Turns flags into a run's options, and refuses by name what a run in a sandbox cannot honour."""

import json
import os
from argparse import Namespace
from pathlib import Path

from runyard_client.plain import Json, without_nulls

from runyard_cli import shapes
from runyard_cli.errors import RefusedError
from runyard_cli.flags import names
from runyard_cli.folder.choice import SessionChoice
from runyard_cli.paths import Paths

PRESET = {"type": "preset", "preset": "claude_code"}

_USER_FILES = ("settings.json", "CLAUDE.md", "agents", "commands", "rules", "skills")
_LOCAL_FILES = ("CLAUDE.local.md", ".claude/settings.local.json")
_SYSTEM_FOLDERS = ("/usr/", "/bin/")
_SERVERS = {"*": {"command": str, "args": [str]}}
_SETTINGS = {
    "permissions": {name: [str] for name in ("allow", "ask", "deny", "additionalDirectories")},
    "sandbox": {"network": {"allowedDomains": [str]}},
}


def session_choice(flags: Namespace) -> SessionChoice:
    keep = not flags.no_session_persistence
    return SessionChoice(
        flags.resume, flags.latest, flags.fork_session, flags.resume_session_at, flags.session_id, keep
    )


def from_flags(flags: Namespace, paths: Paths) -> Json:
    if os.environ.get("CLAUDE_CODE_ENABLE_SDK_FILE_CHECKPOINTING", "").lower() in ("1", "true"):
        raise RefusedError("enable_file_checkpointing is not supported: to undo a run, `git apply -R` its diff.")
    tools, schema = flags.tools and names(flags.tools), flags.json_schema
    options = {
        "system_prompt": system_prompt(_text(flags, "system_prompt"), _text(flags, "append_system_prompt")),
        **{name: getattr(flags, name) for name in ("model", "fallback_model", "effort", "permission_mode")},
        **{name: getattr(flags, name) for name in ("max_turns", "max_budget_usd", "include_partial_messages")},
        "thinking": _thinking(flags),
        "betas": flags.betas and names(flags.betas),
        "tools": PRESET if tools == ["default"] else tools,
        "allowed_tools": [paths.rule(rule, forbids=False) for rule in names(flags.allowed)],
        "disallowed_tools": [paths.rule(rule, forbids=True) for rule in names(flags.denied)],
        "output_format": schema and {"type": "json_schema", "schema": _document("--json-schema", schema)},
        "agents": flags.agents and _document("--agents", flags.agents),
        "setting_sources": _sources(flags, paths),
        "add_dirs": [paths.relative(folder, "--add-dir") for folder in flags.add_dir],
        "plugins": [plugin(folder, paths) for folder in flags.plugin_dir],
        "env": _forwarded(),
        "network": flags.allow_host and {"allow": flags.allow_host},
        "mcp_servers": {},
    }
    for given in flags.mcp_config:
        config = _document("--mcp-config", given)
        options["mcp_servers"] |= servers(config.get("mcpServers", config), paths)
    if flags.settings:
        options |= settings(_document("--settings", flags.settings), options, paths)
    return without_nulls(options)


def always_sent(options: Json) -> list[str]:
    """What the options name is sent even where git ignores it, as it usually does local settings."""
    local = _LOCAL_FILES if "local" in options["setting_sources"] else ()
    return [*local, *(each["path"] for each in options["plugins"] if each["path"] != ".")]


def system_prompt(whole: str | None, appended: str | None) -> str | Json:
    if whole is None:
        return PRESET | {"append": appended or ""}
    return "\n\n".join(filter(None, (whole, appended)))


def plugin(folder: str, paths: Paths) -> Json:
    return {"type": "local", "path": paths.relative(folder, "The plugin")}


def servers(given: Json, paths: Paths) -> Json:
    """A stdio server runs in the sandbox, where of this machine's files there are only the folder's."""
    shapes.check("mcpServers", given, _SERVERS)

    def word(name: str, text: str) -> str:
        if not os.path.isabs(text):
            return text
        if paths.is_named_in(text) or (os.path.exists(text) and not text.startswith(_SYSTEM_FOLDERS)):
            return f"./{paths.relative(text, f'The MCP server {name} runs in the sandbox, but its')}"
        return text

    def server(name: str, config: Json) -> Json:
        if "command" not in config:
            return config
        return config | {
            "command": word(name, config["command"]),
            "args": [word(name, a) for a in config.get("args", [])],
        }

    return {name: server(name, config) for name, config in given.items()}


def settings(given: Json, options: Json, paths: Paths) -> Json:
    """The options that inline settings stand for. The service refuses the keys that it does not know."""
    shapes.check("settings", given, _SETTINGS)
    kept = {name: value for name, value in given.items() if name not in ("$schema", "sandbox")}
    if permissions := kept.get("permissions"):
        kept["permissions"] = permissions = dict(permissions)
        for kind in permissions.keys() & {"allow", "ask", "deny"}:
            permissions[kind] = [paths.rule(rule, forbids=kind != "allow") for rule in permissions[kind]]
        if folders := permissions.get("additionalDirectories"):
            permissions["additionalDirectories"] = [paths.relative(each, "The added folder") for each in folders]
    sandbox = dict(given.get("sandbox", {}))
    network = dict(sandbox.pop("network", {}))
    hosts = [*network.pop("allowedDomains", []), *(options.get("network") or {}).get("allow", [])]
    # Every run is sandboxed, no command can leave the sandbox, and none is approved merely for being in it.
    met = {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "autoAllowBashIfSandboxed": False,
    }
    unmet = [f"sandbox.{name}" for name, value in sandbox.items() if met.get(name) != value]
    if unmet := unmet + [f"sandbox.network.{name}" for name in network]:
        raise RefusedError(f"{', '.join(unmet)} is not supported: runs always use the service's own sandbox.")
    return {"settings": kept} | ({"network": {"allow": hosts}} if hosts else {})


def _sources(flags: Namespace, paths: Paths) -> list[str]:
    sources = names([flags.setting_sources])
    home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    if "user" in sources and (found := [name for name in _USER_FILES if (home / name).exists()]):
        message = f"The setting source `user` would load {home / found[0]}, but only the working folder is sent."
        raise RefusedError(f"{message} Name `project` and `local` alone in the setting sources.")
    if flags.strict_mcp_config and "project" in sources and (paths.root / ".mcp.json").exists():
        raise RefusedError("--strict-mcp-config cannot keep out .mcp.json while `project` is a setting source.")
    return sources


def _thinking(flags: Namespace) -> Json | None:
    tokens = flags.max_thinking_tokens
    kind = flags.thinking or ("disabled" if tokens == 0 else "enabled" if tokens else None)
    if kind is None and flags.thinking_display is None:
        return None
    return without_nulls(
        {"type": kind or "adaptive", "budget_tokens": tokens or None, "display": flags.thinking_display}
    )


def _forwarded() -> dict[str, str]:
    wanted = names([os.environ.get("RUNYARD_FORWARD_ENV", "")])
    if "RUNYARD_KEY" in wanted:
        raise RefusedError("RUNYARD_FORWARD_ENV must not name RUNYARD_KEY: the agent could read it.")
    return {name: os.environ[name] for name in wanted if name in os.environ}


def _text(flags: Namespace, name: str) -> str | None:
    flag, file = f"--{name.replace('_', '-')}", getattr(flags, f"{name}_file")
    text: str | None = getattr(flags, name)
    if file and text:
        raise RefusedError(f"{flag} and {flag}-file cannot be combined.")
    return _read(f"{flag}-file", file) if file else text


def _read(flag: str, file: str) -> str:
    try:
        return Path(file).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise RefusedError(f"{flag}: {file} cannot be read as UTF-8 text: {error}") from None


def _document(flag: str, given: str) -> Json:
    """A JSON object, given as itself or as a file's path."""
    try:
        document = json.loads(given if given.lstrip().startswith("{") else _read(flag, given))
    except ValueError as error:
        raise RefusedError(f"{flag} is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise RefusedError(f"{flag} must be a JSON object.")
    return document
