import json

import pytest

from app.protocol.bounded import MOST_DEPTH, MOST_VALUES, parse


@pytest.mark.parametrize("item", [b"[]", b"0", b'""', b'"\\\\"', b'{"a":1}'])
def test_a_flood_of_tiny_values_is_refused(item):
    with pytest.raises(ValueError, match="more than 500000 values"):
        parse(b"[" + b",".join([item] * (MOST_VALUES + 1)) + b"]")


def test_commas_and_brackets_within_text_do_not_count():
    document = {"data.csv": 'a,"[b]",{c}\\\n' * MOST_VALUES}
    assert parse(json.dumps(document).encode()) == document


@pytest.mark.parametrize("levels", [MOST_DEPTH + 1, 100_000])
def test_deep_nesting_is_refused(levels):
    with pytest.raises(ValueError, match="nested more than 100 deep"):
        parse(b"[" * levels + b"]" * levels)
