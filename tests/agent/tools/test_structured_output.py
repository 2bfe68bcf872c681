import asyncio
import json
from decimal import Decimal
from typing import Annotated, Literal

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field, TypeAdapter

from app.agent.tools.base import ToolError
from app.agent.tools.structured_output import StructuredOutput
from app.schemas import check_schema


class Node(BaseModel):
    name: str = Field(pattern=r"(?i)^\p{L}+$")
    price: Decimal | None = None
    children: list["Node"] = []


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]
    size: tuple[int, str]


PET = TypeAdapter(Annotated[Cat | Dog, Field(discriminator="kind")]).json_schema()
TREE = {"name": "Zoë", "price": "1.5", "children": [{"name": "b"}]}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def answer(schema, given):
    check_schema(schema)
    tool = StructuredOutput(schema)
    checked = tool.check(given, None)
    assert tool.input_schema["type"] == "object"
    assert not tool.input_schema.keys() & {"$ref", "anyOf", "oneOf"}
    jsonschema_rs.validate(tool.input_schema, given)
    return asyncio.run(tool.call(checked, None)).data


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (Node.model_json_schema(), TREE),
        (PET, {"kind": "dog", "size": [1, "m"]}),
        (
            DRAFT_7 | {"properties": {"a": {"items": [{"type": "string"}]}, "next": {"$ref": "#"}}},
            {"next": {"a": [""]}},
        ),
        ({"properties": {"value": {"type": "integer"}}}, {"value": 1}),
    ],
)
def test_an_object_is_the_input_itself(schema, value):
    assert answer(schema, value) == value


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (TypeAdapter(list[Node]).json_schema(), [TREE]),
        (TypeAdapter(Cat | None).json_schema(), None),
        ({"type": "array", "items": {"anyOf": [{"type": "integer"}, {"$ref": "#"}]}}, [1, [2, []]]),
        ({"enum": ["yes", "no"]}, "no"),
    ],
)
def test_any_other_answer_goes_under_one_key(schema, value):
    assert answer(schema, {"value": value}) == value
    with pytest.raises(ToolError, match='one key, "value"'):
        answer(schema, {"output": value})


@pytest.mark.parametrize(
    ("schema", "given", "told"),
    [
        (Node.model_json_schema(), {"name": "a", "children": [{"name": 1}]}, "children.0.name: 1 is not of type"),
        (PET, {"kind": "cat", "lives": "nine"}, 'schema.\n- lives: "nine" is not of type "integer"\nCall'),
        (Node.model_json_schema(), {"output": TREE}, 'wrapped in "output"'),
        (Node.model_json_schema(), {"json": json.dumps(TREE)}, 'wrapped in "json"'),
        ({"type": "array"}, {"value": "[1]"}, "inside a string"),
    ],
)
def test_a_wrong_answer_is_told_what_to_mend(schema, given, told):
    with pytest.raises(ToolError, match=told):
        answer(schema, given)


def test_an_input_that_was_changed_after_its_check_is_no_answer():
    with pytest.raises(ToolError, match="required"):
        asyncio.run(StructuredOutput(Cat.model_json_schema()).call({}, None))
