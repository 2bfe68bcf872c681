"""The command hooks of settings files and plugins."""

import shlex
from collections.abc import Mapping
from typing import Any, cast, get_args

from app.agent.project.files import FileError, Files
from app.agent.project.jsonfile import as_object, respell_keys
from app.permissions import RuleError, hook_matcher
from app.protocol.options import CommandHandler, Hook, HookEvent, HookMatcher, Hooks, each_hook

_EVENTS = get_args(HookEvent)


def read_hooks(files: Files, path: str, given: Any, variables: Mapping[str, str]) -> list[Hook]:
    """`variables` are set for each command."""
    hooks: Hooks = {}
    with files.skipping(path, "`hooks`"):
        for event, groups in respell_keys(as_object(given, "it"), *_EVENTS).items():
            for index, group in enumerate(_as_list(groups)):
                place = f"hooks.{event}.{index}"
                with files.skipping(path, f"`{place}`"):
                    if event not in _EVENTS:
                        raise FileError(f"there is no {event} event here")
                    hooks.setdefault(cast(HookEvent, event), []).append(_group(files, path, place, group, variables))
    return list(each_hook(hooks, files.label(path)))


def _group(files: Files, path: str, place: str, given: Any, variables: Mapping[str, str]) -> HookMatcher:
    group = respell_keys(as_object(given, "it"), "matcher", "hooks", "timeout")
    if "hooks" not in group:
        raise FileError("it needs a list of `hooks`")
    handlers = []
    for index, entry in enumerate(_as_list(group["hooks"])):
        with files.skipping(path, f"`{place}.hooks.{index}`"):
            handlers.append(_handler(files, path, f"{place}.hooks.{index}", entry, variables))
    for key in sorted(group.keys() - {"matcher", "hooks", "timeout", "description"}):
        files.warn("unsupported_key", path, f"`{place}.{key}` is not supported, and has no effect.")
    matcher = HookMatcher.model_validate(
        {"matcher": group.get("matcher") or None, "hooks": handlers, "timeout": group.get("timeout")}
    )
    try:
        hook_matcher(matcher.matcher)
    except RuleError as error:
        raise FileError(str(error)) from None
    return matcher


def _handler(files: Files, path: str, place: str, given: Any, variables: Mapping[str, str]) -> CommandHandler:
    entry = respell_keys(as_object(given, "it"), "type", "command", "timeout")
    if str(entry.get("type", "command")).lower() != "command":
        raise FileError("a file may only give hooks of type `command`")
    if "if" in entry:
        raise FileError("`if` is not supported, and without it the hook could approve more than it should")
    for key in sorted(entry.keys() - {"type", "command", "timeout", "statusMessage", "description"}):
        files.warn("unsupported_key", path, f"`{place}.{key}` is not supported, and has no effect.")
    handler = CommandHandler.model_validate(
        {"type": "command", "command": entry.get("command"), "timeout": entry.get("timeout")}
    )
    if "\0" in handler.command:
        raise FileError("its command holds a NUL character")
    # The shell expands the variables, so a folder's name is never read as code.
    exports = "".join(f"export {name}={shlex.quote(value)}; " for name, value in variables.items())
    return handler.model_copy(update={"command": exports + handler.command})


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
