"""All that a decision needs to know of the file system."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase

MAX_ENTRIES = 20_000


class TooManyFiles(Exception):
    """A folder or a glob holds more entries than one decision looks at."""


class Disk:
    """Reads the real file system. Override the first three methods to decide against another."""

    def realpath(self, path: str) -> str:
        try:
            return os.path.realpath(path)
        except (ValueError, OSError):  # No file has such a name, so the tool will fail on it.
            return os.path.normpath(path)

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def entries(self, folder: str) -> Iterator[tuple[str, bool, bool]]:
        """Each entry's name, whether it is itself a folder, and whether it is a link."""
        try:
            with os.scandir(folder) as found:
                for entry in found:
                    yield entry.name, entry.is_dir(follow_symlinks=False), entry.is_symlink()
        except (ValueError, OSError):
            return

    def glob(self, pattern: str, folder: str) -> list[str]:
        """The words that bash makes of a pattern in `folder`. Unlike `glob.glob`, it bounds its work."""
        found, seen = [""], 0
        for segment in pattern.split("/"):
            if not any(char in segment for char in "*?["):
                found = [f"{path}{segment}/" for path in found]
                continue
            parents, found = found, []
            for parent in parents:
                for name, _, _ in self.entries(os.path.join(folder, parent)):
                    if (seen := seen + 1) > MAX_ENTRIES:
                        raise TooManyFiles
                    if (name[0] != "." or segment[0] == ".") and fnmatchcase(name, segment):
                        found.append(f"{parent}{name}/")
        return sorted(path[:-1] for path in found if self.exists(os.path.join(folder, path[:-1])))

    def beneath(self, top: str, *, hidden: bool) -> Iterator[str]:
        """Every path under a folder, and where each link among them leads."""
        folders, seen = [top], 0
        for folder in folders:
            for name, is_folder, is_link in self.entries(folder):
                if name[0] == "." and not hidden:
                    continue
                if (seen := seen + 1) > MAX_ENTRIES:
                    raise TooManyFiles
                path = os.path.join(folder, name)
                yield path
                if is_folder:
                    folders.append(path)
                elif is_link:
                    yield self.realpath(path)


REAL = Disk()
