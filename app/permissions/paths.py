"""Path patterns, in the manner of gitignore, and the paths that are protected without any rule."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

PROTECTED = frozenset(
    {".git", ".claude", ".vscode", ".idea", ".husky"}
    | {".mcp.json", ".claude.json", ".gitconfig", ".gitmodules", ".npmrc", ".ripgreprc"}
    | {".bashrc", ".bash_profile", ".zshrc", ".zprofile", ".profile"}
)

Segment = Callable[[str], object]


def below(path: str, folder: str) -> list[str] | None:
    """The names that lead from `folder` to `path`, or None if the path is elsewhere."""
    if path == folder:
        return []
    prefix = folder.rstrip("/") + "/"
    return path[len(prefix) :].split("/") if path.startswith(prefix) else None


def inside(path: str, folders: Iterable[str]) -> bool:
    return any(below(path, folder) is not None for folder in folders)


def normal(path: str) -> str:
    return "/" + os.path.normpath(path).lstrip("/")


def is_protected(path: str, roots: Iterable[str]) -> bool:
    """Whether a change to this path could make git, a shell, an editor or a later run execute something."""
    names = next((names for root in roots if (names := below(path, root)) is not None), path.split("/"))
    # A file named HEAD makes git take its folder for a repository, and obey the `config` beside it.
    return names[-1:] == ["HEAD"] or not PROTECTED.isdisjoint(map(str.lower, names)) or "/.config/git/" in path


@dataclass(frozen=True)
class PathPattern:
    """Matches a path, and so all beneath it. `runs` are the stretches of names between each `**`."""

    roots: tuple[str, ...]
    runs: tuple[tuple[Segment, ...], ...]

    @classmethod
    def of(cls, scope: str, *, roots: Sequence[str], homes: Sequence[str], wide: bool) -> "PathPattern":
        """`wide` is for rules that restrict: where a pattern has two readings, they take the one that covers more."""
        if scope.startswith("//"):
            roots = ["/"]
        elif scope == "~" or scope.startswith("~/"):
            roots, scope = homes, scope[1:] or "/"
        elif wide and inside(scope, (*roots, *homes)):  # It spells out a folder's path, with one slash too few.
            roots = [*roots, "/"]
        names = [name for name in os.path.normpath(scope.lstrip("/")).split("/") if name != "."]
        floats = not scope.startswith(("/", "../") if wide else ("/", "../", "./"))
        if floats and (len(names) == 1 or (wide and names[1:] == ["**"])):
            names.insert(0, "**")
        while names[:1] == [".."]:
            roots, names = [os.path.dirname(root) for root in roots], names[1:]
        runs: list[list[Segment]] = [[]]
        for name in names:
            if name == "**":
                runs.append([])
            else:
                runs[-1].append(_segment(name, wide))
        return cls(tuple(dict.fromkeys(roots)), tuple(map(tuple, runs)))

    def covers(self, path: str) -> bool:
        return any((names := below(path, root)) is not None and self._fits(names) for root in self.roots)

    def _fits(self, names: list[str]) -> bool:
        position = 0
        for index, run in enumerate(self.runs):
            if not run:
                continue
            last = len(names) - len(run)
            for start in range(position, (last if index else min(last, 0)) + 1):
                if run[0](names[start]) and all(fits(name) for fits, name in zip(run, names[start:], strict=False)):
                    position = start + len(run)
                    break
            else:
                return False
        return True


def _segment(name: str, wide: bool) -> Segment:
    pattern = re.sub(r"\\(.)", lambda escape: f"[{escape[1]}]" if escape[1] in "*?[" else escape[1], name)
    fits = re.compile(fnmatch.translate(pattern.replace("[^", "[!")), re.IGNORECASE if wide else 0).match
    # Web frameworks have folders that are really named `[id]`.
    return (lambda text: text == name or fits(text)) if "[" in name else fits
