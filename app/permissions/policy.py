"""A run's rules and folders, ready to be matched."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from app.permissions.disk import REAL, Disk
from app.permissions.paths import PathPattern, normal
from app.permissions.rules import EDITORS, READERS, Rule, make_rule, parse_rules
from app.protocol.answers import PermissionUpdate
from app.protocol.options import Permissions

PathRules = tuple[tuple[Rule, PathPattern], ...]


@dataclass(frozen=True)
class RuleSet:
    """The rules of one behaviour, sorted by what they match."""

    bare: tuple[Rule, ...]
    scoped: dict[str, list[Rule]]
    reads: PathRules
    edits: PathRules

    @classmethod
    def of(cls, rules: Sequence[Rule], *, roots: Sequence[str], homes: Sequence[str], wide: bool) -> "RuleSet":
        scoped: dict[str, list[Rule]] = {}
        for rule in rules:
            if rule.scope:
                scoped.setdefault(rule.tool, []).append(rule)

        def patterns(tools: frozenset[str]) -> PathRules:
            return tuple(
                (rule, PathPattern.of(rule.scope, roots=roots, homes=homes, wide=wide))
                for rule in rules
                if rule.scope and rule.tool in tools
            )

        return cls(tuple(rule for rule in rules if not rule.scope), scoped, patterns(READERS), patterns(EDITORS))

    def naming(self, *names: str) -> Rule | None:
        """The first bare rule that covers a tool by any of its names."""
        for rule in self.bare:
            if any(map(rule.names, names)):
                return rule
        return None


def covering(rules: PathRules, paths: Iterable[str]) -> Rule | None:
    if rules:
        for path in paths:
            for rule, pattern in rules:
                if pattern.covers(path):
                    return rule
    return None


@dataclass(frozen=True)
class Policy:
    rules: dict[str, tuple[Rule, ...]]
    """By behaviour: allow, ask and deny."""
    fixed: dict[str, tuple[Rule, ...]]
    """The ask and deny rules that the run started with, which no update removes."""
    workspace: str
    cwd: str
    home: str
    added: tuple[str, ...]
    """Further working folders. Like `readable`, they are real paths, so that a link made later cannot move them."""
    readable: tuple[str, ...]
    real: dict[str, str]
    """The real paths of `workspace`, `cwd` and `home`."""
    disk: Disk

    @classmethod
    def of(
        cls,
        permissions: Permissions,
        *,
        workspace: str,
        cwd: str,
        home: str,
        readable: Sequence[str] = (),
        disk: Disk = REAL,
    ) -> "Policy":
        """Raises RuleError for a rule that `check_rule` refuses."""
        allow, ask, deny = (
            tuple(rule for text in texts for rule in parse_rules(text))
            for texts in (permissions.allow, permissions.ask, permissions.deny)
        )
        workspace, cwd, home = normal(workspace), normal(os.path.join(workspace, cwd)), normal(home)
        return cls(
            rules={"allow": allow, "ask": ask, "deny": deny},
            fixed={"allow": (), "ask": ask, "deny": deny},
            workspace=workspace,
            cwd=cwd,
            home=home,
            added=_real_folders(permissions.additional_directories, workspace, disk),
            readable=_real_folders(readable, workspace, disk),
            real={folder: disk.realpath(folder) for folder in (workspace, cwd, home)},
            disk=disk,
        )

    @cached_property
    def working(self) -> tuple[str, ...]:
        """The folders in which reading needs no approval, nor editing under `acceptEdits`."""
        return self.real[self.cwd], *self.added

    @cached_property
    def allow(self) -> RuleSet:
        return RuleSet.of(self.rules["allow"], roots=[self.real[self.cwd]], homes=[self.real[self.home]], wide=False)

    @cached_property
    def ask(self) -> RuleSet:
        return self._restricting("ask")

    @cached_property
    def deny(self) -> RuleSet:
        return self._restricting("deny")

    def _restricting(self, behavior: str) -> RuleSet:
        roots = [self.cwd, self.workspace, self.real[self.workspace], *self.working]
        return RuleSet.of(self.rules[behavior], roots=roots, homes=[self.home, self.real[self.home]], wide=True)

    def removes(self, tool: str) -> bool:
        """Whether a bare deny rule takes this tool away."""
        return self.deny.naming(tool) is not None

    def hides(self, path: str) -> bool:
        """Whether a Read deny covers this absolute path, or what it links to."""
        rules = self.deny.reads
        return bool(rules) and covering(rules, {normal(path), self.disk.realpath(path)}) is not None

    def updated(self, updates: Sequence[PermissionUpdate]) -> "Policy":
        """The policy after an approver's updates. Raises RuleError for a bad rule. The mode is not kept here."""
        rules, added = dict(self.rules), self.added
        for update in updates:
            folders = _real_folders(update.directories, self.workspace, self.disk)
            if update.type == "addDirectories":
                added = (*added, *folders)
            elif update.type == "removeDirectories":
                added = tuple(folder for folder in added if folder not in folders)
            elif update.type != "setMode" and update.behavior:
                given = [make_rule(value.tool_name, value.rule_content) for value in update.rules]
                kept = [] if update.type == "replaceRules" else [r for r in rules[update.behavior] if r not in given]
                new = [] if update.type == "removeRules" else given
                rules[update.behavior] = tuple(dict.fromkeys([*self.fixed[update.behavior], *kept, *new]))
        return replace(self, rules=rules, added=added)


def _real_folders(folders: Sequence[str], workspace: str, disk: Disk) -> tuple[str, ...]:
    return tuple(disk.realpath(os.path.join(workspace, folder)) for folder in folders)
