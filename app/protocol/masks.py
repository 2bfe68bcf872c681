"""What stands for a secret in the log, and so in all that the model reads."""

import re
from collections.abc import Mapping

from app.protocol.base import Json

_MASK = re.compile(r"\[secret:([^\]]+)\]")
_FILE_TEXT = {"Write": ("content",), "Edit": ("old_string", "new_string"), "NotebookEdit": ("new_source",)}


def mask_of(name: str) -> str:
    return f"[secret:{name}]"


def unmasked(tool: str, given: Json, env: Mapping[str, str]) -> Json:
    """A file tool's input with the run's variables back in place of their masks.

    The model has read the file masked, so its edit would not match, and its rewrite would destroy the value.
    """
    texts = {name: given[name] for name in _FILE_TEXT.get(tool, ()) if isinstance(given.get(name), str)}
    return given | {name: _MASK.sub(lambda mask: env.get(mask[1], mask[0]), text) for name, text in texts.items()}
