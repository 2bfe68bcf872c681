import base64
import io
import random

import pytest
from PIL import Image
from pypdf import PdfWriter

from app.agent.media import MAX_IMAGE_BYTES, checked_block


def image(kind="PNG", size=(4, 4), mode="RGB"):
    Image.new(mode, size).save(saved := io.BytesIO(), kind)
    return saved.getvalue()


def pdf(pages=1, password=None):
    writer = PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(10, 10)
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(saved := io.BytesIO())
    return saved.getvalue()


def block(block_type, data, media_type="image/png"):
    source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}
    return {"type": block_type, "source": source}


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp"])
def test_an_image_gets_the_type_of_its_bytes(kind):
    assert checked_block(block("image", image(kind), "image/bmp")) == block("image", image(kind), f"image/{kind}")


@pytest.mark.parametrize(("kind", "mode"), [("PNG", "RGBA"), ("PNG", "I;16"), ("JPEG", "CMYK"), ("GIF", "P")])
def test_a_wide_image_is_scaled_down(kind, mode):
    source = checked_block(block("image", image(kind, (9000, 90), mode)))["source"]
    shrunk = Image.open(io.BytesIO(base64.b64decode(source["data"])))
    assert (shrunk.size, shrunk.get_format_mimetype()) == ((2000, 20), source["media_type"])


def test_a_heavy_image_is_made_light_enough():
    noise = Image.frombytes("RGB", (2000, 2000), random.Random(1).randbytes(12_000_000))
    noise.save(saved := io.BytesIO(), "JPEG", quality=100)
    assert len(base64.b64decode(checked_block(block("image", saved.getvalue()))["source"]["data"])) <= MAX_IMAGE_BYTES


def test_a_sound_pdf_is_unchanged():
    sound = block("document", pdf(), "application/pdf")
    assert checked_block(sound) == sound | {"context": "Pages: 1"}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (block("image", b""), "not a PNG"),
        (block("image", image("BMP")), "not a PNG"),
        (block("image", image()[:45]), "damaged"),
        (block("image", image(size=(9000, 8000), mode="1")), "pixels"),
        (block("document", b"hello"), "not a PDF"),
        (block("document", pdf()[:60]), "damaged"),
        (block("document", pdf(0)), "no pages"),
        (block("document", pdf(101)), "101 pages"),
        (block("document", pdf(password="secret")), "encrypted"),
        (block("document", pdf(password="")), "encrypted"),
        ({"type": "image", "source": {"type": "base64", "data": "é!"}}, "base64"),
        ({"type": "image", "source": "x"}, "base64"),
    ],
)
def test_what_the_api_would_refuse_is_refused_with_its_cause(given, cause):
    with pytest.raises(ValueError, match=cause):
        checked_block(given)


def test_a_png_loses_an_optional_chunk_with_a_wrong_checksum():
    sound = image()
    damaged = sound[:33] + b"\0\0\0\3tEXta\0b" + b"\0\0\0\0" + sound[33:]
    assert checked_block(block("image", damaged)) == block("image", sound)
