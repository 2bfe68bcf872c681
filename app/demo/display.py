"""Prints a run's events for a person."""

import re

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from app.demo.sample import blocks_of
from app.protocol.base import Json, text_of

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_RESULT_LINES = 8


def plain(text: object, style: str = "") -> Text:
    """Text in which neither rich nor the terminal finds a command."""
    return Text(_CONTROL.sub("", str(text)), style)


def show(console: Console, event: Json) -> None:
    for block in blocks_of(event):
        match block:
            case {"type": "text", "text": text} if event["type"] == "assistant":
                console.print(plain(f"\n{text}"))
            case {"type": "tool_use", "name": name, "input": arguments}:
                _show_call(console, name, arguments)
            case {"type": "tool_result", "content": content}:
                lines = text_of(content).strip("\n").splitlines()
                if len(lines) > _RESULT_LINES:
                    lines[:-_RESULT_LINES] = ["..."]
                _indented(console, "\n".join(lines), "red" if block.get("is_error") else "dim")
    if event.get("subtype") == "api_retry":
        console.print(plain(f"The model did not answer. Retry {event['attempt']}.", "yellow"))


def _show_call(console: Console, name: str, arguments: Json) -> None:
    subject = next((arguments[key] for key in ("command", "file_path", "pattern") if key in arguments), "")
    console.print(plain(f"> {name}", "bold cyan"), plain(subject))
    if name == "Edit":
        _indented(console, f"- {arguments.get('old_string')}", "red")
        _indented(console, f"+ {arguments.get('new_string')}", "green")


def _indented(console: Console, text: str, style: str) -> None:
    console.print(Padding.indent(plain(text, style), 4))
