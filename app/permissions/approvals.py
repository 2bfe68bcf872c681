"""Whether a mode, an allow rule or its harmlessness approves a call. These err towards not approving."""

import re
from typing import NamedTuple

from app.permissions.effects import Effects
from app.permissions.paths import inside
from app.permissions.policy import Policy, covering
from app.permissions.rules import FILE_TOOLS, Rule
from app.permissions.shell.trace import Part, Touch
from app.permissions.shell.words import Word
from app.protocol.options import Mode

NEED_NO_APPROVAL = frozenset(
    {"Agent", "Skill", "ToolSearch", "StructuredOutput", "ListMcpResourcesTool", "ReadMcpResourceTool"}
    | {"TaskCreate", "TaskGet", "TaskList", "TaskStop", "TaskUpdate"}
)


class Approval(NamedTuple):
    step: str
    detail: str


_READ_ONLY = Approval("read_only", "reads inside the working folders")
_ACCEPTED = Approval("mode", "acceptEdits")
_WEIGHT = {"read_only": 0, "mode": 1, "allow_rule": 2}


def approval(effects: Effects, mode: Mode) -> Approval | None:
    call, policy, tool = effects.call, effects.policy, effects.tool
    if rule := policy.allow.naming(tool, *call.aliases):
        return _by(rule)
    if tool in NEED_NO_APPROVAL:
        return Approval("default", f"{tool} needs no approval")
    if tool in FILE_TOOLS:
        return _of_touch(effects.touches[0], tool, policy, mode)
    if tool == "Bash":
        return _of_script(effects, mode)
    subject = call.subject
    return next((_by(rule) for rule in policy.allow.scoped.get(tool, ()) if subject and rule.matches(subject)), None)


def _by(rule: Rule) -> Approval:
    return Approval("allow_rule", str(rule))


def _of_touch(touch: Touch, tool: str, policy: Policy, mode: Mode) -> Approval | None:
    if touch.real is None:
        return None
    if touch.access != "write":
        if inside(touch.real, policy.working + policy.readable):
            return _READ_ONLY
        rules, general = policy.allow.reads, "Read"
    elif mode == "plan":
        return None
    elif mode == "acceptEdits" and inside(touch.real, policy.working):
        return _ACCEPTED
    else:
        rules, general = policy.allow.edits, "Edit"
    rule = covering(tuple(entry for entry in rules if entry[0].tool in (general, tool)), [touch.real])
    return _by(rule) if rule else None


def _of_script(effects: Effects, mode: Mode) -> Approval | None:
    shell, policy = effects.shell, effects.policy
    if not shell.sure:
        return None
    whole = effects.call.text("command").strip()
    for rule in policy.allow.scoped.get("Bash", ()):
        if rule.scope == whole and "*" not in whole and len(shell.parts) > 1 and mode != "plan":
            return _by(rule)
    found = []
    for part in shell.parts:
        for needed in (*_of_part(part, policy, mode), *(_of_touch(t, "Bash", policy, mode) for t in part.redirects)):
            if needed is None:
                return None
            found.append(needed)
    step = max((needed.step for needed in found), key=_WEIGHT.__getitem__, default=_READ_ONLY.step)
    return Approval(step, ", ".join(dict.fromkeys(n.detail for n in found if n.step == step)) or _READ_ONLY.detail)


def _of_part(part: Part, policy: Policy, mode: Mode) -> list[Approval | None]:
    """What a command needs, its redirects aside. None stands for something that is not approved."""
    if rules := policy.allow.scoped.get("Bash"):
        spellings = [spelling for form in part.forms for spelling in _spellings(form)]
        for rule in rules:
            if any(map(rule.matches, spellings)) and (_spells_paths(rule) or _stays_inside(part, policy)):
                return [_by(rule)]
    if part.kind == "read" or (part.kind == "edit" and mode == "acceptEdits"):
        return [_of_touch(touch, "Bash", policy, mode) for touch in part.operands]
    return [None]


def _spells_paths(rule: Rule) -> bool:
    """`Bash(cat /etc/*)` means to reach outside the working folders, and `Bash(cat *)` does not."""
    scope = (rule.scope or "").replace("\\*", "")
    return "*" not in scope or any(word.startswith(("/", "~", "..")) for word in scope.split()[1:])


def _stays_inside(part: Part, policy: Policy) -> bool:
    return all(_of_touch(touch, "Bash", policy, "acceptEdits") for touch in part.operands)


def _spellings(words: list[Word]) -> set[str]:
    """As written, and unquoted. A space inside a word must not pass for the one between two words of a rule."""
    return {
        " ".join(word.raw.replace("\\ ", "\0") for word in words),
        " ".join(re.sub(r"\s", "\0", word.text) or "\0" for word in words),
    }
