"""The command's standard streams."""

import asyncio
import json
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress

from runyard_client.messages import Json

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


def input_lines() -> asyncio.Queue[bytes]:
    """The lines of stdin, and b"" at its end. A thread reads them, since stdin may be a file, a pipe or a terminal."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def each() -> Iterator[bytes]:
        # Not sys.stdin, whose lock a blocked thread would still hold when the interpreter exits.
        with suppress(OSError), open(0, "rb", closefd=False) as stdin:
            yield from stdin
        yield b""

    def read() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            for line in each():
                loop.call_soon_threadsafe(lines.put_nowait, line)

    threading.Thread(target=read, daemon=True).start()
    return lines
