"""How the tools open and save files, and know which ones an agent has seen."""

import codecs
import hashlib
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from app.agent.tools.base import ToolContext, ToolError
from app.protocol.base import clean

MAX_FILE_BYTES = 64 << 20
"""The largest file that is held in memory whole."""


def as_text(data: bytes | bytearray) -> str:
    return data.decode(errors="replace").replace("\0", "\ufffd")


def shown_path(path: str, context: ToolContext) -> str:
    """Relative where it is inside the working directory."""
    return clean(path.removeprefix(context.cwd + "/"))


def is_hidden(path: str, context: ToolContext) -> bool:
    """Whether a deny rule covers the path, or what it links to."""
    return context.hidden(path) or ((real_path := os.path.realpath(path)) != path and context.hidden(real_path))


@contextmanager
def explained(action: str, path: str) -> Iterator[None]:
    """Turns the system's refusals into errors for the model."""
    try:
        yield
    except FileNotFoundError:
        raise ToolError(f"{path} does not exist. Check the path, or look for the file with Glob.") from None
    except OSError as error:
        raise ToolError(f"Could not {action} {path}: {error.strerror}.") from None


def open_regular(path: str) -> tuple[io.FileIO, os.stat_result]:
    # Checked first, as merely opening a FIFO or a device has effects. O_NONBLOCK covers a swap in between.
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{path} is a folder. Name a file in it; Glob lists them.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is a pipe, socket or device, not a file. Use Bash for it.")
    return io.FileIO(os.open(path, os.O_RDONLY | os.O_NONBLOCK)), status


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def contents(file: io.FileIO, status: os.stat_result, *, hold: bool = True) -> tuple[bytes | None, str]:
    """The bytes, if `hold`, and their digest. A file too large to hold is known by its size and time instead."""
    if status.st_size > MAX_FILE_BYTES:
        return None, f"{status.st_size}@{status.st_mtime_ns}"
    if not hold:
        return None, hashlib.file_digest(file, "sha256").hexdigest()
    data = file.readall()
    return data, _digest(data)


def remember(real_path: str, digest: str, context: ToolContext) -> None:
    context.notes.set(_note(real_path, context), digest)


def _note(real_path: str, context: ToolContext) -> str:
    # Relative, because a fork or another node may have the workspace at another path.
    return "file:" + clean(real_path.removeprefix(context.places.workspace + "/"))


class Change:
    """A file that is about to be changed. If it exists, the agent must have seen it as it is now."""

    def __init__(self, path: str, context: ToolContext) -> None:
        self._path, self._real_path, self._context = path, os.path.realpath(path), context
        self._status: os.stat_result | None = None
        self._data: bytes | None = None
        with explained("change", path), suppress(FileNotFoundError):
            file, self._status = open_regular(path)
            with file:
                self._data, digest = contents(file, self._status)
            seen = context.notes.get(_note(self._real_path, context))
            if seen is None:
                raise ToolError(f"{path} exists and you have not read it. Read it, then make the change.")
            if seen != digest:
                raise ToolError(f"{path} has changed since you last saw it. Read it again, then make the change.")

    @property
    def exists(self) -> bool:
        return self._status is not None

    def text(self) -> str:
        if not self.exists:
            raise ToolError(f"{self._path} does not exist. Check the path, or create the file with Write.")
        if self._data is None:
            raise ToolError(f"{self._path} is over {MAX_FILE_BYTES >> 20} MiB, too large to edit. Use sed in Bash.")
        try:
            return self._data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ToolError(
                f"{self._path} is not UTF-8, so editing it as text would damage it. It is unchanged. "
                "Use Bash with a program that keeps its encoding."
            ) from None

    def save(self, text: str) -> None:
        """Writes exactly that text, but keeps a byte order mark that the file had."""
        if self._data and self._data.startswith(codecs.BOM_UTF8) and not text.startswith("\ufeff"):
            text = "\ufeff" + text
        data = clean(text).encode()
        if len(data) > MAX_FILE_BYTES:
            raise ToolError(f"{self._path} would be over {MAX_FILE_BYTES >> 20} MiB. Make a file that large with Bash.")
        with explained("write", self._path):
            if self._status is None:
                os.makedirs(os.path.dirname(self._real_path), exist_ok=True)
            if self._status is None or _replaceable(self._real_path, self._status):
                _replace(self._real_path, data, self._status)
            else:
                with open(self._real_path, "wb") as file:
                    file.write(data)
        remember(self._real_path, _digest(data), self._context)


def _replaceable(path: str, status: os.stat_result) -> bool:
    """Whether a new file can take this one's place without losing a hard link, its owner or its protection."""
    return (
        status.st_nlink == 1
        and status.st_uid == os.geteuid()
        and os.access(path, os.W_OK)
        and os.access(os.path.dirname(path), os.W_OK)
    )


def _replace(path: str, data: bytes, old: os.stat_result | None) -> None:
    """Writes beside the file and renames, so that neither a kill nor a full disk leaves half of it."""
    draft = f"{os.path.dirname(path)}/.runyard-{os.urandom(6).hex()}.tmp"
    try:
        with open(draft, "xb") as file:
            if old:
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            file.write(data)
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
