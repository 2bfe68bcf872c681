"""Finds what is wrong with a run's request beyond its types, and names the field."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

from app.gateway import Gateway
from app.outbound import check_host_pattern, check_url
from app.permissions import check_rule, hook_matcher
from app.protocol.base import Json
from app.protocol.options import SESSION_CHOICE, Options, SdkServer, Values
from app.protocol.paths import relative_path
from app.protocol.problems import Fault, invalid, invalid_fields
from app.protocol.runs import RunRequest
from app.runner.accepting.reach import environments, named_values, targets
from app.runner.accepting.schema_check import schema_faults
from app.runner.plan import HIDDEN, Plan

Check = tuple[str, Callable[[Any], object], Any]

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


async def check_request(request: RunRequest) -> None:
    checks: list[Check] = [("workspace.files", _check_files, request.workspace.files)]
    if request.webhook:
        checks.append(("webhook.url", _check_address, request.webhook.url))
    if git := request.workspace.git:
        checks.append(("workspace.git.url", check_url, git.url))
    if faults := [*_session_faults(request), *await _option_faults(request.options), *_faults(checks)]:
        raise invalid_fields(faults)


async def check_profile(options: Options) -> None:
    choices = sorted(options.model_fields_set & SESSION_CHOICE)
    faults = [(f"options.{name}", "chooses a session, which only a run can do") for name in choices]
    if faults := faults + await _option_faults(options):
        raise invalid_fields(faults)


def check_models(gateway: Gateway, plan: Plan, prefix: str = "options.") -> None:
    options = plan.options
    model = gateway.model(options.model)
    if refusal := model.refusal(options.thinking, options.effort):
        raise invalid(f"{prefix}{'thinking' if model.refusal(options.thinking, None) else 'effort'}", refusal)
    if plan.budget_asked:
        check_prices(gateway, options, f"{prefix}max_budget_usd")


def check_prices(gateway: Gateway, options: Options, field: str) -> None:
    for name in (options.model, options.fallback_model, *(agent.model for agent in options.agents.values())):
        if name not in (None, "inherit") and gateway.model(name).price is None:
            raise invalid(field, unpriced(gateway.model(name).id, "a budget"))


def unpriced(model: str, limit: str) -> str:
    return f"{model} has no known price, so {limit} cannot hold. Give it one in RUNYARD_MODELS_FILE, or use another."


def _faults(checks: Iterable[Check], prefix: str = "") -> Iterator[Fault]:
    for field, check, value in checks:
        try:
            check(value)
        except ValueError as error:
            yield prefix + field, str(error)


async def _option_faults(options: Options) -> list[Fault]:
    faults = list(_faults(_option_checks(options), "options."))
    if schemas := dict(_schemas(options)):
        faults += await schema_faults(schemas)
    return faults


def _schemas(options: Options) -> Iterator[tuple[str, Json]]:
    if options.output_format:
        yield "options.output_format.schema", options.output_format.json_schema
    for name, server in options.mcp_servers.items():
        for index, tool in enumerate(server.tools if isinstance(server, SdkServer) else []):
            yield f"options.mcp_servers.{name}.tools.{index}.input_schema", tool.input_schema


def _session_faults(request: RunRequest) -> Iterator[Fault]:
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
    yield from ((field, _check_env, values) for field, values in environments(options))
    if settings := options.settings:
        for kind in ("allow", "ask", "deny"):
            yield from each(f"settings.permissions.{kind}", check_rule, getattr(settings.permissions, kind))
        folders = settings.permissions.additional_directories
        yield from each("settings.permissions.additional_directories", _check_folder, folders)
    for name, agent in options.agents.items():
        yield from each(f"agents.{name}.tools", _check_agent_tool, agent.tools or [])
        yield from each(f"agents.{name}.disallowed_tools", check_rule, agent.disallowed_tools)
    for origin, hooks in (("hooks", options.hooks), ("settings.hooks", settings.hooks if settings else {})):
        for event, groups in hooks.items():
            for index, group in enumerate(groups):
                yield f"{origin}.{event}.{index}.matcher", hook_matcher, group.matcher
    for name, server in options.mcp_servers.items():
        if isinstance(server, SdkServer):
            yield f"mcp_servers.{name}.tools", _check_distinct, [tool.name for tool in server.tools]
    for field, target in targets(options).items():
        yield f"{field}.url", _check_address, target.url
        yield f"{field}.headers", _check_headers, target.headers
    for field, values, _ in named_values(options):
        yield from ((f"{field}.{name}", _check_not_hidden, value) for name, value in values.items())


def _check_not_hidden(value: object) -> None:
    """Options that were read back and sent again would otherwise fail much later, at another's server."""
    if value == HIDDEN:
        raise ValueError(f"holds {HIDDEN}, which stands for what was hidden when it was read. Give the value again")


def _check_address(url: str) -> None:
    check_url(url)
    _check_not_hidden(url.partition("?")[2])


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


def _check_env(values: Values) -> None:
    for name, value in values.items():
        if not name or "=" in name or "\0" in f"{name}{value}":
            raise ValueError(f"{name!r}: a variable needs a name without '=', and can hold no NUL")


def _check_headers(values: Values) -> None:
    for name, value in values.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a header's name")
        if isinstance(value, str) and not (value.isascii() and value.isprintable()):
            raise ValueError(f"the value of {name} may hold only printable ASCII")
