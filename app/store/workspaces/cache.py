"""What this node remembers of a workspace, kept where no worker can reach it."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

from app.store.workspaces.manifest import EMPTY
from app.store.workspaces.scan import StatCache

ID_BYTES = len(EMPTY)


class CacheFile:
    """A manifest's id, a checksum, and the stat cache. It is never flushed: losing it only costs a full scan."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def manifest(self) -> str | None:
        head = self._read(ID_BYTES)
        return head.decode() if len(head) == ID_BYTES and head.isalnum() else None

    def load(self) -> tuple[str | None, StatCache]:
        data = self._read(-1)
        head, checksum, body = data[:ID_BYTES], data[ID_BYTES : ID_BYTES + 4], memoryview(data)[ID_BYTES + 4 :]
        if checksum == zlib.crc32(body, zlib.crc32(head)).to_bytes(4):
            with suppress(msgspec.DecodeError):
                return head.decode(), msgspec.msgpack.decode(body, type=StatCache)
        return None, {}

    def save(self, manifest: str, cache: StatCache) -> None:
        head, body = manifest.encode(), msgspec.msgpack.encode(cache)
        # In place: ext4 writes a file out at once when it replaces another by renaming or truncating.
        with open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.writelines([head, zlib.crc32(body, zlib.crc32(head)).to_bytes(4), body])
            file.truncate()

    def forget(self) -> None:
        self._path.unlink(missing_ok=True)

    def _read(self, size: int) -> bytes:
        with suppress(FileNotFoundError), open(self._path, "rb", 0) as file:
            return file.read(size)
        return b""
