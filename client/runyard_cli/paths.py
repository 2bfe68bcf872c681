"""Translates between the folder's path here and the workspace's path in the sandbox."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from runyard_client.plain import Json

from runyard_cli.errors import RefusedError

_FILE_TEXT = {"content", "old_string", "new_string", "new_source", "oldString", "newString", "originalFile"}
_VERBATIM = {*_FILE_TEXT, "structuredPatch", "thinking", "signature", "data", "base64"}
"""Fields that hold a file's own text, or bytes. A path in them is not ours to change."""
_PATH_RULE = re.compile(r"\s*(Read|Edit|Write|NotebookEdit|Glob|Grep)\s*\(\s*(//|~/)(.*?)\s*\)\s*")


class Paths:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.remote: str | None = None
        """Known once a run has said where it works."""
        spelt = os.environ.get("PWD", "")
        same = os.path.isabs(spelt) and os.path.realpath(spelt) == str(root)
        self._spellings = sorted({str(root), spelt.rstrip("/") if same else str(root)}, key=len, reverse=True)
        self._local = _pattern(*self._spellings)

    def shown(self, value: Any) -> Any:
        """A value from the run, with the workspace's paths as the folder's."""
        if not self.remote:
            return value
        pattern = _pattern(self.remote)
        return _mapped(value, lambda text: pattern.sub(lambda _: str(self.root), text))

    def meant(self, value: Any, original: Any = None) -> Any:
        """A value for the run. A part that is still as `original` was shown is restored exactly."""
        if original is not None and value == self.shown(original):
            return original
        if isinstance(value, dict) and isinstance(original, dict):
            return {
                key: item if key in _VERBATIM and isinstance(item, str) else self.meant(item, original.get(key))
                for key, item in value.items()
            }
        remote = self.remote
        return _mapped(value, lambda text: self._local.sub(lambda _: remote, text)) if remote else value

    def is_named_in(self, text: str) -> bool:
        return bool(self._local.search(text))

    def note(self) -> Json:
        """For a prompt that names the folder. The prompt's own words stay as they are."""
        text = f"The folder {self._spellings[0]} is your working directory here, so use paths relative to it."
        return {"type": "text", "text": text}

    def relative(self, path: str, what: str) -> str:
        if "\0" in path:
            raise RefusedError(f"{what} {path!r} holds a NUL, so it is no path.")
        place = (self.root / os.path.expanduser(path)).resolve()
        if not place.is_relative_to(self.root):
            raise RefusedError(f"{what} {path} is outside the working folder, and only that folder is sent.")
        return str(place.relative_to(self.root))

    def rule(self, rule: str, *, forbids: bool) -> str:
        """A rule about the folder's absolute path would match nothing in the sandbox, so it is made relative."""
        found = _PATH_RULE.fullmatch(rule)
        if not found:
            if rule.lstrip().startswith("Bash") and self.is_named_in(rule):
                raise RefusedError(f"The rule {rule} names the folder's path here. Write the path relative to it.")
            return rule
        tool, anchor, rest = found.groups()
        pattern = f"{'' if anchor == '//' else Path.home()}/{rest}".rstrip("/")
        for root in self._spellings:
            if f"{pattern}/".startswith(f"{root}/"):
                return f"{tool}({pattern.removeprefix(root) or '/**'})"
        fixed = re.split(r"[*?\[]", pattern)[0]
        above = any(root.startswith(fixed if fixed != pattern else f"{fixed}/") for root in self._spellings)
        if forbids and above and not pattern.startswith("/**"):
            raise RefusedError(f"The rule {rule} may cover the folder from above. Write the path relative to it.")
        return rule


def _pattern(*roots: str) -> re.Pattern[str]:
    """A root as a whole path or a path's start: not `./workspace`, `$HOME/workspace` or `/workspace2`."""
    return re.compile(rf"(?<![\w.~*)}}-])(?<!:/)(?:{'|'.join(map(re.escape, roots))})(?![\w-]|\.\w)")


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    if isinstance(value, dict):
        block = value.get("type") == "tool_result"
        return {
            key: item if key in _VERBATIM and not _is_prose(key, item, block) else _mapped(item, change)
            for key, item in value.items()
        }
    return value


def _is_prose(key: str, item: Any, in_result: bool) -> bool:
    """`content` also names a message's blocks and a tool's result."""
    return key == "content" and (in_result or isinstance(item, list))
