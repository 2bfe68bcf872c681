"""The command's standard streams."""

import errno
import json
import os
import re
import select
import sys
from typing import TextIO

from runyard_client.plain import Json

from runyard_cli.errors import RefusedError

STDIN_WAIT_S = 3
"""A slow pipe cannot be told from a parent that left stdin open, so after this long the user is told of the wait."""

failures: list[OSError] = []
"""Why output that somebody wanted was lost, as on a full disk."""

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """An agent's text must not move the cursor, or hide a part of what is being approved."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def complain(text: str) -> None:
    write(f"runyard-cli: {harmless(text)}\n", sys.stderr)


def write(text: str, stream: TextIO | None = None) -> None:
    """To stdout by default. It never raises: lost output is no reason to leave a run's changes behind."""
    stream = stream or sys.stdout
    try:
        stream.buffer.write(text.encode(errors="backslashreplace"))
        stream.buffer.flush()
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        if stream is sys.stdout and error.errno not in (errno.EPIPE, errno.EIO):  # A closed pipe or terminal.
            failures.append(error)


def write_json(value: Json | list[Json]) -> None:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    # Some readers of lines take these for line breaks.
    write(text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085") + "\n")


def read_prompt(given: str | None) -> str:
    piped = ""
    if sys.stdin and not sys.stdin.isatty():
        if given and not select.select([sys.stdin], [], [], STDIN_WAIT_S)[0]:
            complain("Waiting for stdin, which is added to the prompt. If nothing is to come, add </dev/null.")
        try:
            piped = sys.stdin.buffer.read().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise RefusedError(f"What was piped in is not UTF-8 text: {error}") from None
    if not (prompt := "\n\n".join(part for part in (given, piped) if part and part.strip())):
        raise RefusedError('There is no prompt. Put it first, as in runyard-cli -p "prompt" --allowedTools Read.')
    return prompt
