"""The updates that an approver can send back so that a call like this one does not ask again."""

import os
import re

from app.permissions.decision import Decision
from app.permissions.effects import ToolCall
from app.permissions.rules import EDITORS, READERS
from app.permissions.shell.programs import use_of
from app.permissions.shell.syntax import parse
from app.permissions.shell.wrappers import approvable
from app.protocol.base import Json


def suggestions(call: ToolCall, decision: Decision) -> list[Json]:
    """`permission_suggestions`, in the SDK's wire spelling. Empty where no allow rule would change the decision."""
    if decision.step != "default" or decision.behavior == "allow":
        return []
    if call.tool in EDITORS:
        return [{"type": "setMode", "mode": "acceptEdits", "destination": "session"}]
    if call.tool in READERS:
        folder = os.path.dirname(call.path) if call.tool == "Read" else call.path
        escaped = re.sub(r"[*?\[\\]", r"\\\g<0>", folder.rstrip("/"))
        return _allow("Read", [f"/{escaped}/**"] if escaped else [])
    if call.tool == "Bash":
        return _allow("Bash", _commands(call.text("command")))
    if call.tool == "WebFetch":
        return _allow("WebFetch", [f"domain:{call.subject}"] if re.fullmatch(r"[\w.-]+", call.subject) else [])
    return [_add_rules([{"toolName": call.name}])]


def _commands(text: str) -> list[str]:
    """Each part of the command that is not read-only, exactly as it is written."""
    script = parse(text)
    forms = [approvable(command)[-1] for command in script.commands if script.sure and command.words]
    needed = [words for words in forms if not (use := use_of(words)) or use.kind != "read"]
    return list(dict.fromkeys(" ".join(word.raw for word in words).replace("*", "\\*") for words in needed))


def _allow(tool: str, scopes: list[str]) -> list[Json]:
    return [_add_rules([{"toolName": tool, "ruleContent": scope} for scope in scopes])] if scopes else []


def _add_rules(rules: list[Json]) -> Json:
    return {"type": "addRules", "rules": rules, "behavior": "allow", "destination": "session"}
