"""Rules on images and PDFs."""

import base64
import re
import struct
from collections.abc import Iterator

from app.scripted.request import Json, Request

_MAX_BASE64 = 10 * 2**20
_MAGIC = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}
_PDF_PAGE = re.compile(rb"/Type\s*/Page\b")  # Misses pages inside compressed object streams.
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def media_limits(request: Request) -> Iterator[str]:
    images = request.of_type("image")
    count = len(images)
    for turn, block in images + request.of_type("document"):
        source = block["source"]
        if source["type"] != "base64":
            continue
        try:
            data = base64.b64decode(source["data"], validate=True)
            if block["type"] == "image":
                _check_image(source, data, max_side=2000 if len(images) > 20 else 8000)
            else:
                count += _pdf_pages(source, data)
        except (ValueError, struct.error) as error:
            yield f"{turn.where}: could not process the {block['type']}: {error}"
    if count > request.model.max_media:
        yield f"messages: at most {request.model.max_media} images or PDF pages are allowed, found {count}"


def _pdf_pages(source: Json, data: bytes) -> int:
    if source["media_type"] != "application/pdf" or b"%PDF-" not in data[:1024]:
        raise ValueError("it is not a PDF")
    if re.search(rb"/Encrypt\b", data):
        raise ValueError("it is encrypted")
    return len(_PDF_PAGE.findall(data))


def _check_image(source: Json, data: bytes, max_side: int) -> None:
    media_type = source["media_type"]
    if media_type not in _MAGIC:
        raise ValueError(f"its media type must be one of {', '.join(_MAGIC)}")
    if not re.match(_MAGIC[media_type], data):
        raise ValueError(f"it is not {media_type}")
    if len(source["data"]) > _MAX_BASE64:
        raise ValueError("it exceeds 10 MiB of base64")
    if max(_size(media_type, data)) > max_side:
        raise ValueError(f"a side exceeds {max_side} pixels")


def _size(media_type: str, data: bytes) -> tuple[int, ...]:
    match media_type, data[12:16]:
        case "image/png", _:
            return struct.unpack_from(">II", data, 16)
        case "image/gif", _:
            return struct.unpack_from("<HH", data, 6)
        case "image/webp", b"VP8X":
            return tuple(int.from_bytes(data[at : at + 3], "little") + 1 for at in (24, 27))
        case "image/webp", b"VP8L":
            [bits] = struct.unpack_from("<I", data, 21)
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        case "image/webp", _:
            return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))
    at = 2
    while True:
        marker, length = struct.unpack_from(">xBH", data, at)
        if marker in _JPEG_FRAMES:
            return struct.unpack_from(">HH", data, at + 5)
        at += 1 if marker == 0xFF else 2 + length
