import json
import re

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.agent.mcp.adapt import offered_names, offered_schema


def assert_acceptable(schema):
    jsonschema_rs.meta.validate(schema)
    assert schema["type"] == "object"
    assert not schema.keys() & {"anyOf", "oneOf", "allOf", "$ref"}
    assert all(re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII) for name in schema.get("properties", ()))


def test_names_become_valid_and_stay_apart_in_any_order():
    originals = ["a_b", "a.b", "a b", "c.d", "é" * 200, "é" * 201]
    names = offered_names(originals)
    assert (names["a_b"], names["c.d"]) == ("a_b", "c_d")
    assert len(set(names.values())) == len(originals)
    assert all(re.fullmatch(r"[\w-]{1,128}", name, re.ASCII) for name in names.values())
    assert offered_names(originals[::-1]) == names


def test_an_ordinary_schema_is_sent_as_it_is():
    schema = {"type": "object", "properties": {"a": {"anyOf": [{"type": "string"}, {"type": "null"}]}}}
    assert offered_schema(schema) == (schema, "")


@pytest.mark.parametrize(
    ("schema", "value", "properties"),
    [
        ({"oneOf": [{"properties": {"a": {"const": n}}, "required": ["a"]} for n in (1, 2)]}, {"a": 2}, ["a"]),
        ({"allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"properties": {"x": {}}}}}, {"x": 1}, ["x"]),
        (
            {"properties": {"$top": {}, "a": {}}, "required": ["$top"], "additionalProperties": False},
            {"$top": 1},
            ["a"],
        ),
        ({"properties": {"pair": {"items": [{"type": "string"}, {}]}}}, {"pair": ["a", 1]}, ["pair"]),
        ({"properties": {"0": {"type": "int", "required": True}}, "required": None}, {"0": 1}, ["0"]),
    ],
)
def test_an_odd_schema_is_loosened_and_given_whole_in_the_description(schema, value, properties):
    offered, note = offered_schema(schema)
    assert_acceptable(offered)
    assert list(offered["properties"]) == properties
    assert jsonschema_rs.is_valid(offered, value)
    assert json.dumps(schema) in note


KEYS = st.sampled_from(["type", "properties", "required", "anyOf", "allOf", "items", "$ref", "$defs", "a", "b c", "0"])
LEAVES = st.sampled_from([None, True, 1, "object", "a", "#", "#/$defs/a", "#/a", "#/anyOf/0"])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=12)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.dictionaries(KEYS, VALUES))
def test_any_object_becomes_a_schema_that_the_api_takes(schema):
    assert_acceptable(offered_schema(schema)[0])
