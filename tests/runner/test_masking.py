import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.protocol.log import Returned
from app.runner.masking import DeltaMasks, Masks
from app.runner.sealing import Sealer

VALUE = 'made/up+"value"-4f9a1c77'


def masks_of(value):
    masks = Masks()
    masks.add("s", value)
    return masks


@pytest.mark.parametrize(
    "text",
    [
        quote(VALUE, safe=""),
        json.dumps(VALUE),
        VALUE.encode().hex(),
        *(base64.b64encode(f"{lead}{VALUE} and more".encode()).decode() for lead in ("", "a", "ab")),
    ],
)
def test_common_encodings_are_masked(text):
    assert "[secret:s~]" in masks_of(VALUE).text(text)


def test_a_token_without_its_scheme_and_a_line_of_a_key_file_are_masked():
    assert masks_of("Bearer abcdef123456").text("token abcdef123456") == "token [secret:s~]"
    assert masks_of("first-line-of-it\nsecond-line-of-it\n").text("2\tsecond-line-of-it") == "2\t[secret:s~]"


def test_ids_and_images_are_left_whole():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAabcdefAA"}}
    entry = Returned("", "abcdef", [image], "succeeded", {"abcdef": ["abcdef"]})
    assert masks_of("abcdef").apply(entry) == Returned(
        "", "abcdef", [image], "succeeded", {"[secret:s]": ["[secret:s]"]}
    )


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.sampled_from([VALUE, VALUE[:9], " ", "m"]), max_size=8).map("".join), st.integers(1, 30))
def test_deltas_add_up_to_the_masked_text_however_they_are_cut(text, size):
    masks = masks_of(VALUE)
    pieces = ({"type": "text_delta", "text": text[start : start + size]} for start in range(0, len(text), size))
    events = [{"type": "content_block_delta", "index": 0, "delta": piece} for piece in pieces]
    *deltas, _ = DeltaMasks(masks).apply([*events, {"type": "content_block_stop", "index": 0}])
    assert "".join(event["delta"]["text"] for event in deltas) == masks.text(text)


@pytest.mark.parametrize("opener", [("other key", "t", "a"), ("key", "other tenant", "a"), ("key", "t", "other name")])
def test_a_sealed_value_opens_only_with_its_key_tenant_and_name(opener):
    sealed = Sealer("key", "t").seal(VALUE, "a")
    assert Sealer("key", "t").open(sealed, "a") == VALUE
    with pytest.raises(ValueError, match="RUNYARD_SECRET_KEY"):
        Sealer(*opener[:2]).open(sealed, opener[2])
