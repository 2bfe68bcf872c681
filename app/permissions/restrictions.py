"""Whether a deny or ask rule, or the protection of a path, applies to a call. These err towards applying."""

from itertools import takewhile
from typing import NamedTuple

from app.permissions.disk import Disk, TooManyFiles
from app.permissions.effects import Effects
from app.permissions.paths import below, is_protected
from app.permissions.policy import PathRules, RuleSet, covering
from app.permissions.rules import EDITORS, FILE_TOOLS, Rule
from app.permissions.shell.trace import Touch, may_write
from app.permissions.shell.words import Word, literal
from app.permissions.shell.wrappers import GIT_FLAGS, program_of


class Hit(NamedTuple):
    rule: Rule
    certain: bool = True
    """False if the call is too opaque to tell whether the rule applies."""
    beneath: bool = False
    """The rule covers a file inside a folder that the command goes through."""


def restriction(effects: Effects, rules: RuleSet) -> Hit | None:
    """A rule that applies, or else one that might."""
    call, tool = effects.call, effects.tool
    if rule := rules.naming(tool, *call.aliases):
        return Hit(rule)
    if tool in FILE_TOOLS:
        return path_restriction(effects, rules)
    scoped = rules.scoped.get(tool, [])
    if tool == "Bash":
        hits = [hit for hit in (_command_restriction(effects, scoped), path_restriction(effects, rules)) if hit]
        return max(hits, key=lambda hit: hit.certain, default=None)
    if not scoped:
        return None
    if subject := call.subject:
        return next((Hit(rule) for rule in scoped if rule.matches(subject)), None)
    return Hit(scoped[0], certain=False)


def path_restriction(effects: Effects, rules: RuleSet) -> Hit | None:
    # What may not be read may not be changed either: an edit's outcome tells of the content.
    every = rules.edits + rules.reads
    if not every:
        return None
    doubt = Hit(every[0][0], certain=False) if effects.tool == "Bash" and not effects.shell.complete else None
    for touch in dict.fromkeys(effects.touches):
        patterns = {"list": (), "read": rules.reads, "write": every}[touch.access]
        hit = _touch_restriction(touch, patterns, effects.policy.disk) if patterns else None
        if hit and hit.certain:
            return hit
        doubt = doubt or hit
    return doubt


def _touch_restriction(touch: Touch, patterns: PathRules, disk: Disk) -> Hit | None:
    if touch.real is None:
        return Hit(patterns[0][0], certain=False)
    if rule := covering(patterns, touch.names):
        return Hit(rule)
    if touch.descends == "no":
        return None
    try:
        rule = covering(patterns, disk.beneath(touch.real, hidden=touch.descends == "all"))
    except TooManyFiles:
        return Hit(patterns[0][0], certain=False)
    return Hit(rule, beneath=True) if rule else None


def _command_restriction(effects: Effects, rules: list[Rule]) -> Hit | None:
    if not rules:
        return None
    whole = " ".join(effects.call.text("command").split())
    for rule in rules:
        if any(operator in (rule.scope or "") for operator in "|&;<>") and rule.matches(whole):
            return Hit(rule)
    doubt = None if effects.shell.complete else Hit(rules[0], certain=False)
    for words in (form for program in effects.shell.programs for form in _forms(program)):
        spellings = {" ".join(word.text for word in words), " ".join(word.raw for word in words)}
        fixed = [word.text for word in takewhile(lambda word: word.known and not word.pattern, words)]
        start = " ".join(fixed)
        for rule in rules:
            if any(map(rule.matches, spellings)):
                return Hit(rule)
            if fixed and len(fixed) < len(words) and (rule.matches(start) or rule.may_match(f"{start} ")):
                doubt = doubt or Hit(rule, certain=False)
    return doubt


def _forms(words: list[Word]) -> list[list[Word]]:
    """A command as written, and without its program's folder, a leading `source` or git's own options."""
    forms, program = [words], program_of(words)
    if program != words[0].text and "=" not in words[0].text:
        forms.append([literal(program), *words[1:]])
    if program in (".", "source") and words[1:]:
        forms.append(words[1:])
    if program == "git":
        forms.append([literal(program), *GIT_FLAGS.sort(words[1:], flags_first=True).operands])
    return forms


def protected_path(effects: Effects) -> str | None:
    """A protected path that the call would change."""
    if effects.tool not in EDITORS and not (effects.tool == "Bash" and may_write(effects.call.text("command"))):
        return None
    policy = effects.policy
    roots = (policy.workspace, policy.real[policy.workspace], policy.home, policy.real[policy.home])
    for touch in effects.touches:
        if touch.access == "write":
            for name in sorted(touch.names):
                sweeps_everything = touch.descends == "all" and below(policy.working[0], name) is not None
                if sweeps_everything or is_protected(name, roots):
                    return name
    return None
