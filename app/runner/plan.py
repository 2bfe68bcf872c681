"""What a run was accepted to do. It is stored with the run, so no later change of a default or a profile moves it."""

from collections.abc import Callable
from typing import Any

from pydantic import Field

from app.protocol.base import Json, Shape
from app.protocol.options import Options
from app.protocol.runs import GitSource, Webhook

HIDDEN = "***"


class Pinned(Shape):
    """The version of a profile that a run's options lie on."""

    name: str
    version: int
    locked: list[str]
    deny: list[str]
    """Its deny rules, which bind an approver too."""


class Plan(Shape):
    options: Options
    """Its literal header and variable values are sealed."""
    timeout_s: float
    budget_asked: bool = False
    """Such a budget refuses a model with no known price. The default one holds only what can be priced."""
    read_only: bool = False
    git: GitSource | None = None
    webhook: Webhook | None = None
    traceparent: str | None = None
    profile: Pinned | None = None
    secrets: list[str] = Field(default_factory=list)
    """Those that this run or an earlier one of its session was given. They may be in its files, so all are masked."""


def to_json(shape: Shape) -> Json:
    """Only what was set, so that it reads back the same."""
    return shape.model_dump(mode="json", by_alias=True, exclude_unset=True)


def without_credentials(options: Json) -> Json:
    """Options as callers may see them again: a header's or a variable's value, or a URL's query, may be a secret."""
    return with_changed(options, headers=_hidden, env=_hidden, url=without_query)


def without_query(url: str) -> str:
    start, _, query = url.partition("?")
    return f"{start}?{HIDDEN}" if query else url


def without_addresses(options: Json) -> Json:
    """Options as a worker gets them. It names handlers and remote servers, and the supervisor knows where they are."""
    return with_changed(options, headers=lambda _: {}, url=lambda _: "")


def with_changed(options: Json, **changes: Callable[[Any], object]) -> Json:
    """Changes each field of these names: in the options, their settings, and every handler and server."""

    def part(fields: Json) -> Json:
        changed = {name: change(fields[name]) for name, change in changes.items() if name in fields}
        for name in ("can_use_tool", "handler", "settings"):
            if fields.get(name):
                changed[name] = part(fields[name])
        if fields.get("mcp_servers"):
            changed["mcp_servers"] = {name: part(server) for name, server in fields["mcp_servers"].items()}
        if isinstance(hooks := fields.get("hooks"), dict):
            changed["hooks"] = {event: [part(matcher) for matcher in matchers] for event, matchers in hooks.items()}
        elif hooks:
            changed["hooks"] = [part(handler) for handler in hooks]
        return fields | changed

    return part(options)


def _hidden(values: Json) -> Json:
    return {name: HIDDEN if isinstance(value, str) else value for name, value in values.items()}
