"""Lays a run's options on its profile's: deny rules, ask rules and hooks add up, limits take the lower."""

from collections.abc import Iterator

from app.protocol.base import Json
from app.protocol.options import Options
from app.runner.plan import Pinned, to_json

_LIMITS = ("max_turns", "max_budget_usd", "max_subagent_depth", "max_parallel_subagents")
_ADDED = ("disallowed_tools", "deny", "ask")
_NESTED = ("settings", "permissions")

# The other places in which a run can say the same thing as an option does.
_IN_SETTINGS = {"model": "model", "hooks": "hooks", "env": "env"}
_IN_PERMISSIONS = {
    "allowed_tools": "allow",
    "disallowed_tools": "deny",
    "permission_mode": "default_mode",
    "add_dirs": "additional_directories",
}


def layered(profile: Json, given: Options) -> Options:
    return Options.model_validate(_merged(profile, to_json(given)))


def _merged(under: Json, over: Json) -> Json:
    merged = under | over
    for name in under.keys() & over.keys():
        low, high = under[name], over[name]
        if name in _LIMITS:
            merged[name] = min((limit for limit in (low, high) if limit is not None), default=None)
        elif name in _ADDED:
            merged[name] = low + high
        elif name == "hooks":
            merged[name] = {event: low.get(event, []) + high.get(event, []) for event in low | high}
        elif name in _NESTED:
            merged[name] = _merged(low or {}, high or {})
    return merged


def lock_faults(profile: Pinned, given: Options) -> Iterator[tuple[str, str]]:
    for name in profile.locked:
        yield from ((f"options.{field}", locked_by(profile)) for field in _places(name, given))


def locked_by(profile: Pinned) -> str:
    return f"is locked by the profile {profile.name!r}"


def _places(name: str, given: Options) -> Iterator[str]:
    if name in given.model_fields_set:
        yield name
    if settings := given.settings:
        if _IN_SETTINGS.get(name) in settings.model_fields_set:
            yield f"settings.{_IN_SETTINGS[name]}"
        if _IN_PERMISSIONS.get(name) in settings.permissions.model_fields_set:
            yield f"settings.permissions.{_IN_PERMISSIONS[name]}"
    if name == "model" and given.fallback_model:
        yield "fallback_model"
    if name in ("model", "permission_mode", "effort"):
        for agent, definition in given.agents.items():
            if getattr(definition, name) not in (None, "inherit"):
                yield f"agents.{agent}.{name}"
