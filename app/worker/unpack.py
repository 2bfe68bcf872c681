"""Extracts an untrusted archive into a new folder."""

import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import IO, Literal, Self

from app.protocol.chores import CHUNK_BYTES, WorkspaceError
from app.protocol.paths import MAX_PATH_BYTES, relative_path

MAX_ENTRIES = 500_000
MAX_UNPACKED_BYTES = 8 * 2**30
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 256 * 2**20
"""An archive may unpack to this much however well it is compressed."""
MAX_LINK_HOPS = 40
MAX_TAR_HEADER_BYTES = 2**20

ZIP_UNIX, ZIP_ENCRYPTED, ZIP_UTF8 = 3, 0x1, 0x800
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, RuntimeError)


def unpack(archive: IO[bytes], destination: Path) -> None:
    destination.mkdir()
    os.chdir(destination)  # So that the longest path allowed still fits the kernel's limit.
    tree = _Tree(archive.seek(0, os.SEEK_END))
    archive.seek(0)
    is_zip = archive.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    archive.seek(0)
    try:
        (_unzip if is_zip else _untar)(archive, tree)
    except DAMAGE as error:
        raise _refused(f"the archive cannot be read: {error}") from error
    except MemoryError:  # An LZMA header may ask for a dictionary of 4 GiB.
        raise WorkspaceError("too_large", "the archive takes too much memory to decompress") from None
    tree.finish()


def _refused(message: str) -> WorkspaceError:
    return WorkspaceError("bad_archive", message)


class _Tree:
    """Builds entries in the current folder. Symlinks are made last, so nothing is ever written through one."""

    def __init__(self, archive_bytes: int) -> None:
        self._allowed = min(MAX_UNPACKED_BYTES, max(FREE_EXPANSION_BYTES, archive_bytes * MAX_EXPANSION))
        self._bytes = self._entries = 0
        self._kinds: dict[str, Literal["file", "folder", "symlink"]] = {"": "folder"}
        self._folder_modes: dict[str, int] = {}
        self._links: dict[str, str] = {}

    def folder(self, name: str, mode: int) -> None:
        if name in (".", "./"):
            self._count(0)
        else:
            self._folder_modes[self._claim(name, "folder", 0)] = mode & 0o777

    def file(self, name: str, mode: int, size: int, content: IO[bytes]) -> None:
        with open(self._claim(name, "file", size), "xb") as file:
            shutil.copyfileobj(content, file, CHUNK_BYTES)
            os.fchmod(file.fileno(), mode & 0o777)

    def hard_link(self, name: str, target: str) -> None:
        source = relative_path(target)
        if self._kinds.get(source) != "file":
            raise _refused(f"the hard link {name!r} points to {target!r}, which is not a file in the archive")
        if source != relative_path(name):
            os.link(source, self._claim(name, "file", os.stat(source).st_size))

    def symlink(self, name: str, target: str) -> None:
        if not target or "\0" in target or len(os.fsencode(target)) > MAX_PATH_BYTES:
            raise _refused(f"the symlink {name!r} has no valid target")
        self._links[self._claim(name, "symlink", len(target))] = target

    def finish(self) -> None:
        for path, target in self._links.items():
            if self._leaves(path):
                raise _refused(f"the symlink {path!r} points to {target!r}, which leaves the workspace")
            os.symlink(target, path)
        for path in sorted(self._folder_modes, reverse=True):
            os.chmod(path, self._folder_modes[path])

    def _count(self, size: int) -> None:
        self._entries += 1
        self._bytes += max(size, 0)
        if self._entries > MAX_ENTRIES:
            raise WorkspaceError("too_large", f"the archive has more than {MAX_ENTRIES} entries")
        if self._bytes > self._allowed:
            raise WorkspaceError(
                "too_large",
                f"the archive expands past {self._allowed} bytes; "
                f"the limit is {MAX_EXPANSION} times its size, and {MAX_UNPACKED_BYTES} bytes at most",
            )

    def _claim(self, name: str, kind: Literal["file", "folder", "symlink"], size: int) -> str:
        """Makes way for an entry. As with tar, a later entry replaces an earlier one of the same path."""
        self._count(size)
        try:
            path = relative_path(name)
        except ValueError as error:
            raise _refused(f"an entry is refused: {error}") from None
        missing, parent = [], os.path.dirname(path)
        while parent not in self._kinds:
            missing.append(parent)
            parent = os.path.dirname(parent)
        if self._kinds[parent] != "folder":
            raise _refused(f"the entry {name!r} lies beneath the {self._kinds[parent]} {parent!r}")
        for parent in reversed(missing):
            self._count(0)
            os.mkdir(parent)
            self._kinds[parent] = "folder"
        earlier = self._kinds.get(path)
        if earlier and (earlier == "folder") != (kind == "folder"):
            raise _refused(f"the archive holds {path!r} both as a {earlier} and as a {kind}")
        if earlier == "file":
            os.unlink(path)
        elif earlier == "symlink":
            del self._links[path]
        elif kind == "folder" and not earlier:
            os.mkdir(path)
        self._kinds[path] = kind
        return path

    def _leaves(self, link: str) -> bool:
        """Follows a link as the kernel would: one harmless link can lead another out."""
        pending, hops = link.split("/")[::-1], 0
        here: list[str] = []
        while pending and hops <= MAX_LINK_HOPS:
            name = pending.pop()
            if name == "..":
                if not here:
                    return True
                here.pop()
            elif name not in ("", "."):
                target = self._links.get("/".join([*here, name]))
                if target is None:
                    here.append(name)
                elif target.startswith("/"):
                    return True
                else:
                    pending += target.split("/")[::-1]
                    hops += 1
        return False


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a cut or damaged header for the archive's end, and would drop the rest in silence."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        try:
            header = super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError as error:
            if buf == bytes(tarfile.BLOCKSIZE):
                raise
            raise tarfile.ReadError(f"it is cut short or damaged ({error})") from None
        if header.type in b"xgXLK" and header.size > MAX_TAR_HEADER_BYTES:
            raise WorkspaceError("too_large", f"a tar header is over the limit of {MAX_TAR_HEADER_BYTES} bytes")
        return header


