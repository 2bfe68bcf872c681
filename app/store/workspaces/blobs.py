"""Where blobs are kept: a folder or an S3 bucket. Every call blocks."""

import ctypes
import os
import re
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import chain, islice
from pathlib import Path
from typing import Protocol, TypeVar
from urllib.parse import unquote, urlsplit

from app.protocol.chores import WorkspaceError

MAX_SINGLE_SYNCS = 16
"""Past this many new files, flushing the whole file system once is cheaper than flushing each."""
PARALLEL_REQUESTS = 12

Item = TypeVar("Item")
Result = TypeVar("Result")
Blob = tuple[str, bytes]


class Blobs(Protocol):
    """Named blobs in groups. A name always means the same bytes."""

    def has(self, group: str, name: str) -> bool: ...

    def get(self, group: str, names: Iterable[str]) -> Iterator[bytes | None]:
        """The blobs in order, with None for a missing one."""

    def add(self, group: str, blobs: Iterable[Blob]) -> None:
        """Stores those that are missing. All are durable on return."""

    def renew(self, group: str, name: str, data: bytes) -> None:
        """Stores a blob durably, and dates it now even if it was there."""

    def dates(self, group: str) -> Iterator[tuple[str, float]]: ...

    def delete(self, group: str, names: list[str]) -> None: ...


def open_blobs(url: str | None, default: Path) -> Blobs:
    if url is None:
        return FolderBlobs(default)
    parts = urlsplit(url)
    if parts.scheme == "s3":
        return BucketBlobs(url)
    if parts.scheme == "file" and parts.netloc in ("", "localhost") and parts.path.startswith("/"):
        return FolderBlobs(Path(unquote(parts.path)))
    raise ValueError("the blob URL must be s3://bucket/prefix or file:///absolute/folder")


@contextmanager
def _reporting(*failures: type[Exception]) -> Iterator[None]:
    try:
        yield
    except failures as error:
        cause = re.sub(r"https?://\S+", "[address]", str(error).partition("\n")[0])  # Callers may see it.
        raise WorkspaceError("blobs_unavailable", f"the blob store is unavailable: {cause}") from error


class FolderBlobs:
    """Written by hand because obstore's local store never flushes to disk."""

    def __init__(self, root: Path) -> None:
        self._root = os.path.abspath(root)

    def has(self, group: str, name: str) -> bool:
        with _reporting(OSError), suppress(FileNotFoundError):
            os.stat(f"{self._root}/{group}/{name}")
            return True
        return False

    def get(self, group: str, names: Iterable[str]) -> Iterator[bytes | None]:
        for name in names:
            data = None
            with (
                _reporting(OSError),
                suppress(FileNotFoundError),
                open(f"{self._root}/{group}/{name}", "rb", 0) as file,
            ):
                data = file.readall()
            yield data

    def add(self, group: str, blobs: Iterable[Blob]) -> None:
        folder, suffix = f"{self._root}/{group}", f".{secrets.token_hex(8)}.part"
        written: set[str] = set()
        with _reporting(OSError):
            try:
                for name, data in blobs:
                    if name in written or self.has(group, name):
                        continue
                    if not written:
                        _make_folder(folder)
                    with open(f"{folder}/{name}{suffix}", "wb") as file:
                        written.add(name)
                        file.write(data)
                if not written:
                    return
                # A blob gets its name only once it is on disk, or a power cut could leave a torn one to be reused.
                if len(written) > MAX_SINGLE_SYNCS:
                    _sync_file_system(folder)
                else:
                    for name in written:
                        _sync(f"{folder}/{name}{suffix}")
                for name in written:
                    os.rename(f"{folder}/{name}{suffix}", f"{folder}/{name}")
                _sync(folder)
            except BaseException:
                self.delete(group, [name + suffix for name in written])
                raise

    def renew(self, group: str, name: str, data: bytes) -> None:
        with _reporting(OSError):
            try:
                os.utime(f"{self._root}/{group}/{name}")
            except FileNotFoundError:
                self.add(group, [(name, data)])

    def dates(self, group: str) -> Iterator[tuple[str, float]]:
        with _reporting(OSError), suppress(FileNotFoundError), os.scandir(f"{self._root}/{group}") as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    yield entry.name, entry.stat().st_mtime

    def delete(self, group: str, names: list[str]) -> None:
        with _reporting(OSError), suppress(FileNotFoundError):
            for name in names:
                with suppress(FileNotFoundError):
                    os.unlink(f"{self._root}/{group}/{name}")
            _sync(f"{self._root}/{group}")


def _make_folder(path: str) -> None:
    if not os.path.isdir(path):
        _make_folder(os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
        _sync(os.path.dirname(path))


def _sync(path: str, flush: Callable[[int], None] = os.fsync) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        flush(fd)
    finally:
        os.close(fd)


def _sync_file_system(path: str) -> None:
    def flush(fd: int) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        if not hasattr(libc, "syncfs"):
            os.sync()
        elif libc.syncfs(fd):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    _sync(path, flush)


class BucketBlobs:
    """An S3 bucket, with its endpoint and credentials from the AWS_* variables."""

    def __init__(self, url: str) -> None:
        from obstore.exceptions import BaseError
        from obstore.store import S3Store

        self._failures = (BaseError, OSError)
        self._store = S3Store.from_url(url, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=15)})
        self._pool = ThreadPoolExecutor(4 * PARALLEL_REQUESTS, "blobs")

    def has(self, group: str, name: str) -> bool:
        with _reporting(*self._failures), suppress(FileNotFoundError):
            self._store.head(f"{group}/{name}")
            return True
        return False

    def get(self, group: str, names: Iterable[str]) -> Iterator[bytes | None]:
        def fetch(name: str) -> bytes | None:
            with _reporting(*self._failures):
                try:
                    return bytes(self._store.get(f"{group}/{name}").bytes())
                except FileNotFoundError as error:
                    if "NoSuchBucket" in str(error):  # A wrong setting, not a lost workspace.
                        raise
                    return None

        return self._map(fetch, names)

    def add(self, group: str, blobs: Iterable[Blob]) -> None:
        def upload(blob: Blob) -> None:
            if not self.has(group, blob[0]):
                self.renew(group, *blob)

        deque(self._map(upload, blobs), maxlen=0)

    def renew(self, group: str, name: str, data: bytes) -> None:
        with _reporting(*self._failures):
            self._store.put(f"{group}/{name}", data, use_multipart=False)

    def dates(self, group: str) -> Iterator[tuple[str, float]]:
        with _reporting(*self._failures):
            for found in chain.from_iterable(self._store.list(group, chunk_size=1000)):
                yield found["path"].rpartition("/")[2], found["last_modified"].timestamp()

    def delete(self, group: str, names: list[str]) -> None:
        with _reporting(*self._failures):
            self._store.delete([f"{group}/{name}" for name in names])

    def _map(self, request: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Like the pool's own map, but it reads only a little ahead, so memory stays flat."""
        started = (self._pool.submit(request, item) for item in items)
        running: deque[Future[Result]] = deque(islice(started, PARALLEL_REQUESTS))
        while running:
            yield running.popleft().result()
            running.extend(islice(started, 1))
