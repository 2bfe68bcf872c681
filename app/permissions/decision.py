"""The decision itself: hooks, deny rules, ask rules, the mode, allow rules, and last the caller."""

from dataclasses import dataclass, replace
from typing import Literal

from app.permissions.approvals import approval
from app.permissions.effects import Effects, ToolCall
from app.permissions.policy import Policy
from app.permissions.restrictions import Hit, path_restriction, protected_path, restriction
from app.permissions.rules import EDITORS, FILE_TOOLS
from app.protocol.options import Mode

QUESTIONS = frozenset({"AskUserQuestion", "ExitPlanMode"})


@dataclass(frozen=True)
class Decision:
    behavior: Literal["allow", "deny", "ask", "judge"]
    """`judge` is what would ask merely by default, in auto mode: a model may settle it."""
    step: str
    """hook, agent_tools, deny_rule, ask_rule, question, protected_path, mode, allow_rule, read_only or default."""
    detail: str
    """The rule, mode or path that settled it."""
    message: str = ""
    """For the model, if the call does not run: why, and what to do next."""


def path_denial(call: ToolCall, policy: Policy) -> Decision | None:
    """The denial of a file tool by a path rule, which comes before any hook sees the call."""
    hit = path_restriction(Effects(call, policy), policy.deny) if call.tool in FILE_TOOLS else None
    return _denial(call, hit) if hit and hit.certain else None


def decide(call: ToolCall, policy: Policy, mode: Mode, hook: Decision | None = None) -> Decision:
    """`hook` is the joint opinion of the PreToolUse hooks, and `call` has the input as they left it."""
    decision = _decide(Effects(call, policy), mode, hook)
    if decision.behavior == "ask" and mode == "dontAsk":
        message = f"{decision.message} Nobody can be asked in dontAsk mode, so the call was denied.".lstrip()
        if decision.step == "default":
            return Decision("deny", "mode", mode, message)
        return replace(decision, behavior="deny", message=message)
    if decision.behavior == "ask" and mode == "auto" and decision.step == "default":
        return replace(decision, behavior="judge")
    return decision


def _decide(effects: Effects, mode: Mode, hook: Decision | None) -> Decision:
    tool, policy = effects.tool, effects.policy
    if hook and hook.behavior == "deny":
        return hook
    denied = restriction(effects, policy.deny)
    if denied and denied.certain:
        return _denial(effects.call, denied)
    if denied:
        return _doubt("deny_rule", denied)
    if asked := restriction(effects, policy.ask):
        message = f"The rule {asked.rule} requires approval for this call."
        return Decision("ask", "ask_rule", str(asked.rule), message) if asked.certain else _doubt("ask_rule", asked)
    if tool in QUESTIONS:
        return Decision("ask", "question", tool, f"{tool} needs an answer from the user.")
    if hook:
        return hook
    if mode == "bypassPermissions":
        return Decision("allow", "mode", mode)
    if mode == "plan" and (tool in EDITORS or tool.startswith("mcp__")):
        return Decision("ask", "mode", mode, f"{tool} needs approval in plan mode. Finish the plan and present it.")
    if path := protected_path(effects):
        return Decision("ask", "protected_path", path, f"{path} is protected, so changing it needs approval.")
    if approved := approval(effects, mode):
        return Decision("allow", *approved)
    return Decision("ask", "default", "no rule approves it", _unapproved(effects))


def _denial(call: ToolCall, hit: Hit) -> Decision:
    if hit.beneath:
        message = (
            f"This command would reach files that the rule {hit.rule} denies. "
            "Name only the files or folders that you need. To search, use the Grep tool, which skips denied files."
        )
    else:
        message = (
            f"The rule {hit.rule} denies this use of {call.name}. "
            "Do not try to get around it. Go on without it, or say what you need and why."
        )
    return Decision("deny", "deny_rule", str(hit.rule), message)


def _doubt(step: str, hit: Hit) -> Decision:
    message = (
        f"It cannot be told whether the rule {hit.rule} covers this call, so it needs approval. "
        "Spell out programs, paths and hosts, without variables or substitutions, and keep to small folders."
    )
    return Decision("ask", step, str(hit.rule), message)


def _unapproved(effects: Effects) -> str:
    if effects.tool == "Bash" and not effects.shell.sure:
        return (
            "This command needs approval: rules cannot approve variables, substitutions or unusual syntax. "
            "Plain commands with their arguments spelled out may be allowed."
        )
    return f"This use of {effects.call.name} needs approval, as no rule allows it."
