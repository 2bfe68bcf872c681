"""Permission rules and lists of tools, as files spell them."""

import re

from app.agent.project.files import FileError, Files
from app.permissions import RuleError, absolute_hint, check_rule, parse_rules, split_rules
from app.protocol.options import BUILT_IN_TOOLS

_NAMES = {name.casefold(): name for name in BUILT_IN_TOOLS} | {"task": "Agent"}
_NAME = re.compile(r"\w[\w*.-]*|\*(?!\w)")


def split(text: str) -> list[str]:
    """The rules in a text, each with its tool's name in the right case. Raises RuleError where one is broken."""
    rules = []
    for item in split_rules(re.sub(r"^(\w+)\s+\(", r"\1(", text.strip())):
        name, bracket, scope = item.strip("'\";.").partition("(")
        if not _NAME.fullmatch(name):
            raise RuleError(f"{item!r} is not a rule. Write Tool or Tool(scope).")
        rules.append(_NAMES.get(name.casefold(), name) + bracket + scope)
        check_rule(rules[-1])
    return rules


def warn_if_idle(files: Files, path: str, rule: str) -> None:
    if not _is_known(rule):
        files.warn("unknown_tool", path, f"{rule} has no effect: there is no such tool here.")
    for hint in filter(None, map(absolute_hint, parse_rules(rule))):
        files.warn("rule_looks_absolute", path, hint)


def read_rules(files: Files, path: str, kind: str, given: object) -> list[str]:
    """The rules of one list. A broken deny or ask rule covers its whole tool, so that a slip never opens it."""
    items = [given] if isinstance(given, str) else given or []
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise FileError(f"`permissions.{kind}` must be a list of rules in quotes")
    rules = []
    for item in items:
        try:
            rules += _entry(files, path, item)
        except RuleError as error:
            names = (_NAME.search(part) for part in split_rules(item) if kind != "allow")
            tools = [tool for name in names if name and name[0] != "*" for tool in split(name[0]) if _is_known(tool)]
            rules += tools
            effect = f"covers all of {', '.join(tools)} until it is mended" if tools else "has no effect"
            files.warn("bad_rule", path, f"The {kind} rule {item[:200]!r} {effect}. {error}")
    return rules


def _entry(files: Files, path: str, item: str) -> list[str]:
    rules = split(item)
    # Taken as a list, `Bash rm *` would cover every command and every tool.
    if len(rules) > 1 and ("*" in rules or not all(map(_is_known, rules))):
        raise RuleError("Write Tool or Tool(scope).")
    for rule in rules:
        warn_if_idle(files, path, rule)
    return list(filter(_is_known, rules))


def _is_known(rule: str) -> bool:
    name = rule.partition("(")[0]
    return name in BUILT_IN_TOOLS or name.startswith("mcp__") or "*" in name
