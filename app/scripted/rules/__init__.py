"""What the Messages API answers with a 400. Each rule yields the faults that it finds in a request.

The rules follow the `anthropic` package's types, Anthropic's docs and errors that its users reported.
A rule may assume that the ones above it passed.
"""

from collections.abc import Callable, Iterator, Mapping

from app.scripted.request import Json, Request
from app.scripted.rules import fields, history, media, thinking, tools

RULES: list[Callable[[Request], Iterator[str]]] = [
    fields.required_fields,
    fields.no_sampling,
    fields.known_fields,
    fields.no_lone_surrogate,
    history.no_blank_text,
    history.user_first_and_last,
    history.system_messages,
    history.calls_have_results,
    history.call_ids,
    history.error_results,
    history.server_calls_have_results,
    thinking.thinking_is_intact,
    thinking.thinking_is_bound,
    thinking.thinking_settings,
    tools.tool_names,
    tools.input_schemas,
    tools.strict_schemas,
    fields.cache_marks,
    tools.deferred_tools,
    history.blocks_suit_their_role,
    media.media_limits,
]


def rejection(body: Json, headers: Mapping[str, str]) -> str | None:
    """Why the real API would answer 400, if it would."""
    request = Request(body, headers)
    try:
        return next((fault for rule in RULES for fault in rule(request)), None)
    except (AttributeError, KeyError, TypeError) as error:
        return f"a value is missing or has the wrong type: {error!r}"
