"""Stdin for the event loop."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import suppress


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
