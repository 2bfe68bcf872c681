"""A session and its files."""

import os
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from runyard_client.plain import Json
from runyard_client.transport import Transport

_CHUNK_BYTES = 256 * 1024

Progress = Callable[[int, int], None]
"""Takes the bytes sent so far, and their total."""


class Session:
    def __init__(self, transport: Transport, session_id: str) -> None:
        self.id = session_id
        self._transport, self._path = transport, f"/sessions/{segment(session_id)}"

    async def get(self) -> Json:
        """The session as it is now: `cost_usd`, `usage`, `active_run_id` and more."""
        return await self._transport.json("GET", self._path)

    async def delete(self) -> None:
        await self._transport.send("DELETE", self._path, done_if="not_found")

    async def rewind(self, *, before_run: str | None = None, to_event: str | None = None) -> None:
        """Takes the conversation and the files back together."""
        body = {"before_run": before_run, "to_event": to_event}
        await self._transport.send("POST", f"{self._path}/rewind", body=body, repeatable=False)

    async def token(self, *grants: str, ttl_s: int | None = None) -> str:
        """A token for a browser, good for this session alone."""
        body: Json = {"grants": grants} | ({"ttl_s": ttl_s} if ttl_s else {})
        return str((await self._transport.json("POST", f"{self._path}/tokens", body=body))["token"])

    def events(self, after: int = 0) -> AsyncIterator[Json]:
        """The stored events of all its runs so far."""
        return self._transport.pages(f"{self._path}/events", {"after": after})

    def files(self) -> AsyncIterator[Json]:
        """Each entry's `path`, `kind`, `size`, `mode`, `modified` and `version`."""
        return self._transport.pages(f"{self._path}/files", {"limit": 1000})

    async def read(self, path: str) -> bytes:
        return await self._transport.send("GET", self._file(path))

    async def download(self, path: str, target: str | os.PathLike[str]) -> None:
        """Saves a file of any size."""
        await self._transport.download(self._file(path), Path(target))

    async def write(self, path: str, content: str | bytes) -> None:
        data = content.encode() if isinstance(content, str) else content
        await self._transport.send("PUT", self._file(path), content=data)

    async def remove(self, path: str) -> None:
        """Deletes a file, or a folder with all that is in it."""
        await self._transport.send("DELETE", self._file(path), done_if="not_found")

    async def upload_archive(self, source: str | os.PathLike[str], progress: Progress | None = None) -> None:
        """Lays a tar or a zip over the workspace."""
        total = os.path.getsize(source)

        async def chunks() -> AsyncIterator[bytes]:
            with open(source, "rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    yield chunk
                    if progress:
                        progress(file.tell(), total)

        headers = {"content-length": str(total)}
        await self._transport.send("PUT", f"{self._path}/archive", content=chunks, headers=headers)

    async def download_archive(self, target: str | os.PathLike[str], format: Literal["tar", "zip"] = "tar") -> None:
        await self._transport.download(f"{self._path}/archive", Path(target), {"format": format})

    def _file(self, path: str) -> str:
        return f"{self._path}/files/{segment(path)}"


def segment(text: str) -> str:
    """Text as one part of a URL's path, so that no `/` or `..` in it leads to another route."""
    if not text:
        raise ValueError("An id or a path must not be empty.")
    return quote(text, safe="").replace(".", "%2E")
