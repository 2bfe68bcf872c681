"""A session's files: one at a time or as an archive, and the tool output that was too large for the model."""

import asyncio
from collections.abc import Iterator
from datetime import datetime
from pathlib import PurePosixPath
from typing import BinaryIO, Literal
from urllib.parse import quote, unquote

from fastapi import Response
from msgspec.json import encode
from pydantic import BaseModel, Field
from starlette.convertors import PathConvertor, register_url_convertor

from app.api import browsers
from app.api.downloads import attachment, begun
from app.api.pages import Cursor, Limit, Page
from app.api.routing import Call, open_to_tokens, router
from app.protocol.base import Json
from app.protocol.chores import CHUNK_BYTES, ArchiveFormat
from app.runner import files
from app.runner.confining import chores
from app.store.workspaces import Place


class _FilePath(PathConvertor):
    """Starlette's own `path` stops at a newline, and so takes `a%0A` for the file `a`."""

    regex = "(?s:.*)"


register_url_convertor("file", _FilePath())
routes = router("files")

_BYTES: Json = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
_UPLOAD = {"requestBody": _BYTES}


class File(BaseModel):
    path: str
    kind: str
    size: int
    mode: int
    modified: datetime
    version: str = Field(description="Changes whenever the file does")


@routes.get("/sessions/{session_id}/files", response_model=Page[File])
@open_to_tokens("files")
async def list_files(call: Call, session_id: str, cursor: Cursor = None, limit: Limit = 1000) -> Response:
    return await _listing(call, session_id, "workspace", cursor, limit)


@routes.get("/sessions/{session_id}/files/{path:file}", response_class=Response, responses={200: _BYTES})
@open_to_tokens("files")
async def get_file(call: Call, session_id: str, path: str) -> Response:
    return await _download(call, session_id, "workspace", path)


@routes.put("/sessions/{session_id}/files/{path:file}", status_code=204, openapi_extra=_UPLOAD)
@open_to_tokens("files")
async def put_file(call: Call, session_id: str, path: str) -> None:
    await browsers.require_plain_files(call, [path])
    async with files.editing(call.node, call.tenant, session_id):
        await call.node.workspaces.put(session_id, path, call.chunks())


@routes.delete("/sessions/{session_id}/files/{path:file}", status_code=204)
@open_to_tokens("files")
async def delete_file(call: Call, session_id: str, path: str) -> None:
    """Deletes a file, or a folder with all that is in it."""
    await browsers.require_plain_files(call, [path])
    async with files.editing(call.node, call.tenant, session_id):
        await asyncio.to_thread(call.node.workspaces.delete, session_id, path)


@routes.get("/sessions/{session_id}/archive", response_class=Response, responses={200: _BYTES})
@open_to_tokens("files")
async def get_archive(call: Call, session_id: str, format: Literal["tar", "zip"] | None = None) -> Response:
    """A tar, unless `format` or `Accept: application/zip` asks for a zip."""
    chosen: ArchiveFormat = format or ("zip" if call.accepts("application/zip") else "tar")
    folder = await files.readable(call.node, call.tenant, session_id)
    return attachment(await begun(chores.pack(call.node.workers, folder, chosen)), f"{session_id}.{chosen}")


@routes.put("/sessions/{session_id}/archive", status_code=204, openapi_extra=_UPLOAD)
async def put_archive(call: Call, session_id: str) -> None:
    """Lays a tar (plain, gzip, bzip2 or xz) or a zip over the workspace: whole, or not at all."""
    async with files.editing(call.node, call.tenant, session_id) as folder:
        await chores.unpack(call.node.workers, folder, call.chunks())


@routes.get("/sessions/{session_id}/outputs", response_model=Page[File])
@open_to_tokens("files")
async def list_outputs(call: Call, session_id: str, cursor: Cursor = None, limit: Limit = 1000) -> Response:
    return await _listing(call, session_id, "outputs", cursor, limit)


@routes.get("/sessions/{session_id}/outputs/{path:file}", response_class=Response, responses={200: _BYTES})
@open_to_tokens("files")
async def get_output(call: Call, session_id: str, path: str) -> Response:
    return await _download(call, session_id, "outputs", path)


async def _listing(call: Call, session_id: str, place: Place, cursor: str | None, limit: int) -> Response:
    await files.readable(call.node, call.tenant, session_id)
    after = cursor and unquote(cursor, errors="surrogateescape")
    found = await asyncio.to_thread(call.node.workspaces.list, session_id, after=after, limit=limit + 1, place=place)
    following = quote(found[limit - 1].path, errors="surrogateescape") if found[limit:] else None
    return Response(encode({"data": found[:limit], "next": following}), media_type="application/json")


async def _download(call: Call, session_id: str, place: Place, path: str) -> Response:
    def chunks(file: BinaryIO) -> Iterator[bytes]:
        with file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")

    await files.readable(call.node, call.tenant, session_id)
    return attachment(chunks(call.node.workspaces.open(session_id, path, place)), PurePosixPath(path).name)
