"""Writes a workspace as an archive, in one pass."""

import os
import shutil
import stat
import tarfile
import time
import zipfile
from collections.abc import Iterator
from io import BytesIO
from typing import BinaryIO

from app.protocol.beneath import Cursor
from app.protocol.chores import CHUNK_BYTES, ArchiveFormat
from app.protocol.paths import printable

ZIP_TIMES = (315_619_200, 4_354_646_400)
"""The years that a zip can express, 1980 to 2107."""


def pack(workspace: str, format: ArchiveFormat, output: BinaryIO) -> None:
    with Cursor(workspace) as cursor:
        (_tar if format == "tar" else _zip)(_members(cursor), output)


Member = tuple[str, os.stat_result, BinaryIO]
"""A path, its status, and a file's content or a symlink's target."""


def _members(cursor: Cursor) -> Iterator[Member]:
    for name, status in cursor.walk():
        if stat.S_ISDIR(status.st_mode):
            yield cursor.path(name), status, BytesIO()
        elif stat.S_ISLNK(status.st_mode) and (target := cursor.target(name)):
            yield cursor.path(name), status, BytesIO(target)
        elif stat.S_ISREG(status.st_mode) and (file := cursor.open(name)):
            with file:
                yield cursor.path(name), os.fstat(file.fileno()), file


def _tar(members: Iterator[Member], output: BinaryIO) -> None:
    with tarfile.open(fileobj=output, mode="w|") as archive:
        for path, status, content in members:
            info = tarfile.TarInfo(path)
            info.mode, info.mtime = status.st_mode & 0o777, int(status.st_mtime)
            if stat.S_ISDIR(status.st_mode):
                info.type = tarfile.DIRTYPE
            elif stat.S_ISLNK(status.st_mode):
                info.type, info.linkname = tarfile.SYMTYPE, os.fsdecode(content.read())
            else:
                info.size = status.st_size
            archive.addfile(info, content)


def _zip(members: Iterator[Member], output: BinaryIO) -> None:
    with zipfile.ZipFile(output, "w") as archive:
        for path, status, content in members:
            is_folder = stat.S_ISDIR(status.st_mode)
            modified = time.gmtime(min(max(status.st_mtime, ZIP_TIMES[0]), ZIP_TIMES[1]))
            info = zipfile.ZipInfo(printable(path) + "/" * is_folder, modified[:6])
            info.external_attr = (status.st_mode & ~0o7000) << 16
            if not is_folder:
                info.file_size, info.compress_type = status.st_size, zipfile.ZIP_DEFLATED
            with archive.open(info, "w") as entry:
                shutil.copyfileobj(content, entry, CHUNK_BYTES)
