"""A command's output, gathered in bounded memory however much there is."""

import io
import os
from contextlib import suppress

from app.agent.tools.files import as_text

MAX_SHOWN_CHARACTERS = 30_000
MAX_SAVED_BYTES = 64 << 20

_EDGE_BYTES = 4000
"""How much of its start and of its end is shown of a stream that is too long."""
_HELD_BYTES = 4 * MAX_SHOWN_CHARACTERS
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
"""No UTF-8 character starts with one of these."""


class Stream:
    """The start and the end of stdout or of stderr."""

    def __init__(self) -> None:
        self._head, self._tail, self._size = bytearray(), b"", 0

    def add(self, chunk: bytes) -> None:
        self._head += chunk[: _HELD_BYTES + 1 - len(self._head)]
        self._tail = (self._tail + chunk[-_EDGE_BYTES:])[-_EDGE_BYTES:]
        self._size += len(chunk)

    def start(self) -> str:
        """All of it, unless it is too long to be shown anyway."""
        return as_text(self._head)

    def end(self) -> str:
        return as_text(self._tail.lstrip(_CONTINUATION_BYTES))

    def edges(self) -> str:
        if self._size <= 2 * _EDGE_BYTES:
            return self.start()
        end = _EDGE_BYTES
        while end > _EDGE_BYTES - 3 and self._head[end] in _CONTINUATION_BYTES:
            end -= 1
        head, tail = self._head[:end], self._tail.lstrip(_CONTINUATION_BYTES)
        return f"{as_text(head)}\n[... {self._size - len(head) - len(tail):,} bytes left out ...]\n{as_text(tail)}"


class Capture:
    """Both streams, and their bytes in order of arrival, which go to a file only once that is needed."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._stdout, self._stderr, self._both = Stream(), Stream(), Stream()
        self._unsaved = bytearray()
        self._size = 0
        self._file: io.FileIO | None = None
        self._fault: str | None = None

    def on_stdout(self, chunk: bytes) -> None:
        self._stdout.add(chunk)
        self._keep(chunk)

    def on_stderr(self, chunk: bytes) -> None:
        self._stderr.add(chunk)
        self._keep(chunk)

    def _keep(self, chunk: bytes) -> None:
        self._both.add(chunk)
        self._unsaved += chunk[: max(MAX_SAVED_BYTES - self._size, 0)]
        self._size += len(chunk)
        if self._file or len(self._unsaved) > _HELD_BYTES:
            self.save()

    def save(self) -> None:
        """Writes the output so far to the file, as all later output will be."""
        try:
            if not self._fault:
                self._file = self._file or io.FileIO(self.path, "x")
                while self._unsaved:
                    del self._unsaved[: os.write(self._file.fileno(), self._unsaved)]
        except OSError as error:
            self._fault = error.strerror
        self._unsaved.clear()

    def close(self, last_line: str = "") -> None:
        if self._file:
            if self._size > MAX_SAVED_BYTES:
                last_line = f"\n[The file is full. The output ended with:]\n{self._both.end()}{last_line}"
            with suppress(OSError), self._file:
                self._file.write(last_line.encode())

    def texts(self) -> tuple[str, str, bool]:
        """Stdout and stderr for the model, and whether they were cut. If so, the whole is saved."""
        stdout, stderr = self._stdout.start(), self._stderr.start()
        if len(stdout) + len(stderr) <= MAX_SHOWN_CHARACTERS:
            return stdout, stderr, False
        self.save()
        return self._stdout.edges(), self._stderr.edges(), True

    def whereabouts(self) -> str:
        if self._fault:
            return f"The output could not be saved: {self._fault}."
        if self._size > MAX_SAVED_BYTES:
            return f"The first {MAX_SAVED_BYTES >> 20} MiB of the output are in {self.path}; use Read or Grep on it."
        return f"The whole output goes to {self.path}; use Read or Grep on it."
