"""Names and schemas in the form that the Messages API takes. One that it refuses would fail every request."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from app.protocol.base import Json
from app.protocol.sizes import MAX_TOOL_NAME
from app.schemas import compile_schema

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_COMBINERS = ("allOf", "anyOf", "oneOf")


def offered_names(originals: list[str]) -> dict[str, str]:
    """A valid name stays. Another gets underscores, and a digest where it would be too long or no longer unique."""
    plain = {original: _NOT_IN_A_NAME.sub("_", original) for original in originals}
    uses = Counter(plain.values())
    return {
        original: name
        if len(name) <= MAX_TOOL_NAME and (name == original or uses[name] == 1)
        else f"{name[: MAX_TOOL_NAME - 9]}_{hashlib.sha256(original.encode()).hexdigest()[:8]}"
        for original, name in plain.items()
    }


def offered_schema(schema: Json) -> tuple[Json, str]:
    """A schema of an object that the API takes, and a note for the tool's description if it says less."""
    offered = {key: value for key, value in _through_root_ref(schema).items() if key != "$schema"}
    exact = offered = offered | {"type": "object"}
    if not _metaschema().is_valid(offered):
        offered = _without_invalid_keywords(offered)
    if any(key in offered for key in (*_COMBINERS, "$ref")):
        offered = _flattened(offered)
    if not all(map(_PROPERTY.fullmatch, offered.get("properties", ()))):
        offered = _without_odd_properties(offered)
    if offered is exact:
        return offered, ""
    return offered, f"\n\nThe input must match this JSON Schema in full: {json.dumps(schema, ensure_ascii=False)}"


def takes_only_objects(schema: Json) -> bool:
    """Whether no part of the root asks for anything else. A schema that names no type counts as an object's."""
    return all(
        part.get("type", "object") in ("object", ["object"]) and not part.keys() & {"enum", "const", "items"}
        for part in _root_parts(schema)
    )


def wrapped(schema: Json, key: str) -> Json:
    """The schema of an object whose one property is a value of `schema`."""
    hoisted = {name: schema[name] for name in ("$defs", "definitions") if name in schema}
    inner = {name: value for name, value in schema.items() if name not in (*hoisted, "$schema", "$id")}

    def moved(node: Any) -> Any:
        if isinstance(node, list):
            return [moved(item) for item in node]
        if not isinstance(node, dict):
            return node
        copy = {name: moved(value) for name, value in node.items()}
        if isinstance(ref := node.get("$ref"), str) and re.match(r"#($|/(?!\$defs/|definitions/))", ref):
            copy["$ref"] = f"#/properties/{key}{ref[1:]}"
        return copy

    outer = {"type": "object", "properties": {key: moved(inner)}, "required": [key], "additionalProperties": False}
    return {**outer, **moved(hoisted)}


@cache
def _metaschema() -> "Validator":
    return compile_schema({"$ref": "https://json-schema.org/draft/2020-12/schema"})


def _target(ref: object, root: Json) -> Json | None:
    """What a `#/...` reference points to."""
    if not isinstance(ref, str) or not ref.startswith("#/"):
        return None
    node: Any = root
    with suppress(LookupError, TypeError, ValueError):
        for step in unquote(ref[2:]).split("/"):
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
        return node if isinstance(node, dict) else None
    return None


def _through_root_ref(schema: Json) -> Json:
    """Pydantic writes a recursive model as `$defs` and a `$ref` to one of them."""
    if (target := _target(schema.get("$ref"), schema)) is None or "properties" in schema:
        return schema
    return target | {key: value for key, value in schema.items() if key != "$ref"}


def _root_parts(schema: Json) -> Iterator[Json]:
    """The root, and each schema that applies to the same value through a `$ref` or a combiner."""
    parts: list[Any] = [schema]
    seen: set[int] = set()
    for part in parts:
        if isinstance(part, dict) and id(part) not in seen:
            seen.add(id(part))
            yield part
            parts.append(_target(part.get("$ref"), schema))
            parts.extend(branch for key in _COMBINERS if isinstance(part.get(key), list) for branch in part[key])


def _flattened(schema: Json) -> Json:
    variants: dict[str, dict[str, Any]] = {}
    for part in _root_parts(schema):
        if isinstance(part.get("properties"), dict):
            for name, variant in part["properties"].items():
                variants.setdefault(name, {})[json.dumps(variant)] = variant
    choices = {name: list(found.values()) for name, found in variants.items()}
    dropped = (*_COMBINERS, "$ref", "discriminator", "unevaluatedProperties")
    flat = {key: value for key, value in schema.items() if key not in dropped}
    return flat | {"properties": {name: one[0] if len(one) == 1 else {"anyOf": one} for name, one in choices.items()}}


def _without_odd_properties(schema: Json) -> Json:
    loose = {
        key: value for key, value in schema.items() if key not in ("additionalProperties", "unevaluatedProperties")
    }
    return loose | {
        "properties": {name: value for name, value in schema["properties"].items() if _PROPERTY.fullmatch(name)},
        "required": [name for name in schema.get("required", ()) if _PROPERTY.fullmatch(name)],
    }


def _without_invalid_keywords(schema: Json) -> Json:
    """Drops what draft 2020-12 does not allow, such as an older draft's list of `items` or `required: true`."""
    copy: Json = json.loads(json.dumps(schema))
    while errors := list(_metaschema().iter_errors(copy)):
        for error in errors:
            node: Any = copy
            with suppress(LookupError):  # An earlier error has dropped it.
                for step in error.instance_path:
                    if isinstance(node, dict):
                        owner, key = node, str(step)
                    node = node[str(step) if isinstance(node, dict) else step]
                del owner[key]
    return copy
