"""A loopback server that answers with the bytes it is given, and builders for those bytes."""

import asyncio
import base64
import json
import struct
import zlib
from collections import deque
from dataclasses import dataclass, field

from app.gateway import Request

CLOSE, HANG = object(), object()
"""As a part of an answer: drop the connection, or go silent until the client does."""


@dataclass
class Seen:
    target: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Server:
    """An answer is a list of parts, each written on its own. The last answer is repeated."""

    answers: deque = field(default_factory=deque)
    seen: list = field(default_factory=list)
    connections: int = 0
    hung_up: asyncio.Event = field(default_factory=asyncio.Event)
    url: str = ""

    def answer(self, *answers):
        self.answers = deque(answers)

    async def start(self, tls=None):
        self._tasks = []
        self._listener = await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=2048, ssl=tls)
        self.url = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"

    async def stop(self):
        self._listener.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _serve(self, reader, writer):
        self.connections += 1
        self._tasks.append(asyncio.current_task())
        try:
            while await self._exchange(reader, writer):
                pass
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            pass
        finally:
            writer.close()

    async def _exchange(self, reader, writer):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        self.seen.append(
            Seen(first.split()[1], headers, await reader.readexactly(int(headers.get("content-length", 0))))
        )
        for part in self.answers.popleft() if len(self.answers) > 1 else self.answers[0]:
            if part is HANG:
                await reader.read()
                self.hung_up.set()
            if part is CLOSE or part is HANG:
                return False
            if isinstance(part, bytes):
                writer.write(part)
                await writer.drain()
            else:
                await part()
        return True


def head(content_type="text/event-stream"):
    return f"HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\ntransfer-encoding: chunked\r\n\r\n".encode()


def chunks(frames):
    return b"".join(b"%x\r\n%s\r\n" % (len(frame), frame) for frame in frames)


def streamed(frames, content_type="text/event-stream"):
    return [head(content_type) + chunks([*frames, b""])]


def plain(status, body, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"content_type": "application/json", "content_length": len(data), **headers}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return [f"HTTP/1.1 {status} -\r\n{lines}\r\n".encode() + data]


def api_error(kind, message, **more):
    return {"type": "error", "error": {"type": kind, "message": message, **more}}


def sse(events):
    return [f"event: {event.get('type')}\ndata: {json.dumps(event)}\n\n".encode() for event in events]


def aws_frame(headers, payload):
    fields = b"".join(
        struct.pack("!B", len(name)) + name.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    data = json.dumps(payload).encode()
    frame = struct.pack("!II", len(fields) + len(data) + 16, len(fields))
    frame += struct.pack("!I", zlib.crc32(frame)) + fields + data
    return frame + struct.pack("!I", zlib.crc32(frame))


def aws_frames(events):
    headers = {":message-type": "event", ":event-type": "chunk"}
    return [aws_frame(headers, {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}) for event in events]


def text(*pieces):
    return {"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces]


def thought(words, signature="signed"):
    deltas = [{"type": "thinking_delta", "thinking": words}, {"type": "signature_delta", "signature": signature}]
    return {"type": "thinking", "thinking": "", "signature": ""}, deltas


def call(*pieces, id="toolu_01A09q90qw90lq917835lq9", name="Read", type="tool_use"):
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    return {"type": type, "id": id, "name": name, "input": {}}, deltas


def events(*blocks, stop="end_turn", usage=None, final_usage=None, **delta):
    """A whole stream. Each block is its opening and its deltas."""
    usage = usage or {"input_tokens": 100, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    made = [{"type": "message_start", "message": message}]
    for index, (opening, deltas) in enumerate(blocks):
        made.append({"type": "content_block_start", "index": index, "content_block": opening})
        made += [{"type": "content_block_delta", "index": index, "delta": each} for each in deltas]
        made.append({"type": "content_block_stop", "index": index})
    final_usage = final_usage or {"output_tokens": 20}
    ending = {"type": "message_delta", "delta": {"stop_reason": stop, **delta}, "usage": final_usage}
    return [*made, ending, {"type": "message_stop"}]


def message(role, *blocks):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return json.dumps({"role": role, "content": content}).encode()


def request(gateway, model=None, **changes):
    fields = {"system": "Be brief.", "tools": b"[]", "messages": [message("user", "Hello")], "max_tokens": 8000}
    return Request(gateway.model(model), **fields | changes)


HELLO = streamed(sse(events(text("Hi", " there"))))