def _untar(archive: IO[bytes], tree: _Tree) -> None:
    try:
        tar = tarfile.open(fileobj=archive, tarinfo=_StrictHeader)  # noqa: SIM115
    except tarfile.ReadError:
        raise _refused("the upload is not a tar (plain, gzip, bzip2 or xz) or zip archive") from None
    with tar:
        for entry in tar:
            if entry.isdir():
                tree.folder(entry.name, entry.mode)
            elif entry.issym():
                tree.symlink(entry.name, entry.linkname)
            elif entry.islnk():
                tree.hard_link(entry.name, entry.linkname)
            elif entry.isreg() and (content := tar.extractfile(entry)):
                tree.file(entry.name, entry.mode, entry.size, content)
            else:
                raise _refused(f"the entry {entry.name!r} is a device or a pipe")
        tar.fileobj.read(MAX_TAR_HEADER_BYTES)  # A compressed stream's checksum comes after the padding.


def _unzip(archive: IO[bytes], tree: _Tree) -> None:
    with zipfile.ZipFile(archive) as zipped:
        for entry in zipped.infolist():
            name, mode = entry.filename, 0
            if entry.create_system != ZIP_UNIX:
                name = name.replace("\\", "/")
            else:
                mode = entry.external_attr >> 16
                if not entry.flag_bits & ZIP_UTF8:  # Unix tools store a name's own bytes, without the flag.
                    name = os.fsdecode(entry.orig_filename.encode("cp437"))
            if entry.flag_bits & ZIP_ENCRYPTED:
                raise _refused(f"the entry {name!r} is encrypted")
            if name.endswith("/") or stat.S_ISDIR(mode):
                tree.folder(name, mode or 0o755)
                continue
            with zipped.open(entry) as content:
                if stat.S_ISLNK(mode):
                    tree.symlink(name, os.fsdecode(content.read(MAX_PATH_BYTES + 1)))
                elif stat.S_IFMT(mode) in (0, stat.S_IFREG):
                    tree.file(name, mode or 0o644, entry.file_size, content)
                else:
                    raise _refused(f"the entry {name!r} is a device or a pipe")
