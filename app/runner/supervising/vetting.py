"""Checks what a worker records, beyond its types. A worker runs beside untrusted commands, so it is not trusted."""

from app.protocol.base import Json
from app.protocol.channel import BadFrameError
from app.protocol.log import Context, Notice, Returned, Said, WorkerEntry

_NOTICES = {
    "init",
    "permission_denied",
    "task_started",
    "task_progress",
    "task_notification",
    "hook_message",
    "warning",
    "status",
}
_TOOL_KEYS = {"name", "description", "input_schema", "defer_loading"}


def vet(entry: WorkerEntry) -> None:
    match entry:
        case Context(tools=tools) if not all(_is_plain_tool(tool) for tool in tools):
            raise BadFrameError("only plain tools may be offered to the model")
        case Said(content=list(blocks)) | Returned(content=list(blocks)) if not all(map(_is_inline, blocks)):
            raise BadFrameError("a content block must hold its own text or bytes")
        case Notice(subtype=subtype) if subtype not in _NOTICES:
            raise BadFrameError(f"a worker may not send the notice {subtype!r}")


def _is_plain_tool(tool: Json) -> bool:
    """A `type` would make it a server tool, which the provider runs and bills."""
    return isinstance(tool.get("name"), str) and tool.keys() <= _TOOL_KEYS


def _is_inline(block: Json) -> bool:
    """A URL would have the provider fetch for the run, and a file id could be another tenant's."""
    match block:
        case {"type": "text", "text": str(text)}:
            return bool(text.strip())
        case {"type": "tool_reference", "tool_name": str()}:
            return True
        case {"type": "image" | "document", "source": {"type": "base64" | "text", "data": str()}}:
            return True
    return False
