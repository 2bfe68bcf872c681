"""The MCP servers of a `.mcp.json`."""

import re
from collections.abc import Mapping
from typing import Any

from app.agent.project.files import FileError, Files, Source
from app.agent.project.jsonfile import as_object, respell_keys
from app.agent.project.settings import env_value
from app.protocol.base import Json
from app.protocol.options import RemoteServer, StdioServer

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^{}]*))?\}")
_KEYS = {"stdio": ("command", "args", "env"), "http": ("url", "headers"), "sse": ("url", "headers")}


def read_servers(
    files: Files, source: Source, path: str, given: Json, env: Mapping[str, str]
) -> dict[str, StdioServer | RemoteServer]:
    """`given` holds the servers under `mcpServers`, or at its top."""
    servers = {}
    for name, entry in as_object(respell_keys(given, "mcpServers").get("mcpServers", given), "`mcpServers`").items():
        with files.skipping(path, f"The server {name}"):
            name = re.sub(r"[^A-Za-z0-9_-]", "_", f"plugin_{source.plugin}_{name}" if source.plugin else name)
            # The tools of `crm__x` would pass for tools of `crm`, and fall under its allow rules.
            if not 0 < len(name) <= 200 or "__" in f"{name}_":
                raise FileError("a name has 1 to 200 characters, no `__`, and no `_` at its end")
            entry = respell_keys(as_object(entry, "it"), "type", "disabled", *_KEYS["stdio"], *_KEYS["http"])
            if entry.pop("disabled", False) is not True:
                servers[name] = _server(files, path, name, entry, {**env, **source.variables})
    return servers


def _server(files: Files, path: str, name: str, entry: Json, env: Mapping[str, str]) -> StdioServer | RemoteServer:
    kind = str(entry.pop("type", "http" if "url" in entry else "stdio")).lower()
    kind = "http" if re.fullmatch("streamable[_-]?http", kind) else kind
    if kind not in _KEYS:
        raise FileError("its `type` must be stdio, http or sse")
    fields: Json = {"type": kind}
    for key, value in entry.items():
        if key not in _KEYS[kind]:
            files.warn("unsupported_key", path, f"`{key}` of the server {name} is not supported, and has no effect.")
        elif key == "env":
            fields[key] = {
                name: _expand(env_value(name, item), env) for name, item in as_object(value, "`env`").items()
            }
        elif key == "headers":
            fields[key] = {name: _expand(item, env) for name, item in as_object(value, "`headers`").items()}
        else:
            fields[key] = [_expand(item, env) for item in value] if isinstance(value, list) else _expand(value, env)
    return StdioServer.model_validate(fields) if kind == "stdio" else RemoteServer.model_validate(fields)


def _expand(value: Any, env: Mapping[str, str]) -> str:
    # Objects are refused here, so a file cannot name one of the tenant's secrets.
    if not isinstance(value, str | int | float) or "\0" in str(value):
        raise FileError("its values must be text")

    def fill(match: re.Match[str]) -> str:
        if match[2] is not None:
            return env.get(match[1]) or match[2]
        if match[1] not in env:
            raise FileError(f"it needs {match[1]}, which the run's `env` does not set")
        return env[match[1]]

    return _VARIABLE.sub(fill, str(value))
