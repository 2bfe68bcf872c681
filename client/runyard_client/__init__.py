"""Runyard's Python client, in the shape of the Claude Agent SDK."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runyard_client.exports import *  # noqa: F403
else:
    # On first use, because `runyard-cli` needs only a few modules, and the typed classes would slow its start.
    def __getattr__(name):
        exports = import_module("runyard_client.exports")
        if name != "__all__" and name not in exports.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(exports, name)

    def __dir__():
        return __getattr__("__all__")
