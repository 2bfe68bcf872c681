"""Whether a tool call may run, and why. Nothing here changes anything or asks anyone."""

from app.permissions.decision import Decision, decide, path_denial
from app.permissions.disk import REAL, Disk
from app.permissions.effects import ToolCall
from app.permissions.matchers import hook_matcher
from app.permissions.policy import Policy
from app.permissions.review import absolute_hint, warnings
from app.permissions.rules import RuleError, check_rule, lists, parse_rules, split_rules
from app.permissions.scopes import offers, scope_denial, scopes_of, with_rules
from app.permissions.suggest import suggestions

__all__ = [
    "REAL",
    "Decision",
    "Disk",
    "Policy",
    "RuleError",
    "ToolCall",
    "absolute_hint",
    "check_rule",
    "decide",
    "hook_matcher",
    "lists",
    "offers",
    "parse_rules",
    "path_denial",
    "scope_denial",
    "scopes_of",
    "split_rules",
    "suggestions",
    "warnings",
    "with_rules",
]
