"""What a subagent's `tools` and `disallowedTools` leave to it. They only narrow: the run's rules still decide."""

from dataclasses import replace

from app.permissions.approvals import approval
from app.permissions.decision import Decision
from app.permissions.effects import Effects, ToolCall
from app.permissions.policy import Policy, covering
from app.permissions.restrictions import restriction
from app.permissions.rules import FILE_TOOLS, Rule, parse_rules
from app.protocol.options import AgentDefinition


def scopes_of(agent: AgentDefinition, policy: Policy) -> Policy:
    """The two lists as allow and deny rules, over the folders of the run's `policy`."""
    return with_rules(policy, allow=["*"] if agent.tools is None else agent.tools, deny=agent.disallowed_tools)


def with_rules(policy: Policy, *, allow: list[str], deny: list[str]) -> Policy:
    """The same folders under other rules."""
    given = {"allow": allow, "ask": [], "deny": deny}
    rules = {kind: tuple(rule for text in texts for rule in parse_rules(text)) for kind, texts in given.items()}
    return replace(policy, rules=rules, fixed=rules)


def offers(scopes: Policy, *names: str) -> bool:
    """Whether some use of the tool with these names is left."""
    listed = any(rule.names(name) for rule in scopes.rules["allow"] for name in names)
    return listed and not scopes.deny.naming(*names)


def scope_denial(call: ToolCall, scopes: Policy) -> Decision | None:
    effects = Effects(call, scopes)
    if hit := restriction(effects, scopes.deny):
        message = f"This agent may not use {hit.rule}, and this call {'is' if hit.certain else 'could be'} such a use."
        return Decision("deny", "agent_tools", str(hit.rule), message)
    if scopes.allow.naming(effects.tool, *call.aliases):
        return None
    rules = scopes.allow.scoped.get(effects.tool, [])
    if _within(effects, rules):
        return None
    listed = ", ".join(map(str, rules))
    return Decision("deny", "agent_tools", listed, f"This agent may use {call.name} only as {listed}.")


def _within(effects: Effects, rules: list[Rule]) -> bool:
    if effects.tool == "Bash":
        approved = approval(effects, "default")
        return approved is not None and approved.step == "allow_rule"
    if effects.tool in FILE_TOOLS:
        allow, path = effects.policy.allow, effects.touches[0].real
        patterns = tuple(entry for entry in allow.reads + allow.edits if entry[0] in rules)
        return path is not None and covering(patterns, [path]) is not None
    return bool(subject := effects.call.subject) and any(rule.matches(subject) for rule in rules)
