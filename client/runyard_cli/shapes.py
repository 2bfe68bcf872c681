"""Checks the parts of given JSON that the command reads itself. The service checks the rest."""

from typing import Any

from runyard_cli.errors import RefusedError

_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "a JSON object"}


def check(name: str, value: Any, shape: Any) -> None:
    """A shape is `str`, a list of one shape, or a dict of the shapes of optional keys, where `*` stands for any."""
    kind: type = shape if shape is str else type(shape)
    if not isinstance(value, kind):
        raise RefusedError(f"{name} must be {_KINDS[kind]}.")
    if isinstance(value, list):
        for number, item in enumerate(value):
            check(f"{name}[{number}]", item, shape[0])
    elif isinstance(value, dict):
        for key, item in value.items():
            if (inner := shape.get(key, shape.get("*"))) is not None:
                check(f"{name}.{key}", item, inner)
