"""Rules on tool definitions and JSON schemas."""

import graphlib
import re
from collections.abc import Iterator
from typing import Any

from app.scripted.request import Json, Request, inner_blocks

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
_PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_NOT_STRICT = {
    *("oneOf", "not", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems", "uniqueItems", "minContains", "maxContains"),
}
_FOREIGN = {"nullable", "discriminator", "example"}


def tool_names(request: Request) -> Iterator[str]:
    names = [tool["name"] for tool in request.tools]
    if len(set(names)) < len(names):
        yield "tools: names must be unique"
    yield from (f"tools: {name!r} must match {_TOOL_NAME.pattern}" for name in names if not _TOOL_NAME.fullmatch(name))
    choice = request.body.get("tool_choice", {})
    if (choice.get("type") == "tool" and choice["name"] not in names) or (choice.get("type") == "any" and not names):
        yield "tool_choice: the forced tool is not among the tools"


def input_schemas(request: Request) -> Iterator[str]:
    for index, tool in enumerate(request.tools):
        where, schema = f"tools.{index}.input_schema", tool.get("input_schema", {"type": "object"})
        if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf"}:
            yield f"{where}: must have type object, and no oneOf, anyOf or allOf at the top"
        if not all(map(_PROPERTY.fullmatch, schema.get("properties", {}))):
            yield f"{where}: property keys must match {_PROPERTY.pattern}"


def strict_schemas(request: Request) -> Iterator[str]:
    schemas = {
        f"tools.{index}.input_schema": tool["input_schema"]
        for index, tool in enumerate(request.tools)
        if tool.get("strict") and "input_schema" in tool
    }
    if len(schemas) > 20:
        yield "tools: at most 20 may be strict"
    if output := request.body.get("output_config", {}).get("format"):
        schemas["output_config.format.schema"] = output["schema"]
    refused = _NOT_STRICT | _FOREIGN if request.model.refuses_foreign_keywords else _NOT_STRICT
    optional = unions = 0
    for where, schema in schemas.items():
        nodes = dict(_subschemas(schema, "#"))
        if _is_recursive(nodes):
            yield f"{where}: a strict schema must not be recursive"
        for node in nodes.values():
            yield from (f"{where}: a strict schema {fault}" for fault in _strict_faults(node, refused))
            optional += len(node.get("properties", {}).keys() - node.get("required", []))
            unions += "anyOf" in node or isinstance(node.get("type"), list)
    if optional > 24 or unions > 16:
        yield f"strict schemas take at most 24 optional and 16 union parameters, found {optional} and {unions}"


def _strict_faults(node: Json, refused: set[str]) -> Iterator[str]:
    yield from (f"does not take {keyword}" for keyword in node.keys() & refused)
    is_object = "properties" in node or "object" in node.get("type", ())
    if is_object and node.get("additionalProperties") is not False:
        yield "needs additionalProperties: false on every object"
    if not node.get("$ref", "#").startswith("#"):
        yield "takes no external $ref"
    if node.get("minItems", 0) > 1:
        yield "takes no minItems above 1"
    if _LOOKAROUND.search(node.get("pattern", "")):
        yield "takes no lookaround in a pattern"


def _subschemas(node: Any, pointer: str) -> Iterator[tuple[str, Json]]:
    if not isinstance(node, dict):
        return
    yield pointer, node
    yield from _subschemas(node.get("items"), f"{pointer}/items")
    for keyword in ("properties", "$defs", "definitions", "anyOf", "allOf", "prefixItems"):
        children = node.get(keyword, {})
        for name, child in children.items() if isinstance(children, dict) else enumerate(children):
            yield from _subschemas(child, f"{pointer}/{keyword}/{name}")


def _is_recursive(nodes: dict[str, Json]) -> bool:
    references = {pointer: node["$ref"] for pointer, node in nodes.items() if "$ref" in node}
    reaches = {
        target: {inner for pointer, inner in references.items() if f"{pointer}/".startswith(f"{target}/")}
        for target in set(references.values())
    }
    try:
        graphlib.TopologicalSorter(reaches).prepare()
    except graphlib.CycleError:
        return True
    return False


def deferred_tools(request: Request) -> Iterator[str]:
    if request.tools and all(tool.get("defer_loading") for tool in request.tools):
        yield "tools: at least one must not be deferred"
    names = {tool["name"] for tool in request.tools}
    for turn, reference in request.of_type("tool_reference"):
        if reference["tool_name"] not in names:
            yield f"{turn.where}: tool_reference {reference['tool_name']!r} names no declared tool"
    for turn, result in request.of_type("tool_result"):
        if {inner["type"] for inner in inner_blocks(result)} > {"tool_reference"}:
            yield f"{turn.where}: a tool_reference must not share its result with other block types"
