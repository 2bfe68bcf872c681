"""Finds options that do not do what they seem to."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from app.permissions.approvals import NEED_NO_APPROVAL
from app.permissions.decision import QUESTIONS
from app.permissions.matchers import exact_names
from app.permissions.rules import EDITORS, FILE_TOOLS, OLD_NAMES, READERS, TOOLS, Rule, RuleError, parse_rules
from app.protocol.options import Options, RunWarning, SdkServer

MAX_WARNINGS = 50

_TOOL_EVENTS = {"PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest"}
_EVENTS_WITHOUT_SUBJECT = {"UserPromptSubmit", "Stop", "PostToolBatch"}
_LOOKS_ABSOLUTE = re.compile(r"/(tmp|home|Users|etc|var|usr|opt|root|mnt|srv|proc|sys|dev|workspace|outputs)/")


class _Entry(NamedTuple):
    field: str
    rule: Rule


def warnings(options: Options) -> list[RunWarning]:
    """Rules that `check_rule` refuses are passed over."""
    review = _Review(options)
    checks = (review.names(), review.allows(), review.paths(), review.callback(), review.hooks(), review.features())
    return list(islice((warning for check in checks for warning in check), MAX_WARNINGS))


def absolute_hint(rule: Rule) -> str | None:
    if rule.tool in FILE_TOOLS and _LOOKS_ABSOLUTE.match(rule.scope or ""):
        return (
            f"{rule} starts at the working folder, as one leading slash does. "
            f"For an absolute path, write {rule.tool}(/{rule.scope})."
        )
    return None


def _entries(field: str, texts: list[str]) -> list[_Entry]:
    entries = []
    for index, text in enumerate(texts):
        try:
            entries += [_Entry(f"options.{field}.{index}", rule) for rule in parse_rules(text)]
        except RuleError:
            continue
    return entries


def _warning(code: str, field: str, message: str) -> RunWarning:
    return RunWarning(code=code, field=field, message=message)


def _plain(name: str) -> str:
    """A name as it is offered to the model."""
    return re.sub(r"[^A-Za-z0-9_*-]", "_", name)


class _Review:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.mode = options.permission_mode
        self.allow = _entries("allowed_tools", options.allowed_tools)
        self.deny = _entries("disallowed_tools", options.disallowed_tools)
        self.ask: list[_Entry] = []
        if options.settings:
            given = options.settings.permissions
            self.mode = self.mode or given.default_mode
            self.allow += _entries("settings.permissions.allow", given.allow)
            self.deny += _entries("settings.permissions.deny", given.deny)
            self.ask = _entries("settings.permissions.ask", given.ask)
        self.every = [*self.allow, *self.deny, *self.ask]
        for name, agent in options.agents.items():
            self.every += _entries(f"agents.{name}.tools", agent.tools or [])
            self.every += _entries(f"agents.{name}.disallowed_tools", agent.disallowed_tools)
        self.denied = {entry.rule for entry in self.deny}
        self.asked = {entry.rule for entry in self.ask}
        listed = {OLD_NAMES.get(name, name) for name in options.tools} if isinstance(options.tools, list) else TOOLS
        self.offered = {
            tool for tool in TOOLS & {*listed, "StructuredOutput"} if not _overriding(Rule(tool), self.denied)
        }
        self.servers = {
            _plain(name): {_plain(tool.name) for tool in server.tools} if isinstance(server, SdkServer) else None
            for name, server in options.mcp_servers.items()
        }

    def _exists(self, name: str) -> bool:
        if "*" in name or OLD_NAMES.get(name, name) in TOOLS:
            return True
        if not name.startswith("mcp__"):
            return False
        rest = _plain(name.removeprefix("mcp__"))
        for end in (len(rest), *(separator.start() for separator in re.finditer("(?=__)", rest))):
            if rest[:end] in self.servers:
                tools = self.servers[rest[:end]]
                return end == len(rest) or tools is None or rest[end + 2 :] in tools
        # Files in the workspace may add servers.
        return bool(self.options.setting_sources or self.options.plugins)

    def _unknown(self, field: str, name: str) -> RunWarning:
        close = get_close_matches(name[:1].upper() + name[1:64], TOOLS, n=1, cutoff=0.7)
        hint = f"Did you mean {close[0]}?" if close else "An MCP tool is named mcp__SERVER__TOOL."
        return _warning("unknown_tool", field, f"This run has no tool named {name}. {hint}")

    def names(self) -> Iterator[RunWarning]:
        entries = [*self.every]
        if isinstance(self.options.tools, list):
            entries += _entries("tools", self.options.tools)
        for field, rule in entries:
            if not self._exists(rule.tool):
                yield self._unknown(field, rule.tool)

    def allows(self) -> Iterator[RunWarning]:
        if self.allow and self.mode == "bypassPermissions":
            open_tools = (
                self.offered - NEED_NO_APPROVAL - QUESTIONS - {e.rule.tool for e in self.allow if not e.rule.scope}
            )
            if open_tools:
                message = (
                    f"Allow rules restrict nothing: bypassPermissions approves {', '.join(sorted(open_tools))} too. "
                    "Use dontAsk to deny what the rules do not allow."
                )
                yield _warning("allow_under_bypass", self.allow[0].field.rpartition(".")[0], message)
        for field, rule in self.allow:
            if other := _overriding(rule, self.denied):
                yield _warning("dead_allow", field, f"{rule} never applies: the deny rule {other} comes first.")
            elif other := _overriding(rule, self.asked):
                yield _warning("dead_allow", field, f"{rule} never applies: the ask rule {other} comes first.")
            elif rule.tool in TOOLS and self.offered.isdisjoint(_served(rule)):
                yield _warning("dead_allow", field, f"{rule} never applies: add {rule.tool} to `tools` to offer it.")

    def paths(self) -> Iterator[RunWarning]:
        for field, rule in self.every:
            if message := absolute_hint(rule):
                yield _warning("rule_looks_absolute", field, message)

    def callback(self) -> Iterator[RunWarning]:
        if not self.options.can_use_tool:
            return
        field = "options.can_use_tool"
        if self.mode == "dontAsk":
            yield _warning("shadowed_callback", field, "can_use_tool is never called in dontAsk mode.")
        elif self.ask or "PreToolUse" in self.options.hooks or self.mode == "plan":
            return
        elif self.mode == "bypassPermissions":
            message = (
                "bypassPermissions approves calls before can_use_tool sees them. Add ask rules for those it decides."
            )
            yield _warning("shadowed_callback", field, message)
        elif shadowed := self._approved_outright():
            message = (
                f"Allow rules approve {', '.join(shadowed)} before can_use_tool is called. "
                "Remove or narrow them, or use a PreToolUse hook, which sees every call."
            )
            yield _warning("shadowed_callback", field, message)

    def _approved_outright(self) -> list[str]:
        """What bare allow rules keep from the callback. Approving some tools and asking about the rest is ordinary,
        so this is empty unless Bash, which can do all that they can, or every tool that would ask is among them.
        """
        bare = {entry.rule for entry in self.allow if not entry.rule.scope}
        asking = self.offered - NEED_NO_APPROVAL - READERS - QUESTIONS | {f"mcp__{name}" for name in self.servers}
        approved = {tool for tool in asking if _overriding(Rule(tool), bare)}
        return sorted(approved) if approved == asking or "Bash" in approved else []

    def hooks(self) -> Iterator[RunWarning]:
        settings = self.options.settings
        for origin, hooks in (("hooks", self.options.hooks), ("settings.hooks", settings.hooks if settings else {})):
            for event, groups in hooks.items():
                for index, group in enumerate(groups):
                    field, matcher = f"options.{origin}.{event}.{index}.matcher", (group.matcher or "").strip()
                    if event in _EVENTS_WITHOUT_SUBJECT and matcher not in ("", "*", ".*"):
                        message = f"{event} has no tool to match, so the hook runs every time."
                        yield _warning("ignored_matcher", field, message)
                    # One known name is enough: `Edit|MultiEdit` is a common matcher, and does its job.
                    elif (
                        event in _TOOL_EVENTS and (names := exact_names(matcher)) and not any(map(self._exists, names))
                    ):
                        yield self._unknown(field, min(names))

    def features(self) -> Iterator[RunWarning]:
        for field, tool, given in (("agents", "Agent", self.options.agents), ("skills", "Skill", self.options.skills)):
            if given and tool not in self.offered:
                message = (
                    f"The model cannot use `{field}` without the {tool} tool, which `tools` or a deny rule removes."
                )
                yield _warning(f"unreachable_{field}", f"options.{field}", message)


def _served(rule: Rule) -> set[str]:
    """The tools whose calls an allow rule can approve."""
    family = {"Read": READERS, "Edit": EDITORS}.get(rule.tool)
    return {*family, "Bash"} if family and rule.scope else {rule.tool}


def _overriding(rule: Rule, others: set[Rule]) -> Rule | None:
    """One of `others` that covers all that `rule` does. By look-up, so that long lists stay cheap."""
    candidates = [rule, Rule("*")]
    if len(_served(rule)) == 1:
        candidates.append(Rule(rule.tool))
    if rule.tool.startswith("mcp__"):
        server = "__".join(rule.tool.split("__")[:2])
        candidates += [Rule(server), Rule(f"{server}__*"), Rule("mcp__*")]
    if rule.tool == "Bash" and rule.scope:
        words = rule.scope.removesuffix(":*").split()[:8]
        stems = [" ".join(words[:count]) for count in range(1, len(words) + 1)]
        candidates += [Rule("Bash", stem + ending) for stem in stems for ending in (" *", ":*")]
    return next((candidate for candidate in candidates if candidate in others), None)
