"""Replies that are bytes from a workspace."""

from collections.abc import AsyncIterator, Iterator
from urllib.parse import quote

from fastapi import Response
from fastapi.responses import StreamingResponse


def attachment(content: Iterator[bytes] | AsyncIterator[bytes], name: str) -> Response:
    """An agent wrote these bytes, so no browser may take them for a page of ours."""
    headers = {"content-disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    headers |= {"x-content-type-options": "nosniff", "content-security-policy": "sandbox"}
    return StreamingResponse(content, headers=headers, media_type="application/octet-stream")


async def begun(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Takes the first chunk before the status line is sent, so that an early failure can still be a problem."""
    first = await anext(chunks, b"")

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for chunk in chunks:
            yield chunk

    return whole()
