"""Subagents' messages, as the SDKs expect them."""

import time
from dataclasses import dataclass, field

from runyard_client.plain import Json

_TOKENS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


@dataclass
class _Task:
    description: str
    began: float = field(default_factory=time.monotonic)
    tokens: int = 0
    tool_uses: int = 0


class Subagents:
    def __init__(self) -> None:
        self._tasks: dict[str, _Task] = {}

    def completed(self, message: Json) -> Json:
        """The SDKs require a description and usage of each `task_progress`, which the messages before it give."""
        match message:
            case {"subtype": "task_started", "task_id": task_id}:
                self._tasks[task_id] = _Task(message["description"])
            case {"type": "assistant", "parent_tool_use_id": task_id, "message": reply} if task_id in self._tasks:
                self._tasks[task_id].tokens = sum(reply["usage"].get(name) or 0 for name in _TOKENS)
            case {"subtype": "task_progress", "task_id": task_id}:
                task = self._tasks.setdefault(task_id, _Task(""))
                task.tool_uses += 1
                duration_ms = round((time.monotonic() - task.began) * 1000)
                usage = {"total_tokens": task.tokens, "tool_uses": task.tool_uses, "duration_ms": duration_ms}
                return {"description": task.description, "usage": usage} | message
            case {"subtype": "task_notification", "task_id": task_id}:
                self._tasks.pop(task_id, None)
        return message


def is_subagent_text(message: Json) -> bool:
    if not message.get("parent_tool_use_id") or message["type"] not in ("assistant", "stream_event"):
        return False
    return message["type"] == "stream_event" or message["message"]["content"][0]["type"] in ("text", "thinking")
