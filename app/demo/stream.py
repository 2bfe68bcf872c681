"""Reads the service's event stream."""

import json
from collections.abc import Iterator

import httpx

from app.protocol.base import Json


def read_events(response: httpx.Response) -> Iterator[tuple[int | None, Json]]:
    """Each event with its id. Splits bytes, since httpx's lines also end at separators that JSON strings may hold."""
    pending, event_id = b"", None
    for chunk in response.iter_bytes():
        *lines, pending = (pending + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"id:"):
                event_id = int(line[3:])
            elif line.startswith(b"data:"):
                yield event_id, json.loads(line[5:])
                event_id = None
