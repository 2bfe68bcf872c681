"""Subagents: the built-in ones, and those that files define."""

import os
import re
from collections.abc import Iterator

from app.agent.project.files import FileError, Files, Source, fold
from app.agent.project.frontmatter import Document, read_document, resembles
from app.agent.project.rules import split, warn_if_idle
from app.permissions import RuleError
from app.protocol.options import AgentDefinition, Mode

BUILT_IN_AGENTS = {
    "general-purpose": AgentDefinition(
        description="Takes on any task of several steps, with the tools that you have.",
        prompt="Carry out the task that you are given, completely and without going beyond it. Look before you "
        "change anything, and check your work where you can.",
    ),
    "Explore": AgentDefinition(
        description="Finds files and code, and answers questions about them. It cannot change anything. Say how "
        "thorough it should be.",
        prompt="Answer the question by searching and reading files. Start wide, try other names and spellings, and "
        "read enough to be sure. Give the paths and line numbers that your answer rests on.",
        tools=["Glob", "Grep", "Read"],
    ),
}

_TOOL_KEYS = ("tools", "allowedtools")
_USED = {
    *_TOOL_KEYS,
    *("name", "description", "disallowedtools", "model", "effort", "maxturns", "permissionmode", "skills"),
    "background",
}
_NARROW_MODES: dict[str, Mode] = {"plan": "plan", "dontask": "dontAsk", "default": "default"}
_STRAY_TOOLS = re.compile(
    r"^[^\w\n]*+(?i:(?:allowed.?)?tools)\W{1,9}(?:Read|Write|Edit|Grep|Glob|Bash|Web|mcp__)", re.M
)


def read_agents(
    files: Files, source: Source, top: str, mode: Mode | None
) -> Iterator[tuple[str, str, AgentDefinition]]:
    """Each file's path, with its agent's name and definition. `mode` is the run's."""
    for path in files.markdown(top):
        with files.skipping(path):
            document = read_document(files, path, _USED, {"color"})
            name = document.text("name") or os.path.basename(path)[:-3]
            if not re.fullmatch(r"[\w .:-]{1,100}", name):
                raise FileError("its `name` must be up to 100 letters, digits, spaces and `-_.:`")
            yield path, source.qualify(name), _definition(files, source, path, document, mode)


def _definition(files: Files, source: Source, path: str, document: Document, mode: Mode | None) -> AgentDefinition:
    if not document.text("description"):
        raise FileError("it needs a `description`, in a header between two `---` lines at its top")
    _check_no_lost_tools(document)
    model = document.text("model")
    model = model.lower() if model.lower() in ("inherit", "haiku", "sonnet", "opus") else model
    return AgentDefinition.model_validate(
        {
            "description": document.text("description"),
            "prompt": document.body.replace("${CLAUDE_PLUGIN_ROOT}", source.folder) if source.plugin else document.body,
            "tools": _allowed(files, path, document),
            "disallowed_tools": _tools(files, path, document, "disallowedtools"),
            "model": None if model in ("", "inherit") else model,
            "effort": document.text("effort").lower() or None,
            "max_turns": document.text("maxturns") or None,
            "permission_mode": _mode(files, path, document.text("permissionmode"), mode),
            "skills": [name for item in document.items("skills") for name in re.findall(r"[\w.:-]+", item)],
            "background": document.flag("background"),
        }
    )


def _check_no_lost_tools(document: Document) -> None:
    """A tool list that is misspelt or misplaced would leave the agent with every tool."""
    for key, spelling in document.spellings.items():
        if key not in _USED and ("tool" in key or resembles(key, _TOOL_KEYS)):
            raise FileError(f"`{spelling}` looks like a list of tools; write `tools` or `disallowedTools`")
    stray = _STRAY_TOOLS.search(document.header) or document.body.startswith("tools:")
    if stray and document.values.keys().isdisjoint(_TOOL_KEYS):
        raise FileError("it seems to list tools, but not on a `tools:` line of its own in the header")


def _allowed(files: Files, path: str, document: Document) -> list[str] | None:
    keys = [key for key in _TOOL_KEYS if key in document.values]
    if len(keys) > 1:
        raise FileError(f"it has both `tools` and `{document.spellings[keys[1]]}`; keep one")
    if not keys or [fold(item) for item in document.items(keys[0])] in (["*"], ["all"], ["alltools"]):
        return None
    if document.values[keys[0]] == "":
        files.warn("no_tools", path, "`tools` is empty, so the agent has none. Leave the line out to give it all.")
    return _tools(files, path, document, keys[0])


def _tools(files: Files, path: str, document: Document, key: str) -> list[str]:
    try:
        tools = [tool for item in document.items(key) for tool in split(item)]
    except RuleError as error:
        raise FileError(f"`{document.spellings[key]}` cannot be read: {error}") from None
    for tool in tools:
        warn_if_idle(files, path, tool)
    return tools


def _mode(files: Files, path: str, given: str, run_mode: Mode | None) -> Mode | None:
    mode = _NARROW_MODES.get(fold(given))
    # Neither of plan and dontAsk is narrower than the other: one lets allowed edits pass, and the other asks.
    if not given or (mode and (mode == run_mode or run_mode not in ("plan", "dontAsk"))):
        return mode
    if not mode and fold(given) not in ("acceptedits", "bypasspermissions", "auto"):
        raise FileError(f"its `permissionMode` is {given!r}, not plan, dontAsk or default")
    files.warn("cannot_widen", path, f"`permissionMode: {given}` has no effect: a file may only narrow the run's mode.")
    return None
