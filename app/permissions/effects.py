"""What a tool call would do, in the terms that rules match."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

from app.permissions.policy import Policy
from app.permissions.rules import EDITORS, FILE_TOOLS, OLD_NAMES, canonical_host
from app.permissions.shell.trace import Touch, Trace, trace
from app.protocol.base import Json


@dataclass(frozen=True)
class ToolCall:
    name: str
    input: Json
    shell_cwd: str | None = None
    """Bash's current folder."""
    aliases: tuple[str, ...] = ()
    """An MCP tool's original names, which rules match too."""

    @property
    def tool(self) -> str:
        return OLD_NAMES.get(self.name, self.name)

    def text(self, key: str) -> str:
        value = self.input.get(key)
        return value if isinstance(value, str) else ""

    @property
    def path(self) -> str:
        """The file or folder of a file tool. Empty for a search of the working folder."""
        return self.text({"NotebookEdit": "notebook_path", "Grep": "path", "Glob": "path"}.get(self.name, "file_path"))

    @property
    def subject(self) -> str:
        """What a scope is matched against, for WebFetch, Agent and Skill. Empty if it cannot be told."""
        if self.tool == "Agent":
            return self.text("subagent_type").strip() or "general-purpose"
        if self.tool == "Skill":
            return self.text("skill").strip().removeprefix("/")
        try:
            url = urlsplit(self.text("url").strip())
        except ValueError:
            return ""
        # URL parsers disagree on where a host with these characters ends.
        return "" if re.search(r"[\\\s%]", url.netloc) else canonical_host(url.hostname or "")


class Effects:
    """Works out each fact at most once, and only if the decision comes to need it."""

    def __init__(self, call: ToolCall, policy: Policy) -> None:
        self.call, self.policy, self.tool = call, policy, call.tool

    @cached_property
    def shell(self) -> Trace:
        policy = self.policy
        return trace(
            self.call.text("command"),
            cwd=self.call.shell_cwd or policy.cwd,
            home=policy.home,
            disk=policy.disk,
            guess_reads=bool(policy.deny.reads or policy.ask.reads),
        )

    @cached_property
    def touches(self) -> list[Touch]:
        if self.tool == "Bash":
            return self.shell.touches
        if self.tool not in FILE_TOOLS:
            return []
        path = os.path.join(self.policy.cwd, self.call.path)
        if self.tool == "Glob":
            path = os.path.join(path, _reach(self.call.text("pattern")))
        return [Touch.of("write" if self.tool in EDITORS else "read", path, self.policy.disk)]


def _reach(pattern: str) -> str:
    """The folder that a glob pattern cannot leave, as it may be absolute or climb with `..`."""
    fixed = re.split(r"[*?\[{]", pattern, maxsplit=1)[0]
    folder = fixed[: fixed.rfind("/") + 1]
    return folder + "../" * pattern[len(folder) :].count("..")
