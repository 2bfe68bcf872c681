"""JSON Schemas that callers and MCP servers bring.

jsonschema-rs reads patterns as ECMA-262, as the standard asks, and bounds their backtracking. It is imported at
first use, so a run without a schema does not load it.
"""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from app.protocol.base import Json, clean
from app.protocol.bounded import nests_beyond

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

MAX_DEPTH = 100
MAX_BYTES = 256 * 2**10
MAX_PATTERN_CHARACTERS = 20_000
MAX_FAULTS = 12
MAX_FAULT_CHARACTERS = 400

_COUNTED_REPEAT = re.compile(r"\{\d+(,\d*)?\}")


def check_schema(schema: Json) -> None:
    """Raises ValueError, naming the cause, unless values can be checked against the schema."""
    check_size(schema)
    patterns: set[str] = set()
    cheap = _without_counts(schema, patterns)
    if sum(map(len, patterns)) > MAX_PATTERN_CHARACTERS:
        raise ValueError(f"the schema's patterns are longer than {MAX_PATTERN_CHARACTERS} characters in all")
    compile_schema(cheap)


def check_size(schema: Json) -> None:
    if nests_beyond(schema, MAX_DEPTH):
        raise ValueError(f"the schema is nested more than {MAX_DEPTH} levels deep")
    if len(json.dumps(schema, separators=(",", ":"))) > MAX_BYTES:
        raise ValueError(f"the schema is larger than {MAX_BYTES // 2**10} KiB")


def _without_counts(node: Any, patterns: set[str]) -> Any:
    """A copy that is quick to compile: `(a{999}){999}` is short to write, but an engine spells it out."""

    def tame(pattern: str) -> str:
        patterns.add(pattern)
        return _COUNTED_REPEAT.sub("{1}", pattern)

    if isinstance(node, list):
        return [_without_counts(item, patterns) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _without_counts(value, patterns) for key, value in node.items()}
    if isinstance(copy.get("pattern"), str):
        copy["pattern"] = tame(copy["pattern"])
    if isinstance(copy.get("patternProperties"), dict):
        copy["patternProperties"] = {tame(key): value for key, value in copy["patternProperties"].items()}
    return copy


def compile_schema(schema: Json) -> "Validator":
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(clean(schema), offline=True, validate_formats=False)
    except jsonschema_rs.ValidationError as error:
        if "is not present in a registry" in error.message:
            target = error.message.partition(" is not present")[0].removeprefix("Resource ")
            raise ValueError(f"the $ref {target} is external, and none is fetched; move it into $defs") from None
        raise ValueError(f"the schema is not valid: {_describe(error)}") from None


def faults(validator: "Validator", value: Any) -> list[str]:
    """What is wrong with a value, each fault with its place. Empty if it is valid."""
    try:
        if validator.is_valid(value):
            return []
        causes = (cause for error in validator.iter_errors(value) for cause in _causes(error))
        return list(dict.fromkeys(map(_describe, islice(causes, MAX_FAULTS))))
    except ValueError as error:  # The value is nested too deeply, or is not JSON.
        return [str(error)]


def _causes(error: "ValidationError") -> Iterator["ValidationError"]:
    """For a union, the faults of the branch that came closest: "matches none" says nothing of what to mend."""
    branches: list[list[ValidationError]] = getattr(error.kind, "context", [])
    depth = len(error.instance_path)

    def distance(branch: list["ValidationError"]) -> tuple[bool, bool, int]:
        wrong_type = any(len(fault.instance_path) == depth and fault.kind.name in ("type", "const") for fault in branch)
        wrong_tag = any(len(fault.instance_path) == depth + 1 and fault.kind.name == "const" for fault in branch)
        return wrong_type, wrong_tag, len(branch)

    if not branches or not all(branches):  # It is no union, or a `oneOf` that matched twice.
        yield error
        return
    best = min(map(distance, branches))
    closest = [branch for branch in branches if distance(branch) == best]
    if len(closest) != 1:
        yield error
    for branch in closest:
        for fault in branch:
            yield from _causes(fault)


def _describe(error: "ValidationError") -> str:
    message, half = error.message, MAX_FAULT_CHARACTERS // 2
    if len(message) > MAX_FAULT_CHARACTERS:  # It starts with the value and ends with the rule.
        message = f"{message[:half]} ... {message[-half:]}"
    return f"{'.'.join(map(str, error.instance_path))}: {message}" if error.instance_path else message
