"""Holds a run to its tenant's limits on tools, modes, models and hosts."""

from collections.abc import Iterator

from app.gateway import Gateway
from app.outbound import check_host_pattern, pattern_within
from app.protocol.access import Limits
from app.protocol.options import BUILT_IN_TOOLS, CommandHandler, Mode, Options, RunWarning, StdioServer
from app.protocol.problems import Fault, invalid_fields
from app.runner.accepting.reach import host_outside, targets
from app.runner.plan import Plan

_CAUTIOUS_MODES: tuple[Mode, ...] = ("default", "dontAsk", "plan")


def check_limits(limits: Limits) -> None:
    """A misspelt limit would shut a tenant out of something without a word."""
    faults = [
        (f"limits.tools.{index}", f"{tool!r} is neither a built-in tool nor mcp__SERVER or mcp__SERVER__TOOL")
        for index, tool in enumerate(limits.tools or [])
        if tool not in BUILT_IN_TOOLS and not tool.startswith("mcp__")
    ]
    if faults := faults + list(host_faults("limits.hosts", limits.hosts or [])):
        raise invalid_fields(faults)


def host_faults(field: str, patterns: list[str]) -> Iterator[Fault]:
    for index, pattern in enumerate(patterns):
        try:
            check_host_pattern(pattern)
        except ValueError as error:
            yield f"{field}.{index}", str(error)


class Fence:
    def __init__(self, gateway: Gateway, limits: Limits) -> None:
        self._gateway, self.limits = gateway, limits

    def default_model(self) -> str | None:
        return self.limits.models[0] if self.limits.models and self.model_fault(None) else None

    def default_mode(self) -> Mode:
        """A mode that approves calls by itself must be asked for."""
        return next((mode for mode in _CAUTIOUS_MODES if not self.mode_fault(mode)), "default")

    def model_fault(self, name: str | None) -> str | None:
        models, model = self.limits.models, self._gateway.model
        if models is None or any(model(name).id == model(allowed).id for allowed in models):
            return None
        return _outside(model(name).id, "models", models)

    def mode_fault(self, mode: str) -> str | None:
        modes = self.limits.modes
        return None if modes is None or mode in modes else _outside(mode, "modes", list(modes))

    def url_fault(self, url: str) -> str | None:
        hosts = self.limits.hosts
        return _outside(host, "hosts", hosts) if hosts is not None and (host := host_outside(url, hosts)) else None

    def faults(self, plan: Plan) -> list[Fault]:
        if not self.limits.model_fields_set:
            return []
        found = [*self._models_and_modes(plan.options), *self._tools(plan.options), *self._hosts(plan)]
        return [(field, fault) for field, fault in found if fault]

    def warnings(self, options: Options) -> Iterator[RunWarning]:
        for index, rule in enumerate(options.allowed_tools if self.limits.tools is not None else []):
            if fault := self._tool_fault(rule):
                message = f"{fault}, so this rule allows nothing."
                yield RunWarning(code="outside_limits", field=f"options.allowed_tools.{index}", message=message)

    def _models_and_modes(self, options: Options) -> Iterator[tuple[str, str | None]]:
        yield "options.model", self.model_fault(options.model)
        yield "options.permission_mode", self.mode_fault(options.permission_mode or "default")
        if options.fallback_model:
            yield "options.fallback_model", self.model_fault(options.fallback_model)
        for name, agent in options.agents.items():
            if agent.model not in (None, "inherit"):
                yield f"options.agents.{name}.model", self.model_fault(agent.model)
            if agent.permission_mode:
                yield f"options.agents.{name}.permission_mode", self.mode_fault(agent.permission_mode)

    def _tools(self, options: Options) -> Iterator[tuple[str, str | None]]:
        for index, tool in enumerate(options.tools if isinstance(options.tools, list) else []):
            yield f"options.tools.{index}", self._tool_fault(tool)
        if no_shell := self._tool_fault("Bash"):
            commands = [hook.address for hook in options.all_hooks() if isinstance(hook.handler, CommandHandler)]
            commands += [f"mcp_servers.{name}" for name, s in options.mcp_servers.items() if isinstance(s, StdioServer)]
            yield from ((f"options.{field}", f"runs a command, and {no_shell}") for field in commands)

    def _tool_fault(self, rule: str) -> str | None:
        """Only built-in tools are known before the run starts. Its worker leaves out any other that is outside."""
        tools, name = self.limits.tools, rule.partition("(")[0].strip()
        if tools is None or name in tools or name not in BUILT_IN_TOOLS:
            return None
        return _outside(name, "tools", tools)

    def _hosts(self, plan: Plan) -> Iterator[tuple[str, str | None]]:
        if (hosts := self.limits.hosts) is None:
            return
        for index, pattern in enumerate(plan.options.network.allow if plan.options.network else []):
            if not pattern_within(pattern, hosts):
                yield f"options.network.allow.{index}", _outside(pattern, "hosts", hosts)
        for field, target in targets(plan.options).items():
            yield f"options.{field}.url", self.url_fault(target.url)
        for field, source in (("webhook.url", plan.webhook), ("workspace.git.url", plan.git)):
            if source:
                yield field, self.url_fault(source.url)


def _outside(name: str, limit: str, allowed: list[str]) -> str:
    return f"{name} is not among the {limit} that the tenant's limits allow ({', '.join(allowed[:20]) or 'none'})"
