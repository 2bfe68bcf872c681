import socket
from functools import reduce

import pytest

from app.schemas import MAX_FAULTS, check_schema, compile_schema, faults


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"properties": {"a": {"type": "text"}}}, "not valid: properties.a.type"),
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, "gone"),
        ({"pattern": "("}, "regex"),
        ({"$ref": "other.json"}, "'other.json' is external"),
        (reduce(lambda inner, _: {"items": inner}, range(5000), {}), "100 levels"),
        ({"description": "x" * 600_000}, "256 KiB"),
        ({"anyOf": [{"pattern": f"{number:0100}"} for number in range(300)]}, "patterns are longer"),
    ],
)
def test_an_unusable_schema_is_refused_with_the_cause(schema, cause):
    with pytest.raises(ValueError, match=cause):
        check_schema(schema)


@pytest.mark.parametrize("keyword", ["$ref", "$schema"])
def test_nothing_is_fetched_or_read(keyword, tmp_path):
    (local := tmp_path / "schema.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for url in (f"http://127.0.0.1:{listener.getsockname()[1]}/schema", local.as_uri()):
            with pytest.raises(ValueError):
                check_schema({keyword: url})
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("pattern", "good"),
    [
        (r"^(a+)+$", "aa"),
        (r"^(?=a)(a+)+\1$", "aa"),
        (r"^(?!\.)(?<word>\w{1,3})\u{21}$", "ab!"),
        (r"^\p{Extended_Pictographic}+$", "😀"),
        (r"(?i)^(?P<word>b)\z", "B"),
    ],
)
def test_patterns_from_javascript_and_python_work_and_end(pattern, good):
    check_schema({"pattern": pattern})
    validator = compile_schema({"pattern": pattern})
    assert faults(validator, good) == []
    assert faults(validator, "a" * 60 + "?") != []


def test_faults_are_bounded_in_number_and_length():
    found = faults(compile_schema({"items": {"type": "integer"}}), ["x" * 10_000] * 1000)
    assert len(found) == MAX_FAULTS
    assert len(found[0]) < 500 and found[0].endswith('not of type "integer"')
