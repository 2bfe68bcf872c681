"""Images and PDFs in a form that the Messages API accepts. It is sent the whole history on each turn, so one block
that it refuses would fail the session for good.

Pillow and pypdf are imported on use: most runs never see either kind of file.
"""

import base64
import io
import re
import zlib
from typing import TYPE_CHECKING

from app.protocol.base import Json
from app.protocol.sizes import MOST_MEDIA_ITEMS

if TYPE_CHECKING:
    from PIL.Image import Image
    from pypdf import PdfReader

PDF = "application/pdf"
MAX_PDF_BYTES = 10 << 20
MAX_IMAGE_BYTES = 3_750_000
"""5 MB as base64, the lowest limit among the providers."""
MAX_IMAGE_SIDE = 2000
"""The API takes 8000, but only until the history holds more than 20 images."""
MAX_IMAGE_PIXELS = 64_000_000

_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    PDF: re.compile(rb"%PDF-"),
}


def media_type(data: bytes) -> str | None:
    """The type that the first bytes show, if it is one that a model can be given."""
    return next((name for name, signature in _SIGNATURES.items() if signature.match(data)), None)


def checked_block(block: Json) -> Json:
    """The image or PDF with its true type, and scaled down where needed. Raises ValueError, naming the cause."""
    source = block.get("source")
    if not isinstance(source, dict) or source.get("type") != "base64" or not isinstance(source.get("data"), str):
        raise ValueError("it has no base64 source")
    try:
        data = base64.b64decode("".join(source["data"].split()), validate=True)
    except ValueError:
        raise ValueError("its data is not valid base64") from None
    if block.get("type") == "image":
        return image_block(data)
    if block.get("type") == "document":
        return pdf_block(data)
    raise ValueError("it is neither an image nor a document")


def image_block(data: bytes) -> Json:
    from PIL import Image

    kind = media_type(data)
    if kind is None or kind == PDF:
        raise ValueError("it is not a PNG, JPEG, GIF or WebP image")
    if kind == "image/png":
        data = _without_damaged_extras(data)
    try:
        with Image.open(io.BytesIO(data)) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            if max(image.size) > MAX_IMAGE_SIDE or len(data) > MAX_IMAGE_BYTES:
                return _block("image", *_shrunk(image))
            image.load()
    except Image.DecompressionBombError:
        raise ValueError(f"the image has over {MAX_IMAGE_PIXELS:,} pixels") from None
    except Exception as error:  # Decoders raise errors of many kinds.
        raise ValueError("the image is damaged or incomplete") from error
    return _block("image", kind, data)


def _without_damaged_extras(png: bytes) -> bytes:
    """Viewers skip an optional chunk whose checksum is wrong, and Pillow refuses the file. They precede the pixels."""
    kept, start = bytearray(png[:8]), 8
    while start < min(len(png), MAX_IMAGE_BYTES) and png[start + 4 : start + 8] != b"IDAT":
        chunk = png[start : start + 12 + int.from_bytes(png[start : start + 4])]
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]).to_bytes(4) == chunk[-4:]:
            kept += chunk
        start += len(chunk)
    return bytes(kept) + png[start:]


def _shrunk(image: "Image") -> tuple[str, bytes]:
    from PIL import Image, ImageOps

    photo = image.format == "JPEG"
    if image.mode not in ("RGB", "L"):
        image = image.convert("RGBA")
    image.thumbnail((MAX_IMAGE_SIDE, MAX_IMAGE_SIDE))
    image = ImageOps.exif_transpose(image)
    if not photo:
        image.save(saved := io.BytesIO(), "PNG")
        if saved.tell() <= MAX_IMAGE_BYTES:
            return "image/png", saved.getvalue()
    opaque = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    opaque.save(saved := io.BytesIO(), "JPEG", quality=80)  # Even pure noise stays under the limit at this quality.
    return "image/jpeg", saved.getvalue()


def pdf_block(data: bytes) -> Json:
    if len(data) > MAX_PDF_BYTES:
        raise ValueError(f"the PDF is over {MAX_PDF_BYTES >> 20} MiB")
    if (count := page_count(data)) > MOST_MEDIA_ITEMS:
        raise ValueError(f"the PDF has {count} pages, and the most is {MOST_MEDIA_ITEMS}")
    # The history counts pages towards the API's limit by this, as the supervisor must not parse a run's files.
    return _block("document", PDF, data) | {"context": f"Pages: {count}"}


def page_count(data: bytes) -> int:
    return len(_opened(data).pages)


def pdf_pages(data: bytes, first: int, last: int) -> bytes:
    """A PDF of just those pages, counted from 1."""
    from pypdf import PdfWriter

    reader, writer, saved = _opened(data), PdfWriter(), io.BytesIO()
    try:
        writer.append(reader, pages=(first - 1, last), import_outline=False)
        writer.write(saved)
    except Exception as error:
        raise ValueError("the PDF is damaged or incomplete") from error
    return saved.getvalue()


def _opened(data: bytes) -> "PdfReader":
    from pypdf import PdfReader

    if media_type(data) != PDF:
        raise ValueError("it is not a PDF")
    try:
        reader = PdfReader(io.BytesIO(data))
        usable = not reader.is_encrypted and len(reader.pages) > 0
    except Exception as error:  # The parser raises errors of many kinds.
        raise ValueError("the PDF is damaged or incomplete") from error
    if not usable:
        raise ValueError("the PDF is encrypted" if reader.is_encrypted else "the PDF has no pages")
    return reader


def _block(block_type: str, kind: str, data: bytes) -> Json:
    source = {"type": "base64", "media_type": kind, "data": base64.b64encode(data).decode()}
    return {"type": block_type, "source": source}
