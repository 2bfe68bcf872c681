"""The working folder, as a place where no path leads out and no symlink is followed."""

import hashlib
import os
import shutil
import stat
import tempfile
import unicodedata
from contextlib import suppress
from pathlib import Path

from runyard_cli.folder import git

FOLDER = "folder"
OTHER = "other"
"""The state of a device, a pipe, or a path beneath something that is not a real folder."""


class Disk:
    """A path's state is text that changes just when its kind, its content or its executable bit does."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.history = git.History.of(self.root)

    def locate(self, path: str) -> Path:
        return self.history.locate(path) if self.history and is_history(path) else self.root / path

    def state(self, path: str) -> str | None:
        """None where nothing is there."""
        if not is_history(path) or (self.history and self.history.takes_back(path)):
            for parent in reversed(parents(path)):
                if (found := self.state_at(parent, self.root / parent, shallow=True)) != FOLDER:
                    return found and OTHER
        return self.state_at(path, self.locate(path))

    def state_at(self, path: str, place: Path, *, shallow: bool = False) -> str | None:
        """The state that `path` would have if it held what is at `place`."""
        try:
            mode = place.lstat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISDIR(mode):
            return FOLDER
        if shallow or not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            return OTHER
        if stat.S_ISLNK(mode):
            return link_state(os.readlink(place))
        if path.startswith(git.OBJECTS):
            return "object"  # Its name says what it holds.
        if path == git.INDEX:
            # Any `git status` rewrites the index. Only what is staged counts.
            staged = git.run(self.root, "ls-files", "-z", "-v", "--stage", index=place)
            return OTHER if staged.returncode else hashlib.sha256(staged.stdout).hexdigest()
        with place.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() + ("+x" if mode & 0o100 else "")

    def may_write(self, path: str) -> bool:
        names = path.split("/")
        if any(name in ("", ".", "..") or "\0" in name for name in names):
            return False
        if is_history(path):
            return bool(self.history and self.history.takes_back(path))
        return not any(map(_means_git, names))

    def leads_out(self, path: str, target: str) -> bool:
        """Whether such a link would lead out of the folder or into git's, by itself or through a link that is here."""
        end = Path(os.path.realpath((self.root / path).parent / target))
        inside = end.is_relative_to(self.root) and not any(map(_means_git, end.relative_to(self.root).parts))
        return not (inside and stays_inside(path, target))

    def put(self, path: str, source: Path | None, over: str | None) -> bool:
        """Makes the path a folder, or in one step the file or link at `source`, if its state is still `over`."""
        target = self.root / path
        if source is None:
            target.mkdir(parents=True, exist_ok=True)
            return True
        target.parent.mkdir(parents=True, exist_ok=True)
        # Beside the target, since only a rename within one file system is atomic.
        with tempfile.TemporaryDirectory(prefix=".runyard-", dir=target.parent) as beside:
            new = Path(shutil.move(source, Path(beside, "new")))
            if target.is_file() and not (target.is_symlink() or new.is_symlink()):
                kept = stat.S_IMODE(target.stat().st_mode) & 0o666
                new.chmod(kept | ((kept & 0o444) >> 2 if new.stat().st_mode & 0o100 else 0))
            if unchanged := self.state(path) == over:
                new.replace(target)
        return unchanged

    def remove(self, path: str) -> None:
        """A folder that still holds something stays."""
        target = self.root / path
        if target.is_symlink() or not target.is_dir():
            target.unlink()
        else:
            with suppress(OSError):
                target.rmdir()


def is_history(path: str) -> bool:
    return path == ".git" or path.startswith(".git/")


def parents(path: str) -> list[str]:
    """Nearest first."""
    names = path.split("/")
    return ["/".join(names[:count]) for count in range(len(names) - 1, 0, -1)]


def link_state(target: str) -> str:
    return f"link:{target}"


def stays_inside(path: str, target: str) -> bool:
    """A `..` may only come first: after another link it could lead anywhere."""
    names = [name for name in target.split("/") if name not in ("", ".")]
    ups = names.count("..")
    plain = not target.startswith("/") and names[:ups] == [".."] * ups and ups <= path.count("/")
    return plain and not is_history(path) and not any(map(_means_git, names))


def _means_git(name: str) -> bool:
    """Some file systems ignore letter case, invisible characters, and dots and spaces at a name's end."""
    visible = name if name.isascii() else "".join(each for each in name if unicodedata.category(each) != "Cf")
    return visible.casefold().rstrip(". ") in (".git", "git~1")
