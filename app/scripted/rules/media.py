"""Rules on images and PDFs. Their libraries load on first use, as most requests have neither."""

import base64
import io
from collections.abc import Iterator

from app.scripted.request import Json, Request

_MAX_BASE64 = 10 * 2**20
_FORMATS = {"image/png": "PNG", "image/jpeg": "JPEG", "image/gif": "GIF", "image/webp": "WEBP"}


def media_limits(request: Request) -> Iterator[str]:
    images = request.of_type("image")
    count = len(images)
    for turn, block in images + request.of_type("document"):
        source = block["source"]
        if source["type"] != "base64":
            continue
        try:
            file = io.BytesIO(base64.b64decode(source["data"], validate=True))
            if block["type"] == "image":
                _check_image(source, file, max_side=2000 if len(images) > 20 else 8000)
            else:
                count += _pdf_pages(source, file)
        except Exception as error:  # Both libraries raise many kinds on a damaged file.
            yield f"{turn.where}: could not process the {block['type']}: {error}"
    if count > request.model.max_media:
        yield f"messages: at most {request.model.max_media} images or PDF pages are allowed, found {count}"


def _pdf_pages(source: Json, file: io.BytesIO) -> int:
    from pypdf import PdfReader

    if source["media_type"] != "application/pdf":
        raise ValueError("its media type must be application/pdf")
    reader = PdfReader(file)
    if reader.is_encrypted:
        raise ValueError("it is encrypted")
    return len(reader.pages)


def _check_image(source: Json, file: io.BytesIO, max_side: int) -> None:
    from PIL import Image, UnidentifiedImageError

    media_type = source["media_type"]
    if media_type not in _FORMATS:
        raise ValueError(f"its media type must be one of {', '.join(_FORMATS)}")
    if len(source["data"]) > _MAX_BASE64:
        raise ValueError("it exceeds 10 MiB of base64")
    try:
        size = Image.open(file, formats=[_FORMATS[media_type]]).size
    except UnidentifiedImageError:
        raise ValueError(f"it is not {media_type}") from None
    if max(size) > max_side:
        raise ValueError(f"a side exceeds {max_side} pixels")
