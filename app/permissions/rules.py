"""The syntax of a rule, `Tool` or `Tool(scope)`, and how its text matches names, commands and hosts."""

import re
from dataclasses import dataclass
from functools import cached_property

from app.protocol.options import BUILT_IN_TOOLS

MAX_RULE_LENGTH = 8192

READERS = frozenset({"Read", "Grep", "Glob"})
EDITORS = frozenset({"Edit", "Write", "NotebookEdit"})
FILE_TOOLS = READERS | EDITORS
TOOLS = frozenset({*BUILT_IN_TOOLS, "StructuredOutput"})
OLD_NAMES = {"Task": "Agent"}

_SCOPED_TOOLS = FILE_TOOLS | {"Bash", "WebFetch", "Agent", "Skill"}
_RULE = re.compile(r"([^\s(),]+)(?:\((.*)\))?", re.DOTALL)
_SPACING = re.compile(r"""('[^']*'|"[^"]*")|\s+""")
_DOMAIN = re.compile(r"domain:\s*(?:\[([0-9a-fA-F:.]+)\]|([\w*.-]+))")


class RuleError(ValueError):
    """A rule or a matcher that cannot be used."""


@dataclass(frozen=True)
class Wildcard:
    """Text in which `*` stands for anything and `\\*` for a star. Matching never backtracks."""

    pieces: tuple[str, ...]

    @classmethod
    def of(cls, pattern: str) -> "Wildcard":
        return cls(tuple(piece.replace("\\*", "*") for piece in re.split(r"(?<!\\)\*", pattern)))

    def matches(self, text: str) -> bool:
        if len(self.pieces) == 1:
            return text == self.pieces[0]
        first, *middle, last = self.pieces
        if not text.startswith(first):
            return False
        position = len(first)
        for piece in middle:
            found = text.find(piece, position)
            if found < 0:
                return False
            position = found + len(piece)
        return text.endswith(last, position)

    def may_match(self, start: str) -> bool:
        """Whether some text that begins with `start` matches."""
        first = self.pieces[0]
        return first.startswith(start) or (len(self.pieces) > 1 and start.startswith(first))


@dataclass(frozen=True)
class Rule:
    tool: str
    scope: str | None = None

    def __str__(self) -> str:
        return self.tool if self.scope is None else f"{self.tool}({self.scope})"

    def names(self, tool: str) -> bool:
        """Whether the rule is about this tool, by its name, its MCP server or a wildcard."""
        if "*" in self.tool:
            return self._tools.matches(tool)
        is_server = self.tool.startswith("mcp__") and self.tool.count("__") == 1
        return tool == self.tool or (is_server and tool.startswith(f"{self.tool}__"))

    def matches(self, subject: str) -> bool:
        """Whether the scope matches a command, a host, or the name of a subagent or skill."""
        return any(form.matches(subject) for form in self._forms)

    def may_match(self, start: str) -> bool:
        return any(form.may_match(start) for form in self._forms)

    @cached_property
    def _tools(self) -> Wildcard:
        return Wildcard.of(self.tool)

    @cached_property
    def _forms(self) -> tuple[Wildcard, ...]:
        scope = _SPACING.sub(lambda found: found[1] or " ", self.scope or "*")
        if self.tool == "WebFetch" and (domain := _DOMAIN.fullmatch(scope)):
            return (Wildcard.of(canonical_host(domain[1] or domain[2])),)
        if self.tool == "Skill" and scope.endswith(":*"):
            return Wildcard.of(scope), Wildcard.of(scope[:-2])
        if scope.endswith((" *", ":*")):
            stem = scope[:-2].rstrip()
            return Wildcard.of(f"{stem} *"), Wildcard.of(stem)
        return (Wildcard.of(scope),)


def lists(items: list[str], *names: str) -> bool:
    """Whether a list of tools, MCP servers and wildcards covers the tool with these names."""
    return any(Rule(OLD_NAMES.get(item, item)).names(name) for item in items for name in names)


def canonical_host(host: str) -> str:
    """One spelling for each host: lower case, punycode, no final dot. Empty if it is no host name."""
    try:
        return host.encode("idna").decode().lower().rstrip(".")
    except UnicodeError:
        return ""


def make_rule(tool: str, scope: str | None) -> Rule:
    tool = OLD_NAMES.get(tool, tool)
    if scope is None:
        return Rule(tool)
    rule = Rule(tool, scope.strip())
    if not rule.scope:
        raise RuleError(f"{rule} has empty brackets. Write {tool} alone to cover every use of the tool.")
    if rule.scope == "*" and tool not in FILE_TOOLS:
        return Rule(tool)
    if tool not in _SCOPED_TOOLS and (tool in TOOLS or tool.startswith("mcp__") or "*" in tool):
        raise RuleError(f"{rule} has a scope, which {tool} does not take. Write {tool} alone.")
    if tool == "WebFetch" and not _DOMAIN.fullmatch(rule.scope):
        raise RuleError(f"{rule} must name a host, with no scheme, port or path: WebFetch(domain:example.com).")
    if tool in FILE_TOOLS and rule.scope.startswith("!"):
        raise RuleError(f"{rule} is negated, which path rules do not support. List the paths that the rule covers.")
    return rule


def parse_rules(text: str) -> list[Rule]:
    """The rules of one list entry, which may hold several, as on the SDK's command line."""
    if len(text) > MAX_RULE_LENGTH:
        raise RuleError(f"A rule may have {MAX_RULE_LENGTH} characters, and this one has {len(text)}.")
    if "\0" in text:
        raise RuleError("A rule cannot hold a NUL character.")
    rules = []
    for item in split_rules(text):
        parts = _RULE.fullmatch(item)
        if not parts:
            raise RuleError(f"{item!r} is not a rule. Write Tool or Tool(scope), with the brackets right after Tool.")
        rules.append(make_rule(parts[1], parts[2] and re.sub(r"\\([()])", r"\1", parts[2])))
    if not rules:
        raise RuleError("The rule is blank. Write Tool or Tool(scope).")
    return rules


def check_rule(text: str) -> None:
    """Raises RuleError, naming the cause, if `text` cannot be used as a rule."""
    parse_rules(text)


def split_rules(text: str) -> list[str]:
    """Splits a list of rules at the commas and spaces that are outside brackets."""
    items, start, depth = [], 0, 0
    for mark in re.finditer(r"\\.|[(),\s]", text):
        if mark[0] in "()":
            depth += 1 if mark[0] == "(" else -1
        elif depth == 0 and len(mark[0]) == 1:
            items.append(text[start : mark.start()])
            start = mark.end()
    return [item for item in (*items, text[start:].strip()) if item]
