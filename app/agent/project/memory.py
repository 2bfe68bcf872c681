"""CLAUDE.md files, their imports, and rules."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wcmatch import glob

from app.agent.project.files import FileError, Files, within
from app.agent.project.frontmatter import read_document

MAX_IMPORT_DEPTH = 5
MAX_MEMORY_CHARS = 400_000
MAX_PATTERNS = 1000

_NAMES: dict[str, list[tuple[str, ...]]] = {
    "project": [("CLAUDE.md",), (".claude", "CLAUDE.md")],
    "local": [("CLAUDE.local.md",)],
}
_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})")
_CODE_SPAN = re.compile(r"``[^`]*(?:`[^`]+)*``|`[^`]*`")
_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s\0]){1,1000})")
_PATTERN = re.compile(r"(?:\{[^{}]*\}|[^,])+")
_GLOB_FLAGS = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.MATCHBASE | glob.NEGATE


@dataclass(frozen=True)
class _PathRule:
    path: str
    body: str
    base: str
    matcher: "glob.WcMatcher[str]"


class Memory:
    def __init__(self, files: Files, sources: Sequence[str], folders: Sequence[str]) -> None:
        """`folders` lead from the workspace down to the working directory."""
        self._files, self._folders = files, folders
        self._names = [name for source, names in _NAMES.items() if source in sources for name in names]
        self._path_rules: list[_PathRule] = []
        self._nested: dict[str, list[str]] = {}
        self._late: dict[str, str] = {}
        self._seen: set[str] = set()
        self._room = MAX_MEMORY_CHARS
        parts = []
        if "user" in sources:
            if path := files.find(files.places.home, ".claude", "CLAUDE.md"):
                parts.append(self._render(path, self._seen))
            parts += self._rules(files.places.home, base=folders[-1])
        for folder in folders:
            parts += [self._render(path, self._seen) for path in self._files_in(folder)]
            if "project" in sources:
                parts += self._rules(folder, base=folder)
        self.text = "\n\n".join(filter(None, parts))

    def for_path(self, path: str) -> dict[str, str]:
        workspace = self._files.places.workspace
        if not within(path, workspace):
            return {}
        bodies: dict[str, str | None] = {}
        for folder in folders_down(workspace, os.path.dirname(path)):
            if folder not in self._nested:
                self._nested[folder] = [] if folder in self._folders else self._files_in(folder)
            bodies |= dict.fromkeys(self._nested[folder])
        for rule in self._path_rules:
            if within(path, rule.base) and rule.matcher.match(os.path.relpath(path, rule.base)):
                bodies[rule.path] = rule.body
        for file, body in bodies.items():
            if file not in self._late:
                self._room = MAX_MEMORY_CHARS
                self._late[file] = self._render(file, set(self._seen), body)
        return {self._files.label(file): self._late[file] for file in bodies if self._late[file]}

    def _files_in(self, folder: str) -> list[str]:
        return [path for name in self._names if (path := self._files.find(folder, *name))]

    def _rules(self, folder: str, base: str) -> Iterator[str]:
        """Yields the rules that always hold, and keeps those with `paths` for later."""
        for path in self._files.markdown(self._files.find(folder, ".claude", "rules")):
            with self._files.skipping(path):
                document = read_document(self._files, path, {"paths", "globs"}, {"name", "description"})
                if items := document.items("paths") + document.items("globs"):
                    self._path_rules.append(_PathRule(path, document.body, base, _matcher(items)))
                else:
                    yield self._render(path, self._seen, document.body)

    def _render(self, path: str, seen: set[str], body: str | None = None, depth: int = 0) -> str:
        """A file under its name, followed by each file that it imports and that is not yet `seen`."""
        if (real := os.path.realpath(path)) in seen:
            return ""
        with self._files.skipping(path):
            if depth > MAX_IMPORT_DEPTH:
                raise FileError(f"imports may nest {MAX_IMPORT_DEPTH} deep")
            seen.add(real)
            body = self._files.read(path).strip() if body is None else body
            if len(body) > self._room:
                raise FileError(f"it would take the project's instructions past {MAX_MEMORY_CHARS:,} characters")
            self._room -= len(body)
            parts = [f"## From {self._files.label(path)}\n\n{body}" if body else ""]
            parts += [self._render(file, seen, depth=depth + 1) for file in self._imports(path, body)]
            return "\n\n".join(filter(None, parts))
        return ""

    def _imports(self, path: str, body: str) -> Iterator[str]:
        for name in dict.fromkeys(name for line in _prose(body) for name in _IMPORT.findall(line)):
            name = name.replace("\\ ", " ").replace("\\", "/").partition("#")[0]
            start = self._files.places.home if name.startswith("~/") else os.path.dirname(path)
            full = os.path.normpath(os.path.join(start, name.removeprefix("~/")))
            bare = full.rstrip(".,;:!?)*\"'")
            if found := next(filter(os.path.isfile, (full, bare)), None):
                yield found
            elif bare.casefold().endswith((".md", ".txt")) or name.startswith(("./", "../", "~/")):
                # Anything else may well be a person or a package, such as @types/node.
                self._files.warn("import_missing", path, f"The import @{name} names no file.")


def folders_down(top: str, folder: str) -> list[str]:
    """Each folder from `top` down to `folder`, which is alone if it lies elsewhere."""
    folders = [folder]
    while folders[-1] != top and within(folders[-1], top):
        folders.append(os.path.dirname(folders[-1]))
    return folders[::-1]


def _prose(text: str) -> Iterator[str]:
    """The lines that hold an `@`, without their code."""
    fence = None
    for line in text.split("\n"):
        mark = _FENCE.match(line)
        if fence:
            fence = None if mark and mark[1].startswith(fence) else fence
        elif mark:
            fence = mark[1]
        elif "@" in line:
            yield _CODE_SPAN.sub(" ", line)


def _matcher(items: list[str]) -> "glob.WcMatcher[str]":
    patterns = []
    for part in (part for item in items for part in _PATTERN.findall(item)):
        if pattern := part.strip(" '\"").replace("\\", "/").removeprefix("./").strip("/"):
            patterns += [pattern, f"{pattern}/**"]
    try:
        return glob.compile(patterns, flags=_GLOB_FLAGS, limit=MAX_PATTERNS)
    except Exception as error:  # wcmatch, bracex and re each have errors of their own, some of them private.
        raise FileError(f"its `paths` cannot be used ({error})") from None
