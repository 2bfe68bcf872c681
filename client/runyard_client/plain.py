"""The API's values as plain JSON."""

from typing import Any

Json = dict[str, Any]
Prompt = str | list[Json]
"""Text, or content blocks."""


def is_message(event: Json) -> bool:
    """Whether the Agent SDK has such a message. The other events are about runs, requests and the prompt."""
    return event["type"] in ("assistant", "user", "result", "stream_event", "system") and (
        event.get("subtype") != "prompt"
    )


def without_nulls(given: Json) -> Json:
    return {name: value for name, value in given.items() if value is not None}
