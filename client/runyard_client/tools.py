"""Tools that run in this program."""

import types
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from runyard_client.plain import Json

ToolFunction = Callable[[Any], Awaitable[Json | str] | Json | str]

_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}


@dataclass(frozen=True)
class SdkMcpTool:
    name: str
    description: str
    input_schema: Any
    handler: ToolFunction
    annotations: Json | None = None

    def declaration(self) -> Json:
        schema = _input_schema(self.input_schema)
        about = {"name": self.name, "description": self.description}
        return about | {"input_schema": schema, "annotations": self.annotations or {}}

    def argument(self, given: Json) -> Any:
        return self.input_schema.model_validate(given) if hasattr(self.input_schema, "model_validate") else given


@dataclass(frozen=True)
class SdkMcpServer:
    name: str
    tools: tuple[SdkMcpTool, ...]


def tool(
    name: str, description: str, input_schema: Any, annotations: Json | None = None
) -> Callable[[ToolFunction], SdkMcpTool]:
    """Makes a tool of a function that takes the call's input and returns text or `{"content": [...]}`.

    `input_schema` is a JSON Schema, a dict of names and types, a TypedDict, or a Pydantic model. With a model, the
    function gets an instance of it.
    """
    return lambda handler: SdkMcpTool(name, description, input_schema, handler, annotations)


def create_sdk_mcp_server(name: str, version: str = "1.0.0", tools: Iterable[SdkMcpTool] = ()) -> SdkMcpServer:
    """A value for `mcp_servers`. As in the Agent SDK, the model never sees `version`."""
    return SdkMcpServer(name, tuple(tools))


def _input_schema(given: Any) -> Json:
    if hasattr(given, "model_json_schema"):
        return dict(given.model_json_schema())
    if not isinstance(given, dict):
        return _schema(given)
    return given if isinstance(given.get("type"), str) or "$ref" in given else _object(given, given)


def _object(hints: dict[str, Any], required: Iterable[str]) -> Json:
    properties = {name: _schema(hint) for name, hint in hints.items()}
    return {"type": "object", "properties": properties, "required": sorted(required)}


def _qualifier(hint: Any) -> str | None:
    """By name, since typing_extensions may have its own of each."""
    name = getattr(get_origin(hint), "_name", None)
    return name if name in ("Required", "NotRequired", "ReadOnly") else None


def _is_required(hint: Any, by_default: bool) -> bool:
    """A TypedDict's own list of required keys is wrong where its annotations are strings."""
    if (qualifier := _qualifier(hint)) in ("Required", "NotRequired"):
        return qualifier == "Required"
    return _is_required(get_args(hint)[0], by_default) if qualifier or get_origin(hint) is Annotated else by_default


def _schema(hint: Any) -> Json:
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, dict):
        return hint
    if hint is Any:
        return {}
    if hasattr(hint, "__required_keys__"):  # typing.is_typeddict does not know those of typing_extensions.
        hints = get_type_hints(hint, include_extras=True)
        return _object(hints, [name for name in hints if _is_required(hints[name], name in hint.__required_keys__)])
    if _qualifier(hint):
        return _schema(arguments[0])
    if origin is Annotated:
        texts = [each for each in arguments[1:] if isinstance(each, str)]
        return _schema(arguments[0]) | ({"description": texts[-1]} if texts else {})
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in (Union, types.UnionType):
        return {"anyOf": [*map(_schema, arguments)]}
    if origin is list:
        return {"type": "array", "items": _schema(arguments[0])}
    if (origin or hint) in _TYPES:
        return {"type": _TYPES[origin or hint]}
    raise TypeError(f"{hint!r} has no JSON Schema here. Give the tool a Pydantic model or a schema.")
