"""Builders for the scripted model's steps. Add other keys with `|`, as in `DONE | HOLD`."""

from app.scripted.client import call

__all__ = ["DONE", "HOLD", "call", "say", "together"]

DONE = {"text": "done"}
HOLD = {"hold": True}


def say(text):
    return {"text": text}


def together(*calls):
    """One reply that makes several calls."""
    return {"tools": [tool for step in calls for tool in step["tools"]]}
