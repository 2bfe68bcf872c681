"""The command's standard streams."""

import json
import os
import re
import select
import sys
from contextlib import suppress

from runyard_client.plain import Json

from runyard_cli.errors import RefusedError

STDIN_WAIT_S = 3
"""A parent process may leave stdin open and never write to it."""

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """An agent's text must not move the cursor, or hide a part of what is being approved."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def complain(text: str) -> None:
    with suppress(BrokenPipeError):
        print(f"runyard-cli: {harmless(text)}", file=sys.stderr, flush=True)


def write(text: str) -> None:
    """A reader that has gone away is no reason to leave a run's changes behind."""
    try:
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def write_json(value: Json | list[Json]) -> None:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    # Some readers of lines take these for line breaks.
    write(text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085") + "\n")


def read_prompt(given: str | None) -> str:
    piped = ""
    if sys.stdin and not sys.stdin.isatty():
        if given and not select.select([sys.stdin], [], [], STDIN_WAIT_S)[0]:
            complain(f"Nothing came on stdin in {STDIN_WAIT_S} s, so it is not read. Add </dev/null to skip the wait.")
        else:
            try:
                piped = sys.stdin.buffer.read().decode("utf-8-sig")
            except UnicodeDecodeError as error:
                raise RefusedError(f"What was piped in is not UTF-8 text: {error}") from None
    if not (prompt := "\n\n".join(part for part in (given, piped) if part and part.strip())):
        raise RefusedError('There is no prompt. Put it first, as in runyard-cli -p "prompt" --allowedTools Read.')
    return prompt
