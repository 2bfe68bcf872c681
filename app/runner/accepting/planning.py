"""Settles what a run will do, from its request, its profile, its session's last run and its tenant's limits."""

from dataclasses import dataclass

from app.permissions import warnings as permission_warnings
from app.protocol.base import Json
from app.protocol.options import SESSION_CHOICE, Options, RunWarning
from app.protocol.problems import invalid, invalid_fields
from app.protocol.runs import RunRequest
from app.runner.accepting import checks
from app.runner.accepting.layering import layered, lock_faults
from app.runner.accepting.limits import Fence
from app.runner.accepting.reach import secret_uses
from app.runner.node import Node
from app.runner.plan import Pinned, Plan
from app.store import profiles, secrets
from app.store.database import Transaction

DEFAULT_MODEL = "default"
"""As if no model were named, even in a follow-up."""

_NOT_INHERITED = "The session's last run had this. A follow-up that sends options must send it again to keep it."


@dataclass(frozen=True)
class Planner:
    node: Node
    transaction: Transaction
    tenant: str
    fence: Fence

    def plan(self, request: RunRequest, previous: Plan | None, traceparent: str | None) -> Plan:
        """Raises a problem that names each field at fault."""
        given, workspace = request.options, request.workspace
        chosen = {name: getattr(given, name) for name in given.model_fields_set - SESSION_CHOICE}
        new_model = bool(request.profile) or given.model == DEFAULT_MODEL
        if given.model == DEFAULT_MODEL:
            del chosen["model"]
        options, profile, read_only = Options().model_copy(update=chosen), None, workspace.read_only
        if previous and not chosen and not new_model:
            options, profile, budget_asked = previous.options, previous.profile, previous.budget_asked
        else:
            options = self.node.credentials(self.tenant).with_sealed_values(options)
            if request.profile:
                options, profile = self._on_profile(request.profile, options)
            budget_asked = options.max_budget_usd is not None
        if previous and "read_only" not in workspace.model_fields_set:
            read_only = previous.read_only
        if previous:
            options = _continuing(options, previous.options, new_model=new_model)
        options = self._with_defaults(options)
        plan = Plan(
            options=options,
            timeout_s=request.timeout_s or self.node.settings.run_timeout_s,
            budget_asked=budget_asked,
            read_only=read_only,
            git=workspace.git,
            webhook=request.webhook,
            traceparent=traceparent,
            profile=profile,
            secrets=sorted({*self._checked_secrets(options, request), *(previous.secrets if previous else ())}),
        )
        checks.check_models(self.node.gateway, plan)
        if faults := self.fence.faults(plan):
            raise invalid_fields(faults)
        return plan

    def warnings(self, plan: Plan, previous: Plan | None) -> list[RunWarning]:
        found = [*permission_warnings(plan.options), *self.fence.warnings(plan.options)]
        if self.node.gateway.model(plan.options.model).price is None:
            message = checks.unpriced(str(plan.options.model), "the default budget")
            found.append(RunWarning(code="model_unpriced", field="options.model", message=message))
        dropped = sorted({field for field, _ in _restrictions(previous) - _restrictions(plan)}) if previous else []
        return found + [RunWarning(code="not_inherited", field=field, message=_NOT_INHERITED) for field in dropped]

    def _on_profile(self, name: str, given: Options) -> tuple[Options, Pinned]:
        if (row := profiles.find(self.transaction, self.tenant, name)) is None:
            raise invalid("profile", f"there is no profile named {name!r}. Make it with PUT /profiles/{{name}}")
        deny = Options.model_validate(row.options).permissions.deny
        pinned = Pinned(name=row.name, version=row.version, locked=row.locked, deny=deny)
        if faults := list(lock_faults(pinned, given)):
            raise invalid_fields(faults)
        return layered(row.options, given), pinned

    def _with_defaults(self, options: Options) -> Options:
        settings, gateway = self.node.settings, self.node.gateway
        model = gateway.model(_named_model(options) or self.fence.default_model())
        defaults = {
            "permission_mode": options.permissions.default_mode or self.fence.default_mode(),
            "max_budget_usd": settings.run_budget_usd,
            "max_subagent_depth": settings.run_subagent_depth,
            "max_parallel_subagents": settings.run_parallel_subagents,
        }
        unset = {name: value for name, value in defaults.items() if getattr(options, name) is None}
        return options.model_copy(update=unset | {"model": model.id})

    def _checked_secrets(self, options: Options, request: RunRequest) -> set[str]:
        uses = list(secret_uses(options, request.workspace.git))
        if not (names := {use.secret for use in uses}):
            return names
        credentials, stored = self.node.credentials(self.tenant), secrets.named(self.transaction, self.tenant, names)
        faults = []
        for use in uses:
            try:
                credentials.reveal(use.secret, use.url, stored)
            except ValueError as error:
                faults.append((use.field, str(error)))
        if faults:
            raise invalid_fields(faults)
        return names


def _named_model(options: Options) -> str | None:
    return options.model or (options.settings.model if options.settings else None)


def _continuing(options: Options, previous: Options, *, new_model: bool) -> Options:
    """What a follow-up keeps even where it sends options."""
    kept: Json = {}
    if options.system_prompt is None and previous.system_prompt is not None:
        kept["system_prompt"] = previous.system_prompt
    if not (_named_model(options) or new_model):
        kept["model"] = previous.model  # Or the history would go to a provider that nobody chose for it.
    return options.model_copy(update=kept)


def _restrictions(plan: Plan) -> set[tuple[str, str]]:
    """Each field that restricts the run, and each of its rules or events."""
    options = plan.options
    present = {
        "profile": plan.profile,
        "options.tools": isinstance(options.tools, list),
        "options.network": options.network,
        "options.max_budget_usd": plan.budget_asked,
    }
    return {
        *((field, "") for field, value in present.items() if value),
        *(("options.disallowed_tools", rule) for rule in options.permissions.deny),
        *(("options.settings.permissions.ask", rule) for rule in options.permissions.ask),
        *(("options.hooks", hook.event) for hook in options.all_hooks()),
    }
