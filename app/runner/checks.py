"""Finds what is wrong with a run's request beyond its types, and names the field."""

import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

from app.gateway import Gateway
from app.outbound import check_host_pattern, check_url
from app.permissions import check_rule, hook_matcher
from app.protocol.options import Options, RemoteServer, SdkServer, SecretRef, StdioServer, Values
from app.protocol.paths import relative_path
from app.protocol.problems import invalid, invalid_fields
from app.protocol.runs import RunRequest
from app.runner.callbacks import handlers
from app.schemas import check_schema

Check = tuple[str, Callable[[Any], object], Any]

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


def check_request(request: RunRequest) -> None:
    checks = [(f"options.{field}", check, value) for field, check, value in _option_checks(request.options)]
    checks.append(("workspace.files", _check_files, request.workspace.files))
    if request.webhook:
        checks.append(("webhook.url", check_url, request.webhook.url))
    if git := request.workspace.git:
        checks.append(("workspace.git.url", check_url, git.url))
        if git.secret:
            checks.append(("workspace.git.secret", _check_value, SecretRef(secret=git.secret)))
    faults = list(_session_faults(request))
    for field, check, value in checks:
        try:
            check(value)
        except ValueError as error:
            faults.append((field, str(error)))
    if faults:
        raise invalid_fields(faults)


def check_models(gateway: Gateway, options: Options, prefix: str = "options.") -> None:
    """For options with their defaults filled in."""
    model = gateway.model(options.model)
    if refusal := model.refusal(options.thinking, options.effort):
        raise invalid(f"{prefix}{'thinking' if model.refusal(options.thinking, None) else 'effort'}", refusal)
    for name in models_of(options):
        if options.max_budget_usd is not None and gateway.model(name).price is None:
            message = f"{name} has no known price, so no budget can hold. Give it one in RUNYARD_MODELS_FILE."
            raise invalid(f"{prefix}max_budget_usd", message)


def models_of(options: Options) -> list[str]:
    named = (options.model, options.fallback_model, *(agent.model for agent in options.agents.values()))
    return [name for name in named if name and name != "inherit"]


def _session_faults(request: RunRequest) -> Iterator[tuple[str, str]]:
    options = request.options
    resumes = options.resume or options.continue_conversation
    if options.resume and options.continue_conversation:
        yield "options.continue_conversation", "cannot be combined with resume"
    if options.continue_conversation and not request.user:
        yield "options.continue_conversation", "needs `user`, whose latest session it continues"
    for name in ("fork_session", "resume_session_at"):
        if getattr(options, name) and not resumes:
            yield f"options.{name}", "needs resume or continue_conversation"
    if options.session_id and resumes and not options.fork_session:
        yield "options.session_id", "names a new session, so with resume it needs fork_session"


def _option_checks(options: Options) -> Iterator[Check]:
    def each(field: str, check: Callable[[Any], object], values: list[Any]) -> Iterator[Check]:
        return ((f"{field}.{index}", check, value) for index, value in enumerate(values))

    yield from each("allowed_tools", check_rule, options.allowed_tools)
    yield from each("disallowed_tools", check_rule, options.disallowed_tools)
    yield from each("add_dirs", _check_folder, options.add_dirs)
    yield from each("plugins", _check_folder, [plugin.path for plugin in options.plugins])
    yield from each("network.allow", check_host_pattern, options.network.allow if options.network else [])
    yield "cwd", _check_folder, options.cwd or "."
    yield "env", _check_env, options.env
    if settings := options.settings:
        for kind in ("allow", "ask", "deny"):
            yield from each(f"settings.permissions.{kind}", check_rule, getattr(settings.permissions, kind))
        folders = settings.permissions.additional_directories
        yield from each("settings.permissions.additional_directories", _check_folder, folders)
        yield "settings.env", _check_env, settings.env
    if options.output_format:
        yield "output_format.schema", check_schema, options.output_format.json_schema
    for name, agent in options.agents.items():
        yield from each(f"agents.{name}.tools", _check_agent_tool, agent.tools or [])
        yield from each(f"agents.{name}.disallowed_tools", check_rule, agent.disallowed_tools)
    for hook in options.all_hooks():
        yield f"{hook.address.rpartition('.hooks.')[0]}.matcher", hook_matcher, hook.matcher
    yield from _server_checks(options)


def _server_checks(options: Options) -> Iterator[Check]:
    addresses: dict[str, Any] = dict(handlers(options))
    for name, server in options.mcp_servers.items():
        field = f"mcp_servers.{name}"
        if isinstance(server, RemoteServer):
            addresses[field] = server
        elif isinstance(server, StdioServer):
            yield f"{field}.env", _check_env, server.env
        elif isinstance(server, SdkServer):
            yield f"{field}.tools", _check_distinct, [tool.name for tool in server.tools]
            for index, tool in enumerate(server.tools):
                yield f"{field}.tools.{index}.input_schema", check_schema, tool.input_schema
    for field, target in addresses.items():
        if target.type != "client":
            yield f"{field}.url", check_url, target.url
            yield f"{field}.headers", _check_headers, target.headers


def _check_agent_tool(rule: str) -> None:
    if rule != "*":
        check_rule(rule)


def _check_folder(path: str) -> None:
    if PurePosixPath(path).parts:
        relative_path(path)


def _check_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError("two tools have the same name")


def _check_files(files: dict[str, bytes]) -> None:
    for path in files:
        if clash := next((folder for folder in map(str, PurePosixPath(path).parents) if folder in files), None):
            raise ValueError(f"{clash!r} cannot be both a file and the folder of {path!r}")


def _check_value(value: str | SecretRef) -> None:
    if isinstance(value, SecretRef):
        raise ValueError("secrets are not supported")


def _check_env(values: Values) -> None:
    for name, value in values.items():
        _check_value(value)
        if not name or "=" in name or "\0" in f"{name}{value}":
            raise ValueError(f"{name!r}: a variable needs a name without '=', and can hold no NUL")


def _check_headers(values: Values) -> None:
    for name, value in values.items():
        _check_value(value)
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a header's name")
        if isinstance(value, str) and not (value.isascii() and value.isprintable()):
            raise ValueError(f"the value of {name} may hold only printable ASCII")
