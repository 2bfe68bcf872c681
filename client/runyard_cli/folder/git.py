"""What of a git repository travels, in each direction."""

import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from runyard_cli.errors import RefusedError

HEAD = ".git/HEAD"
INDEX = ".git/index"
CONFIG = ".git/config"
MARK = ".git/runyard-copy"
"""An empty file that is added to the session's repository, and goes only when the whole of it does."""
OBJECTS = ".git/objects/"

MERGE_PARTS = (
    *("MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "MERGE_AUTOSTASH"),
    *("SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD"),
)
"""What makes the next commit conclude a merge, a cherry-pick or a revert."""
OWN_PARTS = ("HEAD", "index", "logs/HEAD", *MERGE_PARTS)
SHARED_PARTS = ("objects", "refs", "reftable", "packed-refs", "logs/refs", "shallow", "info/exclude")
"""Named one by one, since the rest of .git holds credentials, and commands that git would run."""

_SEQUENCES = ("rebase-merge", "rebase-apply", "sequencer")
"""These do not travel, since their lists of steps may hold commands."""
_RETURNING = re.compile(
    rf"\.git/({'|'.join(OWN_PARTS)}|packed-refs|sharedindex\.\w+|(logs|reftable|refs(?!/replace(/|$)))(/.+)?"
    r"|objects(/([0-9a-f]{2}|pack)(/[^/]+)?)?)",
    re.IGNORECASE,
)
_SETTINGS = r"^(core\.(repositoryformatversion|filemode|autocrlf|eol)|extensions\.(objectformat|refstorage)|user\.(name|email))$"  # noqa: E501


def run(folder: Path, *arguments: str, index: Path | None = None) -> subprocess.CompletedProcess[bytes]:
    # An agent may have written to this folder, so git must take no settings from files that merely look like a .git.
    command = ["git", "-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit", *arguments]
    # Inside a git hook, these would point at the hook's repository.
    env = {name: os.environ[name] for name in os.environ.keys() - {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}}
    env |= {"GIT_INDEX_FILE": str(index)} if index else {}
    try:
        return subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError:
        raise RefusedError(f"{folder} is in a git repository, so git is needed to tell what it ignores.") from None


def output(folder: Path, *arguments: str) -> str:
    done = run(folder, *arguments)
    if done.returncode:
        raise RefusedError(f"git cannot read the repository at {folder}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)


def governs(folder: Path) -> bool:
    """Whether git's ignore rules decide here. A folder that is ignored whole is sent as a plain one."""
    if (folder / ".git").exists():
        return True
    inside = any((parent / ".git").exists() for parent in folder.parents)
    return inside and run(folder, "check-ignore", "-q", str(folder)).returncode != 0


def is_repository(has: Callable[[str], bool]) -> bool:
    """Whether git would take a folder for a .git, whatever its name, and so obey the config and the hooks in it."""
    return has("HEAD") and (has("commondir") or (has("objects") and has("refs")))


def unignored(folder: Path) -> list[str]:
    listed = output(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return [name.rstrip("/") for name in listed.split("\0") if name]


def uncommitted(folder: Path) -> set[str]:
    """The files whose content no commit holds."""
    every = ("--untracked-files=all", "--ignored=matching", "--ignore-submodules=all", "--no-renames")
    listed = output(folder, "--no-optional-locks", "status", "--porcelain", "-z", *every)
    return {line[3:] for line in listed.split("\0") if line}


@dataclass(frozen=True)
class History:
    """The repository whose top is the working folder. In a linked worktree, its parts lie elsewhere."""

    root: Path
    own: Path
    shared: Path

    @classmethod
    def of(cls, root: Path) -> Self | None:
        if (root / ".git").is_dir():
            return cls(root, root / ".git", root / ".git")
        if not (root / ".git").is_file():
            return None
        own, shared = output(root, "rev-parse", "--git-dir", "--git-common-dir").splitlines()
        return cls(root, root / own, root / shared)

    def locate(self, path: str) -> Path:
        part = path.removeprefix(".git").lstrip("/")
        return (self.own if part in OWN_PARTS or part.startswith("sharedindex.") else self.shared) / part

    def parts(self) -> list[str]:
        split_index = (file.name for file in self.own.glob("sharedindex.*"))
        return [f".git/{part}" for part in (*OWN_PARTS, *SHARED_PARTS, *split_index)]

    def refs(self) -> list[str]:
        return output(self.root, "for-each-ref", "--format=.git/%(refname)").split("\n")[:-1]

    def in_sequence(self) -> bool:
        """Whether a rebase, a `git am`, or a series of cherry-picks or reverts has stopped half way."""
        return any((self.own / name).exists() for name in _SEQUENCES)

    def takes_back(self, path: str) -> bool:
        plain = self.own == self.root / ".git" and not self.own.is_symlink()
        return (
            plain
            and path.startswith(".git/")
            and not path.casefold().endswith(".lock")
            and bool(_RETURNING.fullmatch(path))
        )

    def config(self) -> bytes:
        """The format of the repository and the author's name. No remote, helper or header, which may hold a token."""
        lines = []
        for setting in run(self.root, "config", "-z", "--get-regexp", _SETTINGS).stdout.split(b"\0")[:-1]:
            name, _, value = setting.partition(b"\n")
            section, _, key = name.partition(b".")
            escaped = value.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
            lines.append(b'[%s]\n\t%s = "%s"\n' % (section, key, escaped))
        return b"".join(lines)
