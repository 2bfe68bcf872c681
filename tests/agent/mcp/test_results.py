import base64
import io

import pytest
from PIL import Image

from app.agent.mcp.results import tool_output
from app.protocol.base import text_block, text_of

Image.new("RGB", (2, 2)).save(saved := io.BytesIO(), "PNG")
PNG = base64.b64encode(saved.getvalue()).decode()
IMAGE = {"type": "image", "mimeType": "image/jpeg", "data": PNG}


def test_blocks_keep_their_order_and_lose_what_the_api_would_refuse():
    content = [{"type": "text", "text": "a\ud83d", "annotations": {}}, text_block(" \n"), IMAGE]
    assert tool_output(content, None, False).content == [
        text_block("a\ufffd"),
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
    ]


@pytest.mark.parametrize(
    ("item", "shown"),
    [
        (IMAGE | {"data": "!"}, "not valid base64"),
        ({"type": "audio", "data": "AAAA"}, "audio"),
        ({"type": "resource", "resource": {"uri": "a://b", "text": "body"}}, "a://b]\nbody"),
        ({"type": "resource", "resource": {"uri": "a://b", "blob": "AAAA"}}, "binary"),
        ({"type": "resource_link", "uri": "a://b"}, "a://b"),
        ({"type": "text", "text": 5}, "5"),
    ],
)
def test_anything_else_becomes_text(item, shown):
    assert shown in text_of(tool_output([item], None, False).content)


def test_the_model_sees_the_text_and_otherwise_the_structured_form():
    both = tool_output([text_block("body")], {"page": 1}, False)
    assert (both.content, both.data["structuredContent"]) == ([text_block("body")], {"page": 1})
    assert tool_output([], {"page": 1}, False).content == [text_block('{"page": 1}')]


@pytest.mark.parametrize("content", [None, [], [text_block("")], [IMAGE]])
def test_an_error_is_text_and_never_empty(content):
    assert tool_output(content, None, True).content == "The tool failed and gave no reason."
